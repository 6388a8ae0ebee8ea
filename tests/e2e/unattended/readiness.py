"""`/readyz`, and what a client is told when the home cannot take its records."""

import os
import resource
from pathlib import Path

from agents import GROUP
from harness import ROOT, Server, cli, lines, new_key, numbers, read, wait_until
from tenants import console

OTLP = {"resourceLogs": [{"scopeLogs": [{"logRecords": [{"body": {"stringValue": "x"}}]}]}]}


def readiness(server):
    return server.call("GET", "/readyz", key=None).status_code


def assert_every_write_is_retryable(server, **options):
    for path, body in [
        ("/ingest/web", {"data": lines([9])}),
        ("/v1/logs?logstore=web", {"json": OTLP}),
        ("/logstores/web/shards/lb", {"data": GROUP}),
    ]:
        answer = server.call("POST", path, **body, **options)
        assert (answer.status_code, answer.headers["Retry-After"]) == (503, "1"), path
        assert "ServerBusy" in answer.text
        assert os.getcwd() not in answer.text


def a_broken_home_is_not_ready_and_is_not_named():
    server = Server("--no-jobs")
    key = new_key("--admin=default/*")
    server.ok("POST", "/ingest/web", key=key, data=lines([0]))
    as_key, as_root = console(server, key), console(server, ROOT)
    assert readiness(server) == 200

    # No file can grow, not even the server's log.
    unlimited = resource.RLIM_INFINITY
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (0, unlimited))
    wait_until(lambda: readiness(server) == 503)
    assert_every_write_is_retryable(server, key=key)
    for call, is_named in [(as_key, False), (as_root, True)]:
        answer = call("submit-logstore", table={"name": "new"}, save=True)
        assert (answer.status_code, os.getcwd() in answer.text) == (503, is_named)
    assert server.call("GET", "/healthz", key=None).status_code == 200
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (unlimited, unlimited))
    wait_until(lambda: readiness(server) == 200)
    server.ok("POST", "/ingest/web", key=key, data=lines([1]))
    assert numbers(read("web")) == [0, 1]

    # A file where the home was.
    Path(".logferry").rename("away")
    Path(".logferry").touch()
    wait_until(lambda: readiness(server) == 503)
    assert_every_write_is_retryable(server)
    assert os.getcwd() not in server.call("GET", "/readyz", key=None).text
    log = Path("server.log").read_text()
    assert "not ready for writes" in log
    assert f"{os.getcwd()}/.logferry" in log


def a_full_logstore_or_disk_is_a_503_on_every_write_route():
    cli("logstore", "create", "web", "--ttl=1d", "--max-size=1KiB")
    server = Server("--no-jobs")
    server.ok("POST", "/ingest/web", json={"n": 0, "bulk": os.urandom(2000).hex()})
    assert_every_write_is_retryable(server)
    assert "max_size" in Path("server.log").read_text()
    assert numbers(read("web")) == [0]
    assert readiness(server) == 200
    server.stop()

    cli("logstore", "delete", "web")
    cli("logstore", "create", "web")
    server = Server("--no-jobs", "--min-free=1000TiB")
    assert readiness(server) == 503
    assert_every_write_is_retryable(server)
    assert read("web") == []
