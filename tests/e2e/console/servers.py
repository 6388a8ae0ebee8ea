"""Runs a scenario that starts, stops and restarts servers in the present folder.

Usage, of a script that calls `main`: SCRIPT SCENARIO LOGFERRY CHROMIUM
"""

import json
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from browser import PATIENCE_MS, ROOT, User, user_at

Json = dict[str, Any]
LAKE = "[[bucket]]\nname = 'lake'\nurl = 'lake'\n"


class Server:
    """`logferry serve`, which keeps its port when it is restarted."""

    running: "list[subprocess.Popen[bytes]]" = []  # noqa: RUF012

    def __init__(self, jobs: str, *flags: str) -> None:
        self.flags, self.url = flags, "http://127.0.0.1:0"
        self.start(jobs)

    def start(self, jobs: str) -> None:
        Path("jobs.toml").write_text(jobs)
        listen = ["--listen", self.url.removeprefix("http://"), "--workers", "1", "--json"]
        command = [sys.argv[2], "serve", "jobs.toml", *listen, *self.flags]
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE)
        self.running.append(self.process)
        assert self.process.stdout
        said = b""
        for line in self.process.stdout:
            said += line
            if line.rstrip().endswith(b"}"):
                break
        self.url = json.loads(said)["url"]

    def stop(self) -> None:
        self.process.terminate()
        assert self.process.wait() == 0

    def restart(self, jobs: str) -> None:
        self.stop()
        self.start(jobs)

    @contextmanager
    def frozen(self) -> Iterator[None]:
        self.process.send_signal(signal.SIGSTOP)
        yield
        self.process.send_signal(signal.SIGCONT)

    @contextmanager
    def root(self) -> Iterator[User]:
        with user_at(self.url, *sys.argv[2:]) as user:
            user.sign_in(ROOT)
            user.sees("Sign out", "header.bar")
            yield user


def cli(*arguments: str, lines: str = "") -> str:
    command = [sys.argv[2], *arguments]
    return subprocess.run(
        command, check=True, input=lines, text=True, stdout=subprocess.PIPE
    ).stdout


def records(logstore: str) -> list[Json]:
    return [json.loads(line) for line in cli("read", logstore).splitlines()]


def wait_until(is_met: Callable[[], object]) -> None:
    deadline = time.monotonic() + PATIENCE_MS / 1000
    while not is_met():
        assert time.monotonic() < deadline, "it did not happen"
        time.sleep(0.2)


def save(user: User, kind: str, editing: str | None = None, **table: object) -> None:
    """Creates a job, or changes these settings of one, as somebody else would."""
    base = user.call("choices", editing=editing).json()["stored"] or {"table": {}, "version": None}
    body = {"table": base["table"] | table, "version": base["version"], "editing": editing}
    reply = user.call("submit-job", kind=kind, save=True, **body)
    assert reply.ok, reply.text()


def switch_key(user: User, key: Json) -> None:
    user.click("Sign out")
    user.sign_in(key)
    user.sees(key["id"], "header.bar")


def main(*scenarios: Callable[[], None]) -> None:
    try:
        next(it for it in scenarios if it.__name__ == sys.argv[1])()
    finally:
        for process in Server.running:
            process.kill()
