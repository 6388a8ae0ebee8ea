"""More clients of Log Service and OTLP: real ones, or requests built from their source."""

import base64
import hashlib
import hmac
import json
import os
import subprocess
import sys
import time
import zlib
from email.utils import formatdate
from pathlib import Path

import lz4.block
import requests
import zstd
from aliyun.log import IndexConfig, IndexLineConfig
from harness import ROOT, TIMEOUT, Server, cli, code_of, frame, log_group, numbers, read, refused

PROGRAMS = Path(os.environ["LOGFERRY_TEST_PROGRAMS"])
# The command's own entry point, with an SDK that does not look the endpoint's name up.
ALIYUNLOG = """
from aliyun.log import util
util.Util.get_host_ip = staticmethod(lambda _: "10.0.0.1")
from aliyunlogcli.cli import main
main()
"""


def node(script, *arguments):
    command = [PROGRAMS / "bin/node", Path(__file__).with_name(script), *arguments]
    modules = {"NODE_PATH": str(PROGRAMS / "clients/node_modules")}
    subprocess.run(command, env=os.environ | modules, check=True)


def the_node_sdk_writes_searches_and_manages():
    server = Server("--no-jobs")
    node("node_sdk.cjs", str(server.port), *ROOT)
    assert numbers(read("shop/web")) == [0, 1, 2]


def the_javascript_exporter_loses_only_a_record_that_is_too_large():
    server = Server("--no-jobs")
    basic = base64.b64encode(":".join(ROOT).encode()).decode()
    node("node_otlp.cjs", f"{server.url}/v1/logs", f"Basic {basic}")
    records = read("otlp")
    assert [it["body"] for it in records] == ["first", "cut \ufffd", "large", "last"]
    assert [records[2][key] for key in "abc"] == [1e19, 1e21, -(2**53)]
    metrics = server.call("GET", "/metrics").text
    assert 'logferry_http_rejected_records_total{logstore="otlp"} 1\n' in metrics


def aliyunlog_copies_a_project():
    server = Server("--no-jobs")
    client = server.sdk()
    client.create_project("shop", "the shop")
    for name, shards in [("web", 3), ("pay", 1)]:
        client.create_logstore("shop", name, ttl=7, shard_count=shards)
    client.create_index("shop", "web", IndexConfig(line_config=IndexLineConfig([","], True)))

    command = [sys.executable, "-c", ALIYUNLOG, "log", "copy_project"]
    command += ["--from_project=shop", "--to_project=copy", "--copy_machine_group=true"]
    command += [f"--access-id={ROOT[0]}", f"--access-key={ROOT[1]}"]
    command += [f"--region-endpoint={server.endpoint}"]
    # It reads its profiles from the home directory, and logs there.
    subprocess.run(command, env=os.environ | {"HOME": os.getcwd()}, check=True, timeout=300)

    assert client.get_project("copy").get_description() == "the shop"
    copies = [client.get_logstore("copy", name) for name in ["web", "pay"]]
    assert [(it.get_ttl(), it.get_shard_count()) for it in copies] == [(7, 3), (7, 1)]
    line = client.get_index_config("copy", "web").get_index_config().line_config
    assert (line.token_list, line.case_sensitive) == ([","], True)
    with refused("IndexConfigNotExist"):
        client.get_index_config("copy", "pay")


def loongcollector_post(server, body, codec, path="/shards/lb", late_seconds=0):
    """As PreparePostLogStoreLogsRequest in LoongCollector's SLSClientManager.cpp makes it."""
    resource = f"/logstores/web{path}"
    signed = {
        "x-log-apiversion": "0.6.0",
        "x-log-bodyrawsize": str(len(body)),
        **({"x-log-compresstype": codec} if codec else {}),
        "x-log-mode": "batch_group",
        "x-log-signaturemethod": "hmac-sha1",
    }
    plain = {
        "Content-MD5": hashlib.md5(body).hexdigest().upper(),
        "Content-Type": "application/x-protobuf",
        "Date": formatdate(time.time() - late_seconds, usegmt=True),
    }
    text = "\n".join(["POST", *plain.values(), *map(":".join, signed.items()), resource])
    signature = base64.b64encode(hmac.digest(ROOT[1].encode(), text.encode(), "sha1")).decode()
    headers = signed | plain | {"Authorization": f"LOG {ROOT[0]}:{signature}"}
    return requests.post(server.url + resource, body, headers=headers, timeout=TIMEOUT)


def package(values, compress_type):
    """A member of SlsLogPackageList, from sls_logs.proto. Older agents leave the codec out."""
    group = log_group([[("n", str(n))] for n in values])
    codecs = {0: bytes, 1: zlib.compress, 3: zstd.compress}
    pack = codecs.get(compress_type, lambda raw: lz4.block.compress(raw, store_size=False))
    assert len(group) < 128
    named = b"" if compress_type is None else bytes([0x18, compress_type])
    return frame(1, frame(1, pack(group)) + bytes([0x10, len(group)]) + named)


def a_batch_group_request_is_stored():
    server = Server("--no-jobs")
    cli("logstore", "create", "web")
    for codec, number, first in [
        ("lz4", 2, 0),
        ("lz4", None, 3),
        ("zstd", 3, 6),
        ("deflate", 1, 9),
        (None, 0, 12),
    ]:
        body = package([first, first + 1], number) + package([first + 2], number)
        assert loongcollector_post(server, body, codec).status_code == 200, codec
    assert numbers(read("web")) == [*range(15)]

    broken = frame(1, frame(1, b"\xff\xff") + b"\x10\x09\x18\x02")
    body = package([15], 2) + broken + package([16], 2)
    assert loongcollector_post(server, body, "lz4").status_code == 200
    assert code_of(loongcollector_post(server, broken, "lz4")) == (400, "PostBodyUncompressError")
    late = loongcollector_post(server, package([99], 2), "lz4", late_seconds=3600)
    assert code_of(late) == (400, "RequestTimeExpired")

    # Its exactly-once mode numbers the requests of a key, and repeats one after a restart.
    for sequence, values in [(1, [17]), (1, [17]), (2, [18]), (3, [18])]:
        path = f"/shards/route?key=AB&seqid={sequence}"
        assert loongcollector_post(server, package(values, 2), "lz4", path).status_code == 200
    assert numbers(read("web")) == [*range(19), 18]


def the_java_sdks_forms_are_taken():
    server = Server("--no-jobs", jobs='[[bucket]]\nname = "lake"\nurl = "out"\n')
    cli("logstore", "create", "web")
    logs = [{"__time__": 1700000000, "n": "0"}, {"__time__": "1700000001", "n": 1}]
    body = json.dumps({"__topic__": "t", "__tags__": {"host": "a"}, "__logs__": logs}).encode()
    headers = {
        "Content-Type": "application/json",
        "x-log-compresstype": "deflate",
        "x-log-bodyrawsize": str(len(body)),
    }
    server.ok("POST", "/logstores/web/shards/lb", headers=headers, data=zlib.compress(body))
    keys = ["__time__", "__topic__", "__tag__:host", "n"]
    assert [[it[key] for key in keys] for it in read("web", "--tags")] == [
        ["1700000000", "t", "a", "0"],
        ["1700000001", "t", "a", "1"],
    ]
    no_group = server.call("POST", "/logstores/web/shards/lb", json={"n": 1})
    assert code_of(no_group) == (400, "PostBodyInvalid")

    for name, sent in [("old", {}), ("new", {"version": "v2.0"})]:
        configuration = {"logstore": "web", "sink": {"bucket": "lake", "prefix": name}} | sent
        server.ok("POST", "/jobs", json={"name": name, "configuration": configuration})
        shown = server.ok("GET", f"/jobs/{name}")["configuration"]
        assert shown["version"] == sent.get("version", "")


def what_terraform_reads_is_answered():
    from alibabacloud_sls20201230 import models
    from alibabacloud_sls20201230.client import Client
    from alibabacloud_tea_openapi.models import Config

    server = Server("--no-jobs")
    cli("logstore", "create", "shop/web")
    place = {"endpoint": f"@127.0.0.1:{server.port}", "protocol": "http", "read_timeout": 60_000}
    client = Client(Config(access_key_id=ROOT[0], access_key_secret=ROOT[1], **place))
    tags = models.ListTagResourcesRequest(resource_type="project", resource_id=["shop"])
    assert client.list_tag_resources(tags).body.tag_resources == []
    assert not client.get_project_policy("shop").body
    metering = client.get_log_store_metering_mode("shop", "web").body
    assert metering.metering_mode == "ChargeByFunction"
    project = client.get_project("shop", models.GetProjectRequest()).body
    assert project.data_redundancy_type == "LRS"
    store = client.get_log_store("shop", "web").body
    assert (store.telemetry_type, store.mode) == ("", "standard")


def a_protective_setting_is_refused_and_not_ignored():
    server = Server("--no-jobs")
    server.ok("POST", "/logstores", json={"logstoreName": "web", "encrypt_conf": {"enable": False}})
    encrypted = {"logstoreName": "new", "encrypt_conf": {"enable": True, "encrypt_type": "m4"}}
    for method, path, options in [
        ("POST", "/logstores", {"json": encrypted}),
        ("PUT", "/logstores/web", {"json": encrypted}),
        ("PUT", "/logstores/web", {"json": {"processorId": "mask"}}),
        ("POST", "/", {"json": {"projectName": "shop", "dataRedundancyType": "ZRS"}}),
        ("POST", "/", {"json": {"projectName": "shop", "deletionProtection": True}}),
        ("POST", "/policy", {"json": {"Statement": []}}),
        ("POST", "/logstores/web?processor=mask", {"data": log_group([[("n", "1")]])}),
    ]:
        assert code_of(server.call(method, path, **options))[1] == "NotSupported", (path, options)
    assert server.ok("GET", "/logstores")["logstores"] == ["web"]
    assert read("web") == []
