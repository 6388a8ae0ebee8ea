"""What the checks of `logferry serve` share. `python harness.py MODULE CHECK` runs one of them.

The working directory is an empty sandbox, and every client is given a loopback endpoint.
"""

import ctypes
import importlib
import json
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import requests

BINARY = os.environ["LOGFERRY_TEST_BINARY"]
ROOT = ("root-id", "root-dummy-secret")
TIMEOUT = 60
PR_SET_PDEATHSIG = 1
BUCKET = '[[bucket]]\nname = "lake"\nurl = "out"\n'


def wait_until(is_met):
    deadline = time.monotonic() + TIMEOUT
    while not (result := is_met()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.05)
    return result


def cli(*words, stdin=None, code=0):
    done = subprocess.run([BINARY, *words], input=stdin, capture_output=True, text=True)
    assert done.returncode == code, (words, done.returncode, done.stderr)
    return done.stderr if code else done.stdout


def lines(numbers):
    return "".join(json.dumps({"n": n}) + "\n" for n in numbers)


def frame(number, content):
    """A protobuf field that has a length."""
    head, length = bytearray([number << 3 | 2]), len(content)
    while length > 127:
        head.append(length & 127 | 128)
        length >>= 7
    return bytes([*head, length]) + content


def log_group(logs):
    """A LogGroup of logs at the time 1700000000, each a list of keys and values."""

    def content(key, value):
        key = key if isinstance(key, bytes) else key.encode()
        return frame(2, frame(1, key) + frame(2, value.encode()))

    time = bytes.fromhex("0880e2cfaa06")
    return b"".join(frame(1, time + b"".join(content(*pair) for pair in log)) for log in logs)


def read(logstore, *flags):
    return [json.loads(line) for line in cli("read", logstore, *flags).splitlines()]


def numbers(records):
    return sorted(int(record["n"]) for record in records)


def objects(folder):
    return sorted(it for it in Path(folder).rglob("[!.]*") if it.is_file())


def shipped(folder):
    return [json.loads(line) for it in objects(folder) for line in it.read_text().splitlines()]


def new_key(*flags):
    made = json.loads(cli("key", "create", "--json", *flags))
    return made["id"], made["secret"]


def bearer(key):
    return {"Authorization": f"Bearer {key[0]}:{key[1]}"} if key else {}


def code_of(response):
    return response.status_code, response.json()["errorCode"]


@contextmanager
def refused(code):
    """The block must raise an SDK's error with this code."""
    try:
        yield
    except Exception as error:
        found = error.get_error_code() if hasattr(error, "get_error_code") else error.code
        assert found == code, error
    else:
        raise AssertionError(f"expected {code}")


def logstore_client(endpoint, key=ROOT, **options):
    from aliyun.log import LogClient, util

    # The SDK would look the endpoint's name up, to learn its own address.
    util.Util.get_host_ip = staticmethod(lambda _: "10.0.0.1")
    return LogClient(endpoint, *key, **options)


def put(client, project, logstore, values, **options):
    from aliyun.log import LogItem, PutLogsRequest

    items = [LogItem(contents=[("n", str(n))]) for n in values]
    client.put_logs(PutLogsRequest(project, logstore, logitems=items, **options))


class Server:
    """`logferry serve`, which ends with this process."""

    def __init__(self, *flags, jobs=None, root=ROOT, port=0):
        if jobs is not None:
            Path("jobs.toml").write_text(jobs)
            flags += ("jobs.toml",)
        names = ("LOGFERRY_ACCESS_KEY_ID", "LOGFERRY_ACCESS_KEY_SECRET")
        with open("server.log", "a") as log:
            self.process = subprocess.Popen(
                [BINARY, "serve", "-w2", f"--listen=127.0.0.1:{port}", *flags],
                env=os.environ | dict(zip(names, root or (), strict=False)),
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
                # With SIGXFSZ still ignored, a limit on file size acts as a full disk.
                restore_signals=False,
                preexec_fn=lambda: ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL),
            )
        self.printed = []
        while not (line := self.process.stdout.readline()).startswith("listening on "):
            assert line, "it did not start"
            self.printed.append(line)
        self.url = line.split()[-1]
        self.port = urlsplit(self.url).port
        self.endpoint = self.url.replace("://", "://@")

    def call(self, method, path, key=ROOT, project=None, headers=None, **options):
        host = {"Host": f"{project}.localhost"} if project else {}
        headers = bearer(key) | host | (headers or {})
        return requests.request(
            method, self.url + path, headers=headers, timeout=TIMEOUT, **options
        )

    def ok(self, method, path, **options):
        response = self.call(method, path, **options)
        assert response.status_code == 200, (method, path, response.status_code, response.text)
        return response.json() if response.content else None

    def sdk(self, key=ROOT, **options):
        return logstore_client(self.endpoint, key, **options)

    def connect(self):
        return socket.create_connection(("127.0.0.1", self.port), timeout=TIMEOUT)

    def begin(self, line, length, key=ROOT, more=""):
        """A connection on which a request's head has been sent, exactly as given."""
        connection = self.connect()
        head = f"{line} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {length}\r\n{more}"
        connection.sendall(f"{head}Authorization: Bearer {key[0]}:{key[1]}\r\n\r\n".encode())
        return connection

    def stop(self):
        self.process.terminate()
        assert self.process.wait(TIMEOUT) == 0

    def kill(self):
        self.process.kill()
        self.process.wait()


def status_on(connection):
    return int(connection.makefile("rb").readline().split()[1])


if __name__ == "__main__":
    try:
        getattr(importlib.import_module(sys.argv[1]), sys.argv[2])()
    except BaseException:
        import traceback

        print(*[it.read_text()[-3000:] for it in Path().glob("server.log")], file=sys.stderr)
        traceback.print_exc()
        # A client's threads must not keep a failed check alive.
        os._exit(1)
