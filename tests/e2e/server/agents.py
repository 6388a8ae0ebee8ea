"""`/ingest` and OTLP, and what a 200 promises."""

import gzip
import itertools
import json
import logging
import os
import resource
import threading
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import requests
import zstd
from harness import (
    ROOT,
    Server,
    bearer,
    cli,
    code_of,
    lines,
    numbers,
    put,
    read,
    shipped,
    status_on,
    wait_until,
)

# One LogGroup: the time 1700000000, and k=v.
GROUP = bytes.fromhex("0a130880e2cfaa0612060a016b12017625050000001a017422017332060a0161120162")
EXPECT = "Expect: 100-continue\r\n"
PROTOBUF = {"Content-Type": "application/x-protobuf"}


def ingest_takes_each_form_and_codec():
    server = Server()
    codecs = {"identity": bytes, "gzip": gzip.compress, "zstd": zstd.compress}
    bodies = [lines([0, 1]), json.dumps([{"n": 0}, {"n": 1}], indent=1)]
    for (name, pack), body in itertools.product(codecs.items(), bodies):
        headers = {"Content-Encoding": name, "Content-Type": "application/json"}
        receipt = server.ok("POST", "/ingest/shop/web", headers=headers, data=pack(body.encode()))
        assert receipt["records"] == 2, receipt
    assert numbers(read("shop/web")) == [0] * 6 + [1] * 6

    server.ok("POST", "/ingest/text", headers={"Content-Type": "text/plain"}, data="{a\nb")
    assert [record["content"] for record in read("text")] == ["{a", "b"]
    chunks = iter([b'{"at":"2026-03-01T00:00:00Z",', b'"n":1.10}\nbroken'])
    server.ok("POST", "/ingest/timed?time_field=at&topic=t", data=chunks)
    first, second = cli("read", "timed").splitlines()
    assert '"__time__":"1772323200","__topic__":"t"' in first and '"n":1.10' in first
    assert json.loads(second)["__raw_log__"] == "broken"

    # As Fluent Bit and Vector are to send it, with the settings in docs/reference/server.md.
    for path, codec, key in [("", "gzip", "__time__"), ("?time_field=at", "zstd", "at")]:
        headers = {"Content-Encoding": codec, "Content-Type": "application/x-ndjson"}
        body = codecs[codec](json.dumps({key: "2026-03-01T00:00:00.000681Z"}).encode())
        server.ok("POST", f"/ingest/agents{path}", headers=headers, data=body)
    times = [(it["__time__"], int(it["__time_ns_part__"])) for it in read("agents", "--nanos")]
    assert times == [("1772323200", 681000)] * 2

    cut = gzip.compress(lines(range(99)).encode())[:-9]
    for path, options, code in [
        ("", {"data": cut, "headers": {"Content-Encoding": "gzip"}}, "PostBodyUncompressError"),
        ("", {"data": gzip.compress(b"{}")}, "PostBodyInvalid"),
        ("?timefield=at", {"data": "{}"}, "ParameterInvalid"),
    ]:
        assert code_of(server.call("POST", f"/ingest/text{path}", **options)) == (400, code)
    assert len(read("text")) == 2

    # Go's usual path, and the codec that no Python client offers.
    cli("logstore", "create", "wire")
    for name in ["deflate", "gzip"]:
        headers = PROTOBUF | {"x-log-compresstype": name, "x-log-bodyrawsize": str(len(GROUP))}
        headers["x-log-hashkey"] = "F"
        server.ok("POST", "/logstores/wire", headers=headers, data=zlib.compress(GROUP))
    pull = server.call("GET", "/logstores/wire/shards/1?type=logs&cursor=MA%3D%3D&count=9")
    assert pull.content == (b"\x0a" + bytes([len(GROUP)]) + GROUP) * 2
    assert pull.headers["x-log-read-last-cursor"] == pull.headers["x-log-end-of-cursor"] == "1"


def an_idempotency_key_holds_across_a_restart_and_a_split():
    def send(key, values, path="/ingest/web"):
        server.ok("POST", path, headers={"Idempotency-Key": key}, data=lines(values))

    server = Server()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: send("a", range(5)), range(8)))
    send("b", range(5, 20), "/ingest/web?key_field=n")
    server.kill()
    for shard in "01":
        cli("logstore", "split", "web", shard)
    server = Server()
    send("a", range(5))
    send("b", range(5, 20), "/ingest/web?key_field=n")
    # A key that is used again by mistake loses nothing.
    send("a", [20])
    send("a", [20])
    assert numbers(read("web")) == [*range(21)]


def the_opentelemetry_sdk_exports_logs():
    from opentelemetry.exporter.otlp.proto.http import Compression
    from opentelemetry.exporter.otlp.proto.http._log_exporter import OTLPLogExporter
    from opentelemetry.sdk._logs import LoggerProvider
    from opentelemetry.sdk._logs.export import SimpleLogRecordProcessor
    from opentelemetry.sdk.resources import Resource

    logging.basicConfig()
    server = Server()
    provider = LoggerProvider(resource=Resource({"service.name": "shop", "host.name": "a"}))
    for compression in [Compression.NoCompression, Compression.Gzip]:
        headers = bearer(ROOT) | {"X-Logferry-Logstore": compression.value}
        url = f"{server.url}/v1/logs"
        exporter = OTLPLogExporter(url, headers=headers, compression=compression, timeout=60)
        provider.add_log_record_processor(SimpleLogRecordProcessor(exporter))
    attributes = {"n": 2**60 + 1, "list": [1.5, 2.5], "body": "mine"}
    provider.get_logger("cart").emit(
        timestamp=1700000000_000000005, body="paid", severity_text="WARN", attributes=attributes
    )
    provider.shutdown()
    expected = {
        "__time__": "1700000000",
        "__topic__": "shop",
        "__source__": "a",
        "body": "paid",
        "severity_text": "WARN",
        "n": 2**60 + 1,
        "list": [1.5, 2.5],
        "attributes.body": "mine",
        "scope.name": "cart",
        "resource.service.name": "shop",
        "resource.host.name": "a",
    }
    assert read("none") == read("gzip") == [expected], read("none")

    record = {
        "timeUnixNano": "1700000000000000005",
        "traceId": "5B8EFFF798038103D269B633813FC60C",
        "body": {"kvlistValue": {"values": [{"key": "n", "value": {"intValue": "7"}}]}},
    }
    body = {"resourceLogs": [{"scopeLogs": [{"logRecords": [record]}]}]}
    assert server.ok("POST", "/v1/logs", json=body) == {}
    [stored] = read("otlp", "--nanos")
    assert (stored["body"], stored["trace_id"]) == ({"n": 7}, record["traceId"].lower())
    assert int(stored["__time_ns_part__"]) == 5
    assert server.call("POST", "/v1/logs", json={"n": 1}).status_code == 400


def what_is_acknowledged_survives_a_kill():
    from aliyun.log.proto import LogGroup

    def ingest(server, values):
        server.ok("POST", "/ingest/web", data=lines(values))

    # Not through the SDK's client, whose retries could repeat a write.
    def put_logs(server, values):
        logs = [{"Time": 1, "Contents": [{"Key": "n", "Value": str(n)}]} for n in values]
        body = LogGroup(Logs=logs).SerializeToString()
        server.ok("POST", "/logstores/web/shards/lb", headers=PROTOBUF, data=body)

    def write(server, send):
        with suppress(requests.RequestException):
            for first in firsts:
                send(server, range(first, first + 10))
                acknowledged.extend(range(first, first + 10))

    cli("logstore", "create", "web")
    acknowledged, firsts = [], itertools.count(step=10)
    for _ in range(3):
        server = Server()
        with ThreadPoolExecutor(8) as pool:
            writers = [pool.submit(write, server, send) for send in [ingest, put_logs] * 4]
            goal = len(acknowledged) + 1000
            wait_until(lambda goal=goal: len(acknowledged) >= goal)
            server.kill()
        for writer in writers:
            writer.result()
    stored = numbers(read("web"))
    assert set(acknowledged) <= set(stored) and len(stored) == len(set(stored))
    # A request that was cut off is there whole or not at all.
    assert len(stored) == 10 * len({n // 10 for n in stored})


def sigterm_lets_a_begun_request_finish():
    ship = '[[ship]]\nname = "archive"\nlogstore = "web"\nbucket = "out"\ninterval = "900s"\n'
    server = Server(jobs=ship)
    body = lines(range(7)).encode()
    with server.connect(), server.begin("POST /ingest/web", len(body), more=EXPECT) as begun:
        assert status_on(begun) == 100
        server.process.terminate()
        wait_until(lambda: not is_listening(server))
        begun.sendall(body)
        assert status_on(begun) == 200
        assert server.process.wait(60) == 0
    assert '"processes": []' in cli("status", "archive", "--json")
    cli("run", "jobs.toml", "--drain")
    assert numbers(shipped("out")) == [*range(7)]


def is_listening(server):
    try:
        server.connect().close()
    except ConnectionError:
        return False
    return True


def a_full_disk_is_answered_so_that_clients_retry():
    server = Server("--no-jobs")
    cli("logstore", "create", "web", "--shards=1")
    server.ok("POST", "/ingest/web", data=lines([0]))
    bulk, unlimited = os.urandom(300_000).hex(), resource.RLIM_INFINITY
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (100_000, unlimited))
    record = {"body": {"stringValue": bulk}}
    otlp = {"resourceLogs": [{"scopeLogs": [{"logRecords": [record]}]}]}
    for path, body in [("/ingest/web", {"n": 9, "bulk": bulk}), ("/v1/logs?logstore=web", otlp)]:
        answer = server.call("POST", path, json=body)
        assert (answer.status_code, answer.headers["Retry-After"]) == (503, "1")

    # The SDK goes on trying by itself until there is room.
    writer = threading.Thread(target=put, args=(server.sdk(), "default", "web", [bulk]))
    writer.start()
    wait_until(lambda: "shards/lb" in Path("server.log").read_text())
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (unlimited, unlimited))
    writer.join()
    assert [record["n"] for record in read("web")] == [0, bulk]
