"""Elasticsearch's bulk API, with the official Python client and rsyslog."""

import gzip
import json
import re
import subprocess
import zlib
from contextlib import contextmanager
from pathlib import Path

import cramjam
import zstd
from bad_records import counted
from elasticsearch import AuthenticationException, Elasticsearch, helpers
from harness import ROOT, TIMEOUT, Server, cli, lines, new_key, numbers, read, wait_until
from health import PROGRAMS

GUIDE = Path(__file__).parents[3] / "docs/guides/agents.md"


def bulk(*documents):
    """A body of pairs of an index and a number."""
    pairs = (({"create": {"_index": index}}, {"n": n}) for index, n in documents)
    return "".join(json.dumps(line) + "\n" for pair in pairs for line in pair).encode()


def logstores():
    return sorted(it["logstore"] for it in json.loads(cli("logstore", "list", "--json")))


def the_python_client_writes_through_bulk():
    server, key = Server("--no-jobs"), new_key("--write=web")
    options = {"request_timeout": TIMEOUT}
    client = Elasticsearch(f"{server.url}/es", api_key=key, http_compress=True, **options)
    assert client.ping() and client.info()["version"]["number"].startswith("8.")
    assert client.cluster.health()["status"] == "green" and client.indices.exists(index="web")
    documents = [{"_index": f"web-2026.03.0{1 + n % 2}", "n": n} for n in range(1200)]
    assert helpers.bulk(client, documents) == (1200, [])
    assert numbers(read("web")) == [*range(1200)] and logstores() == ["web"]

    client = Elasticsearch(server.url, basic_auth=ROOT, **options)
    document = {"@timestamp": "2026-03-01T00:00:00.000000005Z", "log": {"é": [1.5, None]}}
    operations = [{"index": {"_id": 'a"b'}}, document, {"create": {"_id": "c"}}, {}]
    reply = client.bulk(index="filebeat-8.19.0", operations=operations, refresh=True)
    # What is acknowledged is durable.
    server.kill()
    assert [result["_id"] for item in reply["items"] for result in item.values()] == ['a"b', "c"]
    first, second = read("filebeat", "--nanos")
    metadata = {"__time__": "1772323200", "__topic__": "filebeat-8.19.0", "_id": 'a"b'}
    assert first.items() >= (document | metadata).items() and int(first["__time_ns_part__"]) == 5
    assert second["_id"] == "c"

    try:
        Elasticsearch(f"{Server('--no-jobs').url}/es", basic_auth=(ROOT[0], "x"), **options).info()
    except AuthenticationException as error:
        assert "secret is wrong" in str(error)
    else:
        raise AssertionError("a wrong secret was taken")


def a_bad_item_fails_alone():
    server = Server("--no-jobs")
    client = Elasticsearch(server.url, basic_auth=ROOT, request_timeout=TIMEOUT)
    actions = [
        {"_index": "web", "n": 0},
        {"_index": "web", "_op_type": "delete", "_id": "1"},
        {"_index": "web", "_op_type": "update", "_id": "1", "doc": {"n": 9}},
        {"_index": "../web", "n": 9},
        {"_index": "web", "n": "9" * (16 << 20)},
        {"_index": "web", "n": 1},
    ]
    results = helpers.streaming_bulk(client, actions, raise_on_error=False)
    statuses = [result["status"] for _, item in results for result in item.values()]
    assert statuses == [201, 400, 400, 400, 400, 201]
    assert numbers(read("web")) == [0, 1] and counted(server, "rejected", "web") == 4
    assert "cannot update or delete" in Path("server.log").read_text()

    body = b'{"index":{}}\r\n\x1f\x8b\x08\r\n\r\n{"index":{}}\r\n{"n":\r\n{"index":{}}\r\n{"n":2}'
    assert server.ok("POST", "/raw/_bulk", data=body)["errors"] is False
    kept = [it.get("__raw_log__", it.get("n")) for it in read("raw")]
    assert kept == ["\x1f\ufffd\x08", '{"n":', 2] and counted(server, "repaired", "raw") == 2


def a_fault_that_can_be_cured_stores_nothing():
    def status(body, path="/_bulk", **options):
        return server.call("POST", path, data=body, **options).status_code

    cli("logstore", "create", "full", "--ttl=1h", "--max-size=1KiB")
    cli("write", "full", stdin=lines(range(5000)))
    server, key = Server("--no-jobs", "--max-logstores=2"), new_key("--write=web")
    assert status(bulk(("web", 1), ("other", 2)), key=key) == 403
    assert logstores() == ["full"]
    assert status(bulk(("web", 1), ("full", 2))) == 503
    assert status(bulk(("web", 1), ("zoo", 2)), key=new_key("--write=*")) == 429
    piped = b'{"index":{"_index":"web","pipeline":"mask"}}\n{"n":3}\n'
    assert status(bulk(("web", 1)) + piped) == 400
    assert status(bulk(("web", 1)), "/_bulk?pipeline=mask") == 400
    assert status(bulk(("web", 1)) + b'{"n":2}\n') == 400
    assert status(bulk(("../web", 1))) == 400
    for inflated in [gzip.compress, cramjam.snappy.compress_raw]:
        headers = {"Content-Encoding": "gzip" if inflated is gzip.compress else "snappy"}
        assert status(bytes(inflated(bytes(33 << 20))), headers=headers) == 413
    assert read("web") == []
    assert status(piped, "/_bulk?ignore_pipeline=true") == 200
    assert numbers(read("web")) == [3]


def bulk_takes_each_codec_and_an_idempotency_key():
    server = Server("--no-jobs")
    codecs = {"gzip": gzip.compress, "deflate": zlib.compress, "zstd": zstd.compress}
    codecs["snappy"] = lambda body: bytes(cramjam.snappy.compress_raw(body))
    for n, (name, pack) in enumerate(codecs.items()):
        body = pack(bulk(("a-2026.03.01", n), ("b", n), ("a-2026.03.02", n)))
        headers = {"Content-Encoding": name, "Idempotency-Key": "fixed"}
        for _ in range(2):
            reply = server.call("POST", "/es/_bulk?timeout=60s", headers=headers, data=body)
            assert '"errors":false,"items":[' in reply.text
    assert numbers(read("a")) == sorted([*range(4)] * 2) and numbers(read("b")) == [*range(4)]

    body = b'{"index":{"_index":".odd@name"}}\n{"at":"2026-03-01 08:00:00"}\n'
    server.ok("POST", "/_bulk?logstore=shop/c&time_field=at&time_zone=%2B08:00", data=body)
    [record] = read("shop/c")
    assert (record["__time__"], record["__topic__"]) == ("1772323200", ".odd@name")


def the_calls_that_agents_start_with_are_answered():
    """Those of Filebeat, Logstash and Vector, by their source code."""
    server, key = Server("--no-jobs"), new_key("--write=web")
    for path in ["/es", "/es/"]:
        assert server.call("HEAD", path, key=key).headers["X-Elastic-Product"] == "Elasticsearch"
        assert server.ok("GET", path, key=key)["version"]["build_flavor"] == "default"
    assert server.ok("GET", "/es/_license?human=false", key=key)["license"]["status"] == "active"
    assert server.ok("GET", "/es/_xpack", key=key)["features"]["ilm"]["available"] is False
    assert "filebeat" in server.call("GET", "/es/_cat/templates/filebeat", key=key).text
    kinds = ["_template", "_index_template", "_data_stream", "_ilm/policy", "_ingest/pipeline"]
    for path in [*(f"/es/{kind}/filebeat" for kind in kinds), "/es/filebeat"]:
        assert server.call("HEAD", path, key=key).status_code == 200
        assert "filebeat" in server.ok("GET", path, key=key)
        assert server.ok("PUT", path, key=key, json={"fields": "x" * (2 << 20)})["acknowledged"]
    # A document that is sent any other way must not look stored.
    for method, path in [("POST", "/es/web/_doc"), ("PUT", "/es/web/_doc/1"), ("POST", "/es/web")]:
        assert server.call(method, path, json={"n": 1}).status_code in (404, 405)
    assert server.call("GET", "/es/_search").status_code == 404
    assert logstores() == []


@contextmanager
def rsyslog(port, key):
    """rsyslog with the guide's settings, sending the lines of `app.log`."""
    settings = re.search(r"```rsyslog\n(.*?)```", GUIDE.read_text(), re.DOTALL)[1]
    here = Path.cwd()
    for documented, actual in [
        ("7480", port),
        ('"ID"', f'"{key[0]}"'),
        ('"SECRET"', f'"{key[1]}"'),
        ("/var/log", here),
    ]:
        settings = settings.replace(documented, str(actual))
    Path("rsyslog.conf").write_text(
        f'global(workDirectory="{here}")\nmodule(load="imfile")\n'
        f'input(type="imfile" file="{here}/app.log" tag="app")\n'
        f'if $inputname != "imfile" then stop\n{settings}'
    )
    command = [PROGRAMS / "bin/rsyslogd", "-n", "-f", here / "rsyslog.conf", "-i", here / "pid"]
    process = subprocess.Popen(command)
    try:
        yield
    finally:
        process.kill()
        process.wait()


def rsyslog_loses_nothing_while_it_is_refused():
    def write(values):
        with open("app.log", "a") as log:
            log.writelines(f'é "{n}"\n' for n in values)

    def refusals(status):
        return Path("server.log").read_text().count(f"_bulk, status {status}")

    key = ("agent", "agent-dummy-secret")
    cli("logstore", "create", "syslog")
    write(range(300))
    server = Server("--no-jobs")
    with rsyslog(server.port, key):
        wait_until(lambda: refusals(401) >= 2)
        server.stop()
        server = Server("--no-jobs", "--min-free=1000000GiB", root=key, port=server.port)
        wait_until(lambda: refusals(503) >= 2)
        server.stop()
        server = Server("--no-jobs", root=key, port=server.port)
        write(range(300, 2000))
        wait_until(lambda: len(read("syslog")) >= 2000)
    records = read("syslog")
    assert sorted(it["message"] for it in records) == sorted(f'é "{n}"' for n in range(2000))
    assert records[0].keys() >= {"@timestamp", "host", "severity"} and records[0]["tag"] == "app"
