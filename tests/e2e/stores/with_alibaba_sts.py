"""Alibaba Cloud's token service cannot be reached, so a recorder on loopback stands in for it.

The official SDK and logferry each send it a request, and one verifier checks both signatures.
"""

import hashlib
import hmac
import json
import os
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from urllib.parse import parse_qsl, quote, urlsplit

from alibabacloud_sts20150401.client import Client
from alibabacloud_sts20150401.models import AssumeRoleRequest, AssumeRoleWithOIDCRequest
from alibabacloud_tea_openapi.models import Config
from harness import cli, lines
from services import KEYS, Minio, serve

ROLE = "acs:ram::1234567890123456:role/shipper"
PROVIDER = "acs:ram::1234567890123456:oidc-provider/pods"
OWN_KEYS = ("dummy-id", "dummy-secret")
TOKEN = "DummyToken+of/the=SourceKeys1234567890"
EXTERNAL_ID = "a b*c~d+e/é"
TIME = "%Y-%m-%dT%H:%M:%SZ"
# These differ between any two requests.
VOLATILE = {"x-acs-date", "x-acs-signature-nonce", "Timestamp", "SignatureNonce"}


def is_signed(request: BaseHTTPRequestHandler, body: bytes) -> bool:
    """Checks an ACS3-HMAC-SHA256 signature."""
    algorithm, _, fields = request.headers["authorization"].partition(" ")
    given = dict(field.split("=", 1) for field in fields.split(","))
    names, url = given["SignedHeaders"].split(";"), urlsplit(request.path)
    required = {"host", *(it.lower() for it in request.headers if it.lower().startswith("x-acs-"))}
    query = "&".join(f"{key}={quote(it, safe='')}" for key, it in sorted(parse_qsl(url.query)))
    headers = "".join(f"{name}:{request.headers[name].strip()}\n" for name in sorted(names))
    payload = hashlib.sha256(body).hexdigest()
    canonical = "\n".join([request.command, url.path, query, headers, ";".join(names), payload])
    text = f"{algorithm}\n{hashlib.sha256(canonical.encode()).hexdigest()}"
    signature = hmac.new(OWN_KEYS[1].encode(), text.encode(), "sha256").hexdigest()
    return (
        (algorithm, given["Credential"]) == ("ACS3-HMAC-SHA256", OWN_KEYS[0])
        and required <= set(names)
        and (request.headers["x-acs-content-sha256"], given["Signature"]) == (payload, signature)
    )


class Recorder:
    """Gives MinIO's keys to a request that is signed, or has a token."""

    def __init__(self) -> None:
        self.requests: list[dict[str, str]] = []
        self.refusal: tuple[int, str, str] | None = None
        self.url = serve(self.answer)

    def answer(self, request: BaseHTTPRequestHandler, body: bytes) -> tuple[int, bytes]:
        seen = dict(parse_qsl(urlsplit(request.path).query) + parse_qsl(body.decode()))
        seen |= {
            name.lower(): it for name, it in request.headers.items() if "x-acs-" in name.lower()
        }
        # The SDK's note of where it found its keys.
        seen.pop("x-acs-credentials-provider", None)
        sent = datetime.strptime(seen.get("x-acs-date") or seen["Timestamp"], TIME).replace(
            tzinfo=UTC
        )
        assert abs(datetime.now(UTC) - sent) < timedelta(minutes=15)
        self.requests.append({key: "" if key in VOLATILE else it for key, it in seen.items()})
        refusal = self.refusal
        if "OIDCToken" not in seen and not is_signed(request, body):
            refusal = 400, "SignatureDoesNotMatch", f"The string to sign is {seen}"
        if refusal:
            return refusal[0], json.dumps({"Code": refusal[1], "Message": refusal[2]}).encode()
        expiration = (datetime.now(UTC) + timedelta(hours=1)).strftime(TIME)
        keys = {"AccessKeyId": KEYS[0], "AccessKeySecret": KEYS[1], "Expiration": expiration}
        return 200, json.dumps({"RequestId": "1", "Credentials": keys}).encode()

    def sdk(self, token: str | None = None) -> Client:
        endpoint = self.url.removeprefix("http://")
        return Client(Config(*OWN_KEYS, security_token=token, endpoint=endpoint, protocol="http"))

    def job(self, endpoint: str, options: str) -> str:
        credentials = f'{{ role = "{ROLE}", sts_endpoint = "{self.url}", {options} }}'
        Path("job.toml").write_text(
            '[[ship]]\nname = "out"\nlogstore = "web"\nbucket = "oss://lake"\n'
            f'endpoint = "{endpoint}"\ncredentials = {credentials}\n'
        )
        return "job.toml"


def our_requests_are_the_official_sdks() -> None:
    minio, sts = Minio(), Recorder()
    common = {"role_arn": ROLE, "role_session_name": "logferry"}
    os.environ.update(OSS_ACCESS_KEY_ID=OWN_KEYS[0], OSS_ACCESS_KEY_SECRET=OWN_KEYS[1])

    def compare(options: str) -> None:
        count = len(minio.numbers())
        cli("write", "web", stdin=lines([count]))
        cli("run", sts.job(minio.url, options), "--drain")
        assert minio.numbers() == [*range(count + 1)]
        official, ours = sts.requests
        assert official == ours, (official, ours)
        sts.requests.clear()

    for token in [None, TOKEN]:
        request = AssumeRoleRequest(**common, external_id=EXTERNAL_ID, duration_seconds=900)
        assert sts.sdk(token).assume_role(request).body.credentials.access_key_id == KEYS[0]
        os.environ["OSS_SESSION_TOKEN"] = token or ""
        compare(f'external_id = "{EXTERNAL_ID}", duration = "15m"')

    Path("token").write_text("a.web-identity.token\n")
    oidc = {"oidcprovider_arn": PROVIDER, "oidctoken": "a.web-identity.token"}
    sts.sdk().assume_role_with_oidc(AssumeRoleWithOIDCRequest(**common, **oidc))
    compare(f'web_identity_token_file = "token", oidc_provider = "{PROVIDER}"')


def a_refusal_names_the_role_and_no_secret() -> None:
    sts = Recorder()
    job = sts.job(sts.url, 'external_id = "x"')
    assert "no keys; set OSS_ACCESS_KEY_ID" in cli("check", job, code=1)
    os.environ.update(OSS_ACCESS_KEY_ID=OWN_KEYS[0], OSS_SESSION_TOKEN=TOKEN)
    for secret, refusal, words in [
        ("wrong", None, "400 SignatureDoesNotMatch; the keys that assume it are wrong"),
        (OWN_KEYS[1], (403, "NoPermission", "Not authorized."), "`external_id`"),
        (OWN_KEYS[1], (404, "EntityNotExist.Role", "No such role."), "create the role"),
    ]:
        os.environ["OSS_ACCESS_KEY_SECRET"], sts.refusal = secret, refusal
        said = cli("check", job, code=1)
        assert f"the role {ROLE} cannot be assumed" in said and words in said, said
        assert "DummyToken" not in said and OWN_KEYS[1] not in said, said
