"""An agent drops its batch after a 4xx, so good records must never get one."""

import json
from pathlib import Path

import requests
from harness import ROOT, TIMEOUT, Server, cli, code_of, frame, lines, log_group, read, status_on
from health import fires, scrape
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceResponse

PROTOBUF = {"Content-Type": "application/x-protobuf"}


def counted(server, what, logstore):
    return int(scrape(server)[f'logferry_http_{what}_records_total{{logstore="{logstore}"}}'])


def put_logs_repairs_a_bad_log():
    server = Server("--no-jobs")
    cli("logstore", "create", "web", "--shards=1")
    good = [("n", "good")]
    bad = [[("__topic__", "mine"), ("", "empty")], [(b"\xff", "v")], [("k", "v")] * 10_001]
    no_time = frame(1, frame(2, frame(1, b"n") + frame(2, b"timeless")))
    body = log_group([good, *bad, [("k" * 200, "long")]]) + no_time
    server.ok("POST", "/logstores/web", data=body)
    first, renamed, replaced, wide, long, timeless = read("web")
    assert (first["n"], long["k" * 200], timeless["n"]) == ("good", "long", "timeless")
    assert (renamed["field.__topic__"], renamed["field."]) == ("mine", "empty")
    assert replaced["\ufffd"] == "v" and "__raw_log__" in wide
    assert int(timeless["__time__"]) > 1700000000

    tags = [frame(6, frame(1, b"k%d" % size) + frame(2, b"v" * size)) for size in [1, 64 << 10]]
    body = log_group([good]) + frame(3, b"t" * 5000) + b"".join(tags)
    server.ok("POST", "/logstores/web", data=body)
    last = read("web", "--tags")[-1]
    assert len(last["__topic__"]) == 4096
    assert [key for key in last if key.startswith("__tag__")] == ["__tag__:k1"]
    assert (counted(server, "repaired", "web"), counted(server, "rejected", "web")) == (5, 0)
    assert "a key is empty or reserved" in Path("server.log").read_text()


def otlp_rejects_a_bad_record_alone():
    def attribute(size):
        return {"key": "k", "value": {"stringValue": "x" * size}}

    def export(records, shared=()):
        logs = {"resource": {"attributes": shared}, "scopeLogs": [{"logRecords": records}]}
        return server.call("POST", "/v1/logs", json={"resourceLogs": [logs]})

    server = Server("--no-jobs")
    good = {"body": {"stringValue": "good"}}
    bad = [
        {"attributes": [attribute(4 << 20)]},
        {"attributes": [attribute(1)] * 10_001},
        {"traceId": "not hex"},
    ]
    partial = export([good, *bad, good]).json()["partialSuccess"]
    assert partial["rejectedLogRecords"] == "3" and "4 MiB" in partial["errorMessage"]
    # Where nothing could be kept, the agent is told as plainly as possible.
    assert [export([record]).status_code for record in bad] == [413, 413, 400]
    assert export([{}] * 257, [attribute(1 << 20)]).status_code == 413

    records = [frame(5, frame(1, b"good")) + frame(3, b"\xff"), frame(5, frame(1, bytes(5 << 20)))]
    body = frame(1, frame(2, b"".join(frame(2, record) for record in records)))
    answer = server.call("POST", "/v1/logs", headers=PROTOBUF, data=body)
    partial = ExportLogsServiceResponse.FromString(answer.content).partial_success
    assert (answer.status_code, partial.rejected_log_records) == (200, 1)
    assert [record["body"] for record in read("otlp")] == ["good"] * 3
    assert counted(server, "rejected", "otlp") == 4
    assert fires(scrape(server), ["RecordsRejected"])


def ingest_keeps_what_does_not_parse():
    server = Server("--no-jobs")
    trace = ["java.io.IOException: closed", "\tat Cart.pay(Cart.java:7)"]
    for name, query in enumerate(["", "?format=jsonl", "?format=access", "?pattern=(?<n>^1$)"]):
        server.ok("POST", f"/ingest/raw-{name}{query}", data="\n".join(trace))
        assert [record["__raw_log__"] for record in read(f"raw-{name}")] == trace, query
    server.ok("POST", "/ingest/untimed?time_field=at&key_field=id", data=lines([1]))
    assert [record["n"] for record in read("untimed")] == [1]

    long = json.dumps({"n": "x" * (17 << 20)}) + "\n"
    receipt = server.ok("POST", "/ingest/web", data=lines([1]) + long + lines([2]))
    assert (receipt["records"], receipt["refused"]) == (2, 1), receipt
    assert code_of(server.call("POST", "/ingest/web", data=long)) == (413, "PostBodyTooLarge")
    assert [record["n"] for record in read("web")] == [1, 2]
    assert counted(server, "rejected", "web") == 1


def a_slow_body_gets_a_status_that_its_client_retries():
    server = Server("--no-jobs", "--client-timeout=500ms")
    for line in ["POST /v1/logs", "POST /logstores/web/shards/lb"]:
        with server.begin(line, 100) as stalled:
            assert status_on(stalled) == 503, line


def basic_authentication_is_taken():
    server = Server("--no-jobs")
    url = server.url.replace("://", f"://{ROOT[0]}:{ROOT[1]}@")
    assert requests.post(f"{url}/ingest/web", lines([1]), timeout=TIMEOUT).status_code == 200
    assert server.call("GET", "/metrics", key=None, auth=ROOT).status_code == 200
    for wrong in [{"auth": (ROOT[0], "wrong")}, {"headers": {"Authorization": "Basic !"}}, {}]:
        answer = server.call("POST", "/ingest/web", key=None, data=lines([2]), **wrong)
        assert answer.status_code == 401 and "Basic realm" in answer.headers["WWW-Authenticate"]
    browser = server.call("GET", "/metrics", key=None, headers={"User-Agent": "Mozilla/5.0"})
    assert browser.headers["WWW-Authenticate"] == "Bearer"
    assert [record["n"] for record in read("web")] == [1]
