"""Roles, TLS, encryption and Object Lock against a real MinIO."""

import json
import os
import re
import subprocess
import threading
from http.server import BaseHTTPRequestHandler
from pathlib import Path

import requests
from botocore.exceptions import ClientError
from harness import BINARY, Server, cli, code_of, lines, wait_until
from services import KEYS, KMS_KEY, Issuer, Minio, serve

ROLE = "arn:aws:iam::123456789012:role/shipper"


def use_keys() -> None:
    os.environ.update(AWS_ACCESS_KEY_ID=KEYS[0], AWS_SECRET_ACCESS_KEY=KEYS[1])


def ship(endpoint: str, settings: str = "", name: str = "out", bucket: str = "s3://lake") -> str:
    """Writes a job file that ships the logstore `web` to the prefix `name`."""
    job = f'[[ship]]\nname = "{name}"\nlogstore = "web"\nprefix = "{name}"\ninterval = "1s"\n'
    Path(f"{name}.toml").write_text(
        f'{job}bucket = "{bucket}"\nendpoint = "{endpoint}"\n{settings}'
    )
    return f"{name}.toml"


class StsRelay:
    """Passes requests to MinIO's token service, and keeps them and the keys that were issued."""

    def __init__(self, minio: Minio) -> None:
        self.forms: list[str] = []
        self.issued: list[list[str]] = []

        def relay(request: BaseHTTPRequestHandler, form: bytes) -> tuple[int, bytes]:
            reply = requests.post(minio.url, form, headers=dict(request.headers), timeout=60)
            self.forms.append(form.decode())
            if keys := re.findall(
                r"<(?:AccessKeyId|SecretAccessKey|SessionToken)>(.*?)<", reply.text
            ):
                self.issued.append(keys)
            return reply.status_code, reply.content

        self.url = serve(relay)


def a_job_assumes_a_role_with_keys_from_any_source() -> None:
    minio = Minio()
    sts = StsRelay(minio)
    cli("write", "web", stdin=lines(range(5)))
    Path("keys.json").write_text(json.dumps({"AccessKeyId": KEYS[0], "SecretAccessKey": KEYS[1]}))
    options = f'external_id = "a b+c", duration = "20m", sts_endpoint = "{sts.url}"'
    source = 'source = { command = ["cat", "keys.json"] }'
    job = ship(minio.url, f'credentials = {{ role = "{ROLE}", {options}, {source} }}')
    cli("run", job, "--drain")
    assert minio.numbers("out") == [*range(5)]
    [form] = sts.forms
    assert "ExternalId=a%20b%2Bc" in form and "DurationSeconds=1200" in form, form

    # The token service is the bucket's endpoint, and the keys are the environment's.
    use_keys()
    cli("run", ship(minio.url, f'credentials = {{ role = "{ROLE}" }}', "plain"), "--drain")
    assert minio.numbers("plain") == [*range(5)]
    assert json.loads(cli("verify", "plain", "--json"))["rows"] == 5


def a_job_its_home_and_its_input_outlive_their_first_keys() -> None:
    issuer = Issuer()
    minio = Minio(issuer)
    sts = StsRelay(minio)
    credentials = issuer.credentials("readwrite", f', sts_endpoint = "{sts.url}"')
    settings = f'endpoint = "{minio.url}"\ncredentials = {credentials}\n'
    Path("jobs.toml").write_text(
        f'[[bucket]]\nname = "lake"\nurl = "s3://lake"\n{settings}'
        f'[[ingest]]\nname = "in"\nlogstore = "web"\npaths = ["s3://lake/in/"]\n{settings}'
        '[[ship]]\nname = "out"\nlogstore = "web"\nbucket = "lake"\nprefix = "out"\n'
        'interval = "1s"\n'
    )

    has_first_keys = threading.Event()

    def rotate() -> None:
        while not has_first_keys.wait(1):
            issuer.write_token("readwrite", seconds=12)
        issuer.write_token("readwrite")

    def is_refused(keys: list[str]) -> bool:
        try:
            minio.client(*keys).list_objects_v2(Bucket="lake")
        except ClientError as error:
            return error.response["ResponseMetadata"]["HTTPStatusCode"] in (400, 403)
        return False

    issuer.write_token("readwrite", seconds=12)
    threading.Thread(target=rotate, daemon=True).start()
    minio.s3.put_object(Bucket="lake", Key="in/1.jsonl", Body=lines(range(5)))
    os.environ.update(LOGFERRY_HOME="s3://lake/home", LOGFERRY_BUCKETS="jobs.toml")
    server = Server("jobs.toml")
    wait_until(lambda: minio.numbers("out") == [*range(5)])
    first = list(sts.issued)
    has_first_keys.set()
    wait_until(lambda: all(map(is_refused, first)))
    minio.s3.put_object(Bucket="lake", Key="in/2.jsonl", Body=lines(range(5, 10)))
    minio.s3.put_object(Bucket="lake", Key="more/3.jsonl", Body=lines([10]))
    cli("write", "web", "s3://lake/more/")
    wait_until(lambda: minio.numbers("out") == [*range(11)])
    server.stop()


def a_refusal_names_the_role() -> None:
    issuer = Issuer()
    minio = Minio(issuer)
    cli("write", "web", stdin=lines(range(5)))
    job = ship(minio.url, f"credentials = {issuer.credentials('readonly')}")
    denied = f"as the role {issuer.role('readonly')}, the store answered 403 AccessDenied"
    assert denied in cli("check", job, code=1)
    assert denied in cli("run", job, "--drain", "--give-up-after=1s", code=1)
    assert denied in cli("status", "out")
    assert minio.listed() == []

    Path("readonly.jwt").write_text("no token")
    assert f"the role {issuer.role('readonly')} cannot be assumed" in cli("check", job, code=1)
    os.environ.update(AWS_ACCESS_KEY_ID=KEYS[0], AWS_SECRET_ACCESS_KEY="wrong")
    said = cli("check", ship(minio.url, f'credentials = {{ role = "{ROLE}" }}'), code=1)
    assert f"the role {ROLE} cannot be assumed" in said and "signature" in said, said

    # A pod's variables give a role that may only write. That ships, and `check` asks for more.
    del os.environ["AWS_ACCESS_KEY_ID"]
    issuer.write_token("writeonly")
    os.environ.update(
        AWS_ROLE_ARN=issuer.role("writeonly"), AWS_WEB_IDENTITY_TOKEN_FILE="writeonly.jwt"
    )
    checked = subprocess.run([BINARY, "check", ship(minio.url), "--json"], capture_output=True)
    [bucket] = json.loads(checked.stdout)["buckets"]
    assert "cannot abort" in bucket["error"], bucket
    cli("run", job, "--drain")
    assert minio.numbers("out") == [*range(5)]


def an_export_writes_as_its_role_and_may_name_no_other() -> None:
    issuer = Issuer()
    minio = Minio(issuer)
    use_keys()
    roles = ", ".join(map(issuer.credentials, ["readwrite", "readonly"]))
    bucket = f'[[bucket]]\nname = "lake"\nurl = "s3://lake"\nendpoint = "{minio.url}"\n'
    server = Server(jobs=f"{bucket}roles = [{roles}]\n")
    assert f"the role {issuer.role('readonly')} can be assumed" in cli("check", "jobs.toml")
    server.ok("POST", "/ingest/web", data=lines(range(5)))

    def export(name: str, role: str) -> dict[str, object]:
        sink = {"bucket": "lake", "prefix": name, "bufferInterval": 1, "roleArn": role}
        return {"name": name, "configuration": {"logstore": "web", "fromTime": 1, "sink": sink}}

    for other in [issuer.role("writeonly"), ROLE]:
        refusal = server.call("POST", "/jobs", project="default", json=export("other", other))
        assert code_of(refusal) == (400, "ParameterInvalid") and other in refusal.text, refusal.text
    for name in ["readwrite", "readonly"]:
        server.ok("POST", "/jobs", project="default", json=export(name, issuer.role(name)))
    wait_until(lambda: minio.numbers("readwrite") == [*range(5)])

    # The bucket's own keys could write, so this denial shows that they are not used.
    def shown() -> dict:
        return server.ok("GET", "/jobs/readonly", project="default")

    wait_until(lambda: f"as the role {issuer.role('readonly')}" in shown().get("errorMessage", ""))
    assert shown()["configuration"]["sink"]["roleArn"] == issuer.role("readonly")
    assert minio.listed("readonly") == []
    server.ok(
        "PUT",
        "/jobs/readonly",
        project="default",
        json=export("readonly", issuer.role("readwrite")),
    )
    wait_until(lambda: minio.numbers("readonly") == [*range(5)])
    server.stop()


def tls_needs_the_private_ca() -> None:
    minio = Minio(tls=True)
    use_keys()
    cli("write", "web", stdin=lines(range(5)))
    role = f'credentials = {{ role = "{ROLE}" }}\n'
    for settings in ["", role]:
        assert "from a private CA, set `ca_file`" in cli("check", ship(minio.url, settings), code=1)
    for wrong, words in [("ca.key", "no certificate"), ("none.pem", "No such file")]:
        assert words in cli("check", ship(minio.url, f'ca_file = "{wrong}"'), code=1)
    cli("run", ship(minio.url, f'{role}ca_file = "ca.pem"'), "--drain")
    assert minio.numbers("out") == [*range(5)]

    os.environ.update(
        AWS_CA_BUNDLE="ca.pem", AWS_ENDPOINT_URL_S3=minio.url, AWS_ENDPOINT_URL="http://127.0.0.1:1"
    )
    cli("write", "web", "--home=s3://lake/home", stdin=lines([7]))
    assert json.loads(cli("read", "web", "--home=s3://lake/home"))["n"] == 7


def objects_are_encrypted_and_locked() -> None:
    minio = Minio(kms=True)
    use_keys()
    minio.s3.create_bucket(Bucket="locked", ObjectLockEnabledForBucket=True)
    rule = {"DefaultRetention": {"Mode": "COMPLIANCE", "Days": 1}}
    lock = {"ObjectLockEnabled": "Enabled", "Rule": rule}
    minio.s3.put_object_lock_configuration(Bucket="locked", ObjectLockConfiguration=lock)
    # One job makes an object of two parts of these, and the other several small ones.
    cli("logstore", "create", "web", "--shards=1")
    large = "".join(json.dumps({"n": n, "bulk": "x" * 100_000}) + "\n" for n in range(90))
    cli("write", "web", stdin=large)
    kms = f'encryption = "kms"\nkms_key = "{KMS_KEY}"'
    own = 'encryption = "provider"\nsize = "2MiB"'
    for name, settings, algorithm in [("kms", kms, "aws:kms"), ("own", own, "AES256")]:
        job = ship(minio.url, settings, name, "s3://locked")
        assert "can be written" in cli("check", job)
        cli("run", job, "--drain")
        assert minio.numbers(name, "locked") == [*range(90)]
        for key in minio.listed(name, "locked"):
            head = minio.s3.head_object(Bucket="locked", Key=key)
            assert (head["ServerSideEncryption"], head["ObjectLockMode"]) == (
                algorithm,
                "COMPLIANCE",
            )
            assert head.get("SSEKMSKeyId", "").endswith(KMS_KEY) == (name == "kms")
    said = cli("check", ship(minio.url, 'encryption = "kms"\nkms_key = "other"'), code=1)
    assert "`kms_key`" in said, said

    # MinIO ignores OSS's header, as a store without encryption would.
    os.environ.update(OSS_ACCESS_KEY_ID=KEYS[0], OSS_ACCESS_KEY_SECRET=KEYS[1])
    job = ship(minio.url, 'encryption = "kms"\nsize = "2MiB"', bucket="oss://lake")
    assert "did not confirm `encryption`" in cli(
        "run", job, "--drain", "--give-up-after=1s", code=1
    )
    assert minio.listed() == []

    bucket = f'[[bucket]]\nname = "home"\nurl = "s3://lake/home"\nendpoint = "{minio.url}"\n'
    Path("buckets.toml").write_text(bucket + kms)
    cli("write", "web", "--home=s3://lake/home", "--buckets=buckets.toml", stdin=large)
    heads = [minio.s3.head_object(Bucket="lake", Key=key) for key in minio.listed()]
    assert {head["ServerSideEncryption"] for head in heads} == {"aws:kms"}


def an_endpoint_may_name_its_bucket() -> None:
    minio = Minio()
    use_keys()
    cli("write", "web", stdin=lines(range(5)))
    [bucket] = json.loads(cli("check", ship(f"{minio.url}/lake"), "--json"))["buckets"]
    assert 'addressing = "cname"' in bucket["warnings"][0], bucket
    job = ship(f"{minio.url}/lake", 'addressing = "cname"')
    [bucket] = json.loads(cli("check", job, "--json"))["buckets"]
    assert bucket["warnings"] == [], bucket
    cli("run", job, "--drain")
    assert minio.numbers("out/") == [*range(5)]
    assert json.loads(cli("verify", "out", "--json"))["rows"] == 5
