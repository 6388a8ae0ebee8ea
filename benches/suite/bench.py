"""Starting and measuring processes.

Linux counts a parent's peak memory in its child's, so this process stays small: whatever handles
data runs in a child of its own, through `call`.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import TracebackType
from typing import Any, Self, TypeVar

ROOT = Path(__file__).resolve().parents[2]
CACHE = ROOT / "target/benches"
MIB = 1 << 20
THREADS = 2
DEADLINE_SECONDS = 120

Result = TypeVar("Result")


class BenchError(Exception):
    """A run failed, or its output is wrong."""


@dataclass(frozen=True)
class Usage:
    """What a process took, with the children that it waited for."""

    seconds: float
    cpu_seconds: float
    peak_bytes: int
    output: str = ""

    def __add__(self, later: "Usage") -> "Usage":
        cpu_seconds = self.cpu_seconds + later.cpu_seconds
        peak_bytes = max(self.peak_bytes, later.peak_bytes)
        return Usage(self.seconds + later.seconds, cpu_seconds, peak_bytes, later.output)


def typical(usages: Iterable[Usage]) -> Usage:
    """The median times, the highest peak and the last output."""
    runs = list(usages)
    return Usage(
        statistics.median(run.seconds for run in runs),
        statistics.median(run.cpu_seconds for run in runs),
        max(run.peak_bytes for run in runs),
        runs[-1].output,
    )


class Process:
    """A child that is measured, and that does not outlive a `with` block."""

    def __init__(self, command: Sequence[object], variables: Mapping[str, str] = {}) -> None:
        self.command = [str(word) for word in command]
        # Files and not pipes: nobody reads while the child runs.
        self.output, self.errors = (tempfile.TemporaryFile("w+") for _ in range(2))  # noqa: SIM115
        theirs = ("AWS_", "OSS_", "LOGFERRY_")
        inherited = {name: text for name, text in os.environ.items() if not name.startswith(theirs)}
        self.began = time.perf_counter()
        self.child = subprocess.Popen(
            self.command,
            stdin=subprocess.DEVNULL,
            stdout=self.output,
            stderr=self.errors,
            env=inherited | dict(variables),
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: object, trace: TracebackType | None) -> None:
        self.child.terminate()
        self.child.wait()
        self.output.close()
        self.errors.close()

    def wait(self) -> Usage:
        _, status, used = os.wait4(self.child.pid, 0)
        seconds = time.perf_counter() - self.began
        self.child.returncode = os.waitstatus_to_exitcode(status)
        if self.child.returncode != 0:
            raise self.failure(f"exited with {self.child.returncode}")
        self.output.seek(0)
        cpu_seconds = used.ru_utime + used.ru_stime
        return Usage(seconds, cpu_seconds, used.ru_maxrss << 10, self.output.read())

    def stop(self) -> Usage:
        self.child.terminate()
        return self.wait()

    def wait_until(self, what: str, condition: Callable[[], object]) -> None:
        deadline = time.monotonic() + DEADLINE_SECONDS
        while not condition():
            if self.child.poll() is not None or time.monotonic() > deadline:
                raise self.failure(f"gave no {what}")
            time.sleep(0.01)

    def failure(self, what: str) -> BenchError:
        self.errors.seek(0)
        return BenchError(f"`{' '.join(self.command)[:300]}` {what}: {self.errors.read()[-2000:]}")


def measure(command: Sequence[object], variables: Mapping[str, str] = {}) -> Usage:
    with Process(command, variables) as process:
        return process.wait()


def call(module: str, **request: object) -> tuple[Any, Usage]:
    """Runs a module of this package on a request, and returns its answer. Both are JSON."""
    usage = measure([sys.executable, "-m", f"suite.{module}", json.dumps(request, default=str)])
    return json.loads(usage.output), usage


def build(name: str) -> Path:
    """The release executable `logferry`, or a bare loop. Built apart, each would rebuild vrl."""
    command = ["cargo", "build", "--release", "--locked", "--features=kafka", "--bin=logferry"]
    command += ["--bench=vrl_loop", "--bench=kafka_loop"]
    command += ["--message-format=json-render-diagnostics"]
    built = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, check=True)
    messages = [json.loads(line) for line in built.stdout.splitlines()]
    executables = {it["target"]["name"]: it["executable"] for it in messages if "executable" in it}
    return Path(executables[name])


@dataclass(frozen=True)
class Bench:
    """What a subject is given."""

    binary: Path
    #: An empty directory, which is removed afterwards.
    work: Path
    #: The size of the usual input. Other inputs are in proportion.
    records: int
    rounds: int | None

    def repeat(self, rounds: int, round_of: Callable[[], Result]) -> list[Result]:
        return [round_of() for _ in range(self.rounds or rounds)]

    def in_turn(
        self, rounds: int, contestants: Mapping[str, Callable[[], Usage]]
    ) -> dict[str, Usage]:
        """Runs each contestant once a round, so that a slow spell falls on all of them."""
        table = self.repeat(rounds, lambda: {name: run() for name, run in contestants.items()})
        return {name: typical(row[name] for row in table) for name in contestants}
