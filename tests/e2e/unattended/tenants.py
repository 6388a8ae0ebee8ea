"""No key but root can stop the server, or stall another key's jobs."""

import gzip
import itertools
import json
import resource
import select
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from harness import (
    BUCKET,
    ROOT,
    Server,
    cli,
    code_of,
    lines,
    new_key,
    numbers,
    shipped,
    status_on,
    wait_until,
)

MIB = 1 << 20
CONSOLE = {"X-Logferry-Console": "1"}
BYSTANDER = """
[[ship]]
name = "other/archive"
logstore = "other/web"
bucket = "bystander"
interval = "1s"
"""


@contextmanager
def bystander(*flags, jobs=""):
    """A server that aborts past 1 GiB, with another key's job that must ship before and after.

    `server.keeps_shipping()` checks that in between.
    """
    server = Server(*flags, jobs=BUCKET + BYSTANDER + jobs)
    resource.prlimit(server.process.pid, resource.RLIMIT_DATA, (1024 * MIB, 1024 * MIB))
    key, counter = new_key("--write=other/web"), itertools.count()

    def keeps_shipping():
        number = next(counter)
        server.ok("POST", "/ingest/other/web", key=key, data=lines([number]))
        wait_until(lambda: numbers(shipped("bystander")) == list(range(number + 1)))

    server.keeps_shipping = keeps_shipping
    keeps_shipping()
    yield server
    keeps_shipping()
    server.stop()


def peak_bytes(server):
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) << 10


def sign_in(server, key):
    body = {"id": key[0], "secret": key[1]}
    return server.call("POST", "/console/api/sign-in", key=None, headers=CONSOLE, json=body)


def console(server, key):
    """Signs in, and returns a function that makes the console's calls."""
    headers = CONSOLE | {"Cookie": sign_in(server, key).headers["Set-Cookie"].split(";")[0]}

    def call(name, /, **body):
        return server.call("POST", f"/console/api/{name}", key=None, headers=headers, json=body)

    return call


def export(name, logstore="web", **more):
    sink = {"bucket": "lake", "prefix": name, "bufferInterval": 1}
    configuration = {"logstore": logstore, "fromTime": 1, "sink": sink}
    return {"name": name, "configuration": configuration} | more


def a_pattern_with_ten_thousand_groups_is_refused():
    with bystander() as server:
        path = "/ingest/a?format=text&pattern=(?%3Ca%3Ex)" + "(a)" * 10_000
        key, line = new_key("--write=a"), b"x" + b"a" * 10_000 + b"\n"
        with server.begin(f"POST {path}", len(line), key=key) as connection:
            connection.sendall(line)
            assert status_on(connection) == 400
        crowded = server.call("POST", "/ingest/a?" + "tag=a&" * 1001, key=key, data="{}")
        assert code_of(crowded) == (400, "ParameterInvalid")


def unfinished_requests_without_a_key_stay_within_the_limit():
    _, files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (files, files))
    sign = b"POST /console/api/sign-in HTTP/1.1\r\nHost: x\r\nX-Logferry-Console: 1\r\n"
    padding = b"X: " + b"x" * 60_000
    requests = [
        sign + b"Content-Length: 260000\r\n\r\n" + b" " * 250_000,
        sign + padding + b"\r\nContent-Length: 4000\r\n\r\n" + b" " * 3999,
        b"GET /metrics HTTP/1.1\r\n" + padding,
        b"GET /unknown HTTP/1.1\r\nHost: x\r\n" + padding + b"\r\n\r\n",
    ]
    flags = "--max-in-flight=16MiB", "--client-timeout=10m"
    with bystander(*flags) as server, ExitStack() as stack:
        before = peak_bytes(server)
        connections = []
        for request in requests * 1000:
            connections.append(stack.enter_context(server.connect()))
            # The server may have closed it already.
            with suppress(ConnectionError):
                connections[-1].sendall(request)
        server.keeps_shipping()
        assert sign_in(server, ROOT).status_code == 200
        grown = peak_bytes(server) - before
        assert grown < 16 * MIB, grown
        # An unfinished head, which only eviction ends within ten minutes.
        with suppress(ConnectionResetError):
            assert connections[2].recv(1) == b""


def failed_sign_ins_are_rate_limited():
    with bystander() as server:
        guessed, other = new_key("--read=a"), new_key("--read=b")
        for key_id in [guessed[0], None]:
            answers = [sign_in(server, (key_id or f"k{n}", "wrong")) for n in range(30)]
            statuses = [answer.status_code for answer in answers]
            assert statuses[:10] == [401] * 10
            assert statuses.count(429) >= 15, statuses
            assert 1 <= int(answers[statuses.index(429)].headers["Retry-After"]) <= 7

        def is_refused_with_the_right_secret():
            sign_in(server, (guessed[0], "wrong"))
            return sign_in(server, guessed).status_code == 429

        wait_until(is_refused_with_the_right_secret)
        assert sign_in(server, other).status_code == 200
        wait_until(lambda: sign_in(server, guessed).status_code == 200)


def one_key_cannot_take_the_whole_budget():
    with bystander("--max-in-flight=16MiB", "--client-timeout=10m") as server:
        key, expect = new_key("--admin=a"), "Expect: 100-continue\r\n"

        def begin(length):
            return server.begin("POST /ingest/a", length, key=key, more=expect)

        def is_accepted(length):
            with begin(length) as connection:
                return status_on(connection) == 100

        with ExitStack() as stack:
            statuses = [status_on(stack.enter_context(begin(MIB))) for _ in range(16)]
            assert statuses == [100] * 12 + [503] * 4
            server.keeps_shipping()
        wait_until(lambda: is_accepted(32 * MIB))

        # Replies that are never read count too.
        cli("logstore", "create", "a", "--shards=1")
        cli("write", "a", stdin=lines(["x" * (15 * MIB)]))
        head = f"Host: localhost\r\nAuthorization: Bearer {':'.join(key)}\r\n\r\n"
        pull = f"GET /logstores/a/shards/0?type=log&cursor=MA== HTTP/1.1\r\n{head}".encode()
        with ExitStack() as stack:

            def status_of_an_unread_pull():
                connection = stack.enter_context(socket.socket())
                connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
                connection.connect(("127.0.0.1", server.port))
                connection.sendall(pull)
                assert select.select([connection], [], [], 60)[0]
                return int(connection.recv(12).split()[1])

            wait_until(lambda: status_of_an_unread_pull() == 200)
            assert status_of_an_unread_pull() == 503
            server.keeps_shipping()


def bodies_that_grow_when_decoded_are_refused():
    def field(number, content):
        size = len(content)
        groups = [size >> shift & 127 for shift in range(0, max(size.bit_length(), 1), 7)]
        return bytes([number << 3 | 2, *(it | 128 for it in groups[:-1]), groups[-1]]) + content

    def in_protobuf(values):
        return field(1, field(2, field(2, field(5, field(5, b"\x0a\x00" * values)))))

    def in_json(records):
        return f'{{"resourceLogs":[{{"scopeLogs":[{{"logRecords":[{records}]}}]}}]}}'.encode()

    def array(values):
        return '{"body":{"arrayValue":{"values":[' + "{}," * values + "{}]}}}"

    with bystander() as server:
        key = new_key("--write=otlp")
        for kind, body, status in [
            ("x-protobuf", in_protobuf(2_000_000), 413),
            ("x-protobuf", in_protobuf(90_000), 200),
            ("json", in_json(array(1_000_000)), 413),
            ("json", in_json(array(90_000)), 200),
            ("json", in_json("0," * 5_000_000 + "0"), 413),
            ("json", in_json(json.dumps({"body": {"stringValue": '",[' * 200_000}})), 200),
        ]:
            headers = {"Content-Type": f"application/{kind}", "Content-Encoding": "gzip"}
            packed = gzip.compress(body, 1)
            answer = server.call("POST", "/v1/logs", key=key, headers=headers, data=packed)
            assert answer.status_code == status, (kind, len(body), answer.content)

        # Each of these is 36 MiB once it is decoded.
        body = '{"logConfig":[' + "0," * 500_000 + "0]}"

        def send(_):
            return server.call("POST", "/etljobs", key=key, data=body).status_code

        with ThreadPoolExecutor(40) as pool:
            assert set(pool.map(send, range(40))) <= {400, 503}


def logstores_shards_and_jobs_have_quotas():
    with bystander("--max-logstores=10", "--max-jobs=3", "--max-shards=40") as server:
        writer, admin = new_key("--write=*"), new_key("--admin=default/*")
        call = console(server, admin)

        def write(name, key=writer):
            return server.call("POST", f"/ingest/{name}", key=key, data="{}")

        def is_over_quota(response, flag):
            return response.status_code == 403 and flag in response.text

        assert write("web").status_code == 200
        with ThreadPoolExecutor(8) as pool:
            answers = list(pool.map(write, (f"made-{n}" for n in range(20))))
        refused = [answer for answer in answers if answer.status_code != 200]
        assert [code_of(answer) for answer in refused] == [(429, "ExceedQuota")] * 12
        assert "--max-logstores" in refused[0].text
        assert server.call("POST", "/v1/logs", key=writer, json={}).status_code == 429
        assert write("web").status_code == 200
        more = server.call("POST", "/logstores", key=admin, json={"logstoreName": "more"})
        assert is_over_quota(more, "--max-logstores")
        form = call("submit-logstore", table={"name": "more"}, save=True)
        assert is_over_quota(form, "--max-logstores")
        function = {"template": "mask"}
        table = {"name": "etl", "logstore": "web", "target": "more", "function": function}
        table["parameter"] = {"hash": "a", "hash_key": "pepper"}
        assert is_over_quota(call("submit-job", kind="etl", table=table, save=True), "logstores")
        assert len(json.loads(cli("logstore", "list", "--json"))) == 10

        for name in ["first", "second"]:
            server.ok("POST", "/jobs", key=admin, json=export(name))
        third = server.call("POST", "/jobs", key=admin, json=export("third"))
        assert is_over_quota(third, "--max-jobs")

        # 20 shards, and 6 that jobs read. Each new one of `web` counts three times.
        split = "/logstores/web/shards/0?action=split&shardCount="
        assert is_over_quota(server.call("POST", f"{split}5", key=admin), "--max-shards")
        server.ok("POST", f"{split}4", key=admin)
        version = call("logstore", name="web").json()["version"]
        for action in ["split", "merge"]:
            change = call("change-logstore", name="web", version=version, action={action: 2})
            assert is_over_quota(change, "--max-shards")

        # Root is not limited, and being over a quota blocks neither edits nor deletions.
        assert write("more", ROOT).status_code == 200
        server.ok("POST", "/jobs", json=export("third"))
        edited = export("first")
        edited["configuration"]["sink"]["bufferInterval"] = 2
        server.ok("PUT", "/jobs/first", key=admin, json=edited)
        server.ok("DELETE", "/jobs/third", key=admin)


def a_jobs_settings_and_a_keys_consumers_are_limited():
    jobs = '[[function]]\nname = "copy"\ncommand = ["cat"]\n'
    with bystander(jobs=jobs) as server:
        cli("logstore", "create", "web", "--shards=1")
        admin = new_key("--admin=default/*")
        as_admin, as_root = console(server, admin), console(server, ROOT)

        def save(call, editing=None, **settings):
            table = {"name": "etl", "logstore": "web", "function": "copy"} | settings
            version = editing and call("choices", editing=editing).json()["stored"]["version"]
            edit = {"editing": editing, "version": version}
            return call("submit-job", kind="etl", table=table, save=True, **edit)

        for key, value in [("concurrency", 17), ("timeout", "16m")]:
            assert save(as_admin, **{key: value}).json()["key"] == key
        assert save(as_root, concurrency=64).status_code == 200
        assert save(as_admin, "etl", concurrency=64, interval="5s").status_code == 200
        assert save(as_admin, "etl", concurrency=65).status_code == 400
        large = [save(as_admin, "etl", parameter={"list": [n] * 30_000}) for n in range(6)]
        assert (large[0].status_code, large[-1].status_code) == (200, 403)
        assert "earlier versions" in large[-1].text
        wordy = export("wordy", description="x" * 10_000)
        assert server.call("POST", "/jobs", key=admin, json=wordy).status_code == 400
        assert "wordy" not in cli("job", "list")

        groups = "/logstores/web/consumergroups"
        for group in range(100):
            server.ok("POST", groups, json={"consumerGroup": f"g{group}", "timeout": 3600})
        with server.connect() as connection, connection.makefile("rb") as replies:

            def heartbeat(n, key=admin):
                line = f"POST {groups}/g{n % 100}?type=heartbeat&consumer=c{n} HTTP/1.1"
                head = f"Host: localhost\r\nAuthorization: Bearer {':'.join(key)}"
                connection.sendall(f"{line}\r\n{head}\r\nContent-Length: 2\r\n\r\n[]".encode())
                head = b"".join(iter(replies.readline, b"\r\n"))
                replies.read(int(head.split(b"content-length:")[1].split()[0]))
                return int(head.split()[1])

            assert {heartbeat(n) for n in range(10_000)} == {200}
            assert (heartbeat(10_000), heartbeat(0)) == (400, 200)
            assert heartbeat(10_000, new_key("--read=web")) == 200
            server.ok("DELETE", f"{groups}/g0")
            assert heartbeat(10_001) == 200
