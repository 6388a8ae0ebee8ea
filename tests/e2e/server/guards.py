"""Keys, TLS and limits."""

import gzip
import json
import os
import resource
import select
import socket
import subprocess
from pathlib import Path

import requests
import zstd
from harness import (
    BUCKET,
    ROOT,
    Server,
    cli,
    code_of,
    lines,
    new_key,
    numbers,
    read,
    status_on,
    wait_until,
)

STORE, GROUPS = "/logstores/web", "/logstores/web/consumergroups"
EXPORT = {"name": "new", "configuration": {"logstore": "web", "sink": {"bucket": "lake"}}}
TRIGGER = {
    "etlJobName": "new",
    "sourceConfig": {"logstoreName": "web"},
    "functionConfig": {"functionName": "copy"},
}
JOBS = f"""{BUCKET}
[[function]]
name = "copy"
command = ["cat"]
[[ship]]
name = "shop/archive"
logstore = "shop/web"
bucket = "lake"
[[etl]]
name = "shop/copier"
logstore = "shop/web"
function = "copy"
"""
# Any valid key gets an answer from these.
ANY_KEY = ["/unknown", "/es", "/es/_license", "/es/_template/web", "/es/web"]
# Every route, with the right in the project `shop` that it takes.
ROUTES = [
    ("any", "GET", "/", None),
    ("admin", "POST", "/", {"projectName": "shop"}),
    ("admin", "PUT", "/", {}),
    ("admin", "DELETE", "/", None),
    ("any", "GET", "/logstores", None),
    ("admin", "POST", "/logstores", {"logstoreName": "new"}),
    ("any", "GET", STORE, None),
    ("admin", "PUT", STORE, {"ttl": 1}),
    ("admin", "DELETE", STORE, None),
    ("write", "POST", STORE, None),
    ("any", "GET", f"{STORE}/shards", None),
    ("write", "POST", f"{STORE}/shards/lb", None),
    ("write", "POST", f"{STORE}/shards/route?key=1", None),
    ("read", "GET", f"{STORE}/shards/0?type=cursor&from=begin", None),
    ("read", "GET", f"{STORE}/shards/0?type=cursor_time&cursor=MA==", None),
    ("read", "GET", f"{STORE}/shards/0?type=log&cursor=MA==", None),
    ("admin", "POST", f"{STORE}/shards/0?action=split", None),
    ("admin", "POST", f"{STORE}/shards/0?action=merge", None),
    ("read", "GET", f"{STORE}?type=log&from=0&to=1", None),
    ("read", "GET", f"{STORE}?type=histogram&from=0&to=1", None),
    ("read", "POST", f"{STORE}/logs", {"from": 0, "to": 1}),
    ("admin", "POST", f"{STORE}/index", {}),
    ("read", "GET", f"{STORE}/index", None),
    ("admin", "PUT", f"{STORE}/index", {}),
    ("admin", "DELETE", f"{STORE}/index", None),
    ("any", "GET", f"{STORE}/meteringmode", None),
    *[("any", "GET", path, None) for path in ["/policy", "/configs", "/machinegroups"]],
    ("read", "POST", GROUPS, {"consumerGroup": "g"}),
    ("read", "GET", GROUPS, None),
    ("read", "PUT", f"{GROUPS}/g", {}),
    ("read", "GET", f"{GROUPS}/g", None),
    ("read", "POST", f"{GROUPS}/g?type=heartbeat&consumer=c", []),
    (
        "read",
        "POST",
        f"{GROUPS}/g?type=checkpoint&consumer=c",
        {"shard": 0, "checkpoint": "MA=="},
    ),
    ("admin", "DELETE", f"{GROUPS}/g", None),
    *[
        route
        for jobs, name, body in [
            ("/jobs", "archive", EXPORT),
            ("/ossexports", "archive", EXPORT),
            ("/etljobs", "copier", TRIGGER),
        ]
        for route in [
            ("any", "GET", jobs, None),
            ("admin", "POST", jobs, body),
            ("read", "GET", f"{jobs}/{name}", None),
            ("admin", "PUT", f"{jobs}/{name}", body),
            ("admin", "PUT", f"{jobs}/{name}?action=STOP", None),
            ("admin", "DELETE", f"{jobs}/{name}", None),
        ]
    ],
    ("write", "POST", "/ingest/shop/web", {"n": 1}),
    ("write", "POST", "/v1/logs?logstore=shop/web", {}),
    ("write", "POST", "/loki/api/v1/push?logstore=shop/web", {"streams": []}),
    ("write", "POST", "/_bulk?logstore=shop/web", {"delete": {}}),
    ("everything", "GET", "/metrics", None),
]


def every_route_refuses_a_missing_wrong_expired_or_weak_key():
    expired, revoked = new_key("--admin=*", "--expires-in=1ms"), new_key("--admin=*")
    weak = {right: new_key(f"--{right}=shop/*") for right in ["read", "write"]}
    stranger = new_key("--admin=other/*")
    server = Server("--no-jobs", jobs=JOBS)
    server.ok("GET", "/logstores", key=revoked)
    server.ok("POST", f"{STORE}/index", project="shop", json={})
    cli("key", "revoke", revoked[0])
    before = cli("job", "list", "--json"), cli("logstore", "list", "--json")
    for needed, method, path, body in [*ROUTES, *((None, "GET", it, None) for it in ANY_KEY)]:
        route = {"method": method, "path": path, "project": "shop", "json": body}
        for key in [None, (ROOT[0], "wrong"), ("unknown", ROOT[1]), expired, revoked]:
            assert server.call(**route, key=key).status_code == 401, (route, key)
        if needed is None:
            continue
        assert server.call(**route, key=stranger).status_code == 403, route
        for right, key in weak.items():
            # A job that a key may not see does not exist for it.
            is_hidden = right == "write" and ("/archive" in path or "/copier" in path)
            expected = 200 if needed in (right, "any") else 404 if is_hidden else 403
            expected = 204 if expected == 200 and "loki" in path else expected
            assert server.call(**route, key=key).status_code == expected, (route, right)
    assert cli("job", "list", "--json") == before[0]
    assert len(json.loads(cli("logstore", "list", "--json"))) == len(json.loads(before[1]))
    assert numbers(read("shop/web")) == [1]
    assert server.call("GET", "/healthz", key=None).text == "ok\n"
    listed = server.ok("GET", "/?offset=0", key=stranger)
    assert listed["projects"] == []

    server.stop()
    said = Path("server.log").read_text() + cli("key", "list") + cli("key", "list", "--json")
    assert stranger[0] in said
    assert not any(secret in said for _, secret in [ROOT, expired, stranger, *weak.values()])


def a_root_key_is_made_once_and_kept_private():
    first = Server(root=None)
    root = tuple(line.split()[1] for line in first.printed if line.startswith(("id ", "secret ")))
    first.stop()
    second = Server("--log-format=json", root=None)
    assert not any("secret" in line or root[1] in line for line in second.printed)
    second.ok("POST", "/logstores", key=root, json={"logstoreName": "web"})
    second.call("GET", "/logstores", key=None)
    second.stop()
    log = Path("server.log").read_text()
    assert root[1] not in log
    refusal = json.loads(next(line for line in log.splitlines() if "refused" in line))
    assert (refusal["path"], refusal["status"]) == ("/logstores", 401)
    files = [it for it in Path(".logferry").rglob("*") if it.is_file()]
    [holder] = [it for it in files if root[1].encode() in it.read_bytes()]
    assert holder.parent.stat().st_mode & 0o077 == 0

    os.environ["LOGFERRY_ACCESS_KEY_ID"] = "alone"
    assert "set both" in cli("serve", "--listen=127.0.0.1:0", code=2)
    assert "--read" in cli("key", "create", "useless", code=2)
    assert "no key has that id" in cli("key", "revoke", "unknown", code=1)


def names_with_dots_and_slashes_reach_nothing():
    server = Server(jobs=BUCKET)
    cli("logstore", "create", "web")
    for name in ["../x", "..%2Fx", "%2E%2E", "web%2F..%2F..%2Fx", "%2Fx", "a/b/c", "x%00", "%FF"]:
        for line in [
            f"POST /ingest/{name}",
            f"POST /logstores/{name}/shards/lb",
            f"DELETE /logstores/{name}",
            f"GET {GROUPS}/{name}",
            f"DELETE /jobs/{name}",
            f"POST /v1/logs?logstore={name}",
        ]:
            with server.begin(line, 0) as connection:
                assert status_on(connection) in (400, 404), line
    for path, body in [
        ("/", {"projectName": "../x"}),
        ("/logstores", {"logstoreName": "../x"}),
        (GROUPS, {"consumerGroup": "../x"}),
        ("/jobs", EXPORT | {"name": "../x"}),
    ]:
        assert server.call("POST", path, json=body).status_code == 400, path
    assert len(json.loads(cli("logstore", "list", "--json"))) == 1
    assert sorted(os.listdir()) == [".logferry", "jobs.toml", "server.log"]
    assert not list(Path().rglob("x*"))


def tls_uses_the_given_certificate():
    subject = "-subj /CN=localhost -addext subjectAltName=IP:127.0.0.1"
    request = f"req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes {subject}"
    for name in ["ours", "other"]:
        words = f"openssl {request} -keyout {name}.key -out {name}.pem".split()
        subprocess.run(words, check=True, capture_output=True)
    server = Server("--tls-cert=ours.pem", "--tls-key=ours.key")
    server.ok("POST", "/ingest/web", data=lines([1]), verify="ours.pem")
    os.environ["REQUESTS_CA_BUNDLE"] = "ours.pem"
    assert server.sdk().list_logstore("default").get_logstores() == ["web"]
    for url, trusted in [(server.url, "other.pem"), (server.url.replace("https", "http"), True)]:
        try:
            requests.get(f"{url}/healthz", verify=trusted, timeout=60)
        except requests.ConnectionError:
            continue
        raise AssertionError(url)
    mismatch = ["--listen=127.0.0.1:0", "--tls-cert=ours.pem", "--tls-key=other.key"]
    assert "not a PEM certificate and its key" in cli("serve", *mismatch, code=2)


def sizes_and_nesting_are_limited():
    server = Server()
    cli("logstore", "create", "web")
    over = (32 << 20) + 1
    # The refusal comes before any of the body.
    for line, length, status in [
        ("POST /ingest/web", over, 413),
        ("POST /v1/logs", over, 413),
        (f"POST {STORE}/shards/lb", over, 400),
        ("POST /logstores", (1 << 20) + 1, 400),
    ]:
        with server.begin(line, length) as connection:
            assert status_on(connection) == status, line
    with server.begin("GET /logstores", 0, more=f"X: {'x' * 200_000}\r\n") as connection:
        assert status_on(connection) == 431
    chunked = server.call("POST", "/ingest/web", data=iter([b" " * (1 << 20)] * 33))
    assert code_of(chunked) == (413, "PostBodyTooLarge")
    for name, pack in [("gzip", gzip.compress), ("zstd", zstd.compress)]:
        options = {"headers": {"Content-Encoding": name}, "data": pack(b" " * over)}
        assert code_of(server.call("POST", "/ingest/web", **options)) == (413, "PostBodyTooLarge")
    claim = {"x-log-compresstype": "lz4", "x-log-bodyrawsize": str(over)}
    assert code_of(server.call("POST", STORE, headers=claim, data="x"))[1] == "PostBodyTooLarge"
    assert read("web") == []

    deep = "[" * 5000 + "]" * 5000
    assert server.call("POST", "/etljobs", data=f'{{"logConfig":{deep}}}').status_code == 400
    value = '{"arrayValue":{"values":[' * 2000 + "]}}" * 2000
    body = f'{{"resourceLogs":[{{"scopeLogs":[{{"logRecords":[{{"body":{value}}}]}}]}}]}}'
    as_json = {"Content-Type": "application/json"}
    assert server.call("POST", "/v1/logs", headers=as_json, data=body).status_code == 400
    nested = b""
    for tag in b"\x0a\x2a" * 2000 + b"\x2a\x12\x12\x0a":
        size = len(nested)
        nested = bytes([tag, size & 127 | 128, size >> 7 & 127 | 128, size >> 14]) + nested
    as_protobuf = {"Content-Type": "application/x-protobuf"}
    assert b"recursion" in server.call("POST", "/v1/logs", headers=as_protobuf, data=nested).content
    server.ok("POST", "/ingest/web", data=f'{{"a":{deep}}}')
    assert "__raw_log__" in read("web")[0]


def slow_clients_are_cut_off():
    server = Server("--client-timeout=500ms")
    with server.connect() as silent, server.connect() as half_a_head:
        half_a_head.sendall(b"GET /healthz HTTP/1.1\r\n")
        assert silent.recv(1) == half_a_head.recv(1) == b""
    with server.begin("POST /ingest/web", 100) as stalled:
        stalled.sendall(b'{"n":1}\n')
        assert status_on(stalled) == 408
    with server.begin("POST /ingest/web", 100_000) as dripping:
        dripping.settimeout(0.1)
        while True:
            dripping.sendall(b" ")
            try:
                assert b" 408 " in dripping.recv(100)
                break
            except TimeoutError:
                pass

    server = Server("--client-timeout=2s", "--no-jobs")
    cli("logstore", "create", "big", "--shards=1")
    cli("write", "big", stdin=lines(["x" * (15 << 20)]))
    with socket.socket() as deaf:
        deaf.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        deaf.connect(("127.0.0.1", server.port))
        head = f"Host: localhost\r\nAuthorization: Bearer {':'.join(ROOT)}\r\n\r\n"
        deaf.sendall(
            f"GET /logstores/big/shards/0?type=log&cursor=MA== HTTP/1.1\r\n{head}".encode()
        )
        assert deaf.recv(12) == b"HTTP/1.1 200"
        wait_until(lambda: in_flight(server) < 1 << 20)
        assert len(deaf.makefile("rb").read()) < 15 << 20
    assert "web" not in cli("logstore", "list")


def in_flight(server):
    return int(server.call("GET", "/metrics").text.split()[-1])


def overload_is_answered_so_that_clients_retry():
    server = Server("--max-in-flight=1MiB", "--client-timeout=10m")
    with server.begin("POST /ingest/web", 1 << 20, more="Expect: 100-continue\r\n") as first:
        assert status_on(first) == 100
        busy = server.call("POST", "/ingest/web", data=lines([1]))
        assert (*code_of(busy), busy.headers["Retry-After"]) == (503, "ServerBusy", "1")
        assert server.call("GET", "/healthz").status_code == 200
        first.sendall(lines([0]).encode().ljust(1 << 20))
        assert status_on(first) == 200
    wait_until(lambda: server.call("POST", "/ingest/web", data=lines([1])).status_code == 200)
    assert numbers(read("web")) == [0, 1]


def a_connection_past_the_limit_waits_for_a_request_to_end():
    resource.setrlimit(resource.RLIMIT_NOFILE, (200, 200))
    server = Server("--no-jobs", "--client-timeout=10m")
    expect = "Expect: 100-continue\r\n"
    held = [server.begin("POST /ingest/web", 3, more=expect) for _ in range(100)]
    assert {status_on(connection) for connection in held} == {100}
    with server.begin("GET /healthz", 0) as late:
        assert select.select([late], [], [], 1)[0] == []
        held.pop().close()
        assert status_on(late) == 200
    for connection in held:
        connection.sendall(b"{}\n")
        assert status_on(connection) == 200
