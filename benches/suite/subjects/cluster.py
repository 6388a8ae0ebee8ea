"""Workers and processes.

One hot shard goes to zstd Parquet, in windows small enough that there are at least 32.
"""

import os
import signal
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

from suite import check, corpus, report
from suite.bench import Bench, BenchError, Usage
from suite.corpus import Corpus
from suite.product import Home, bytes_in, ship_job, total

ROUNDS = 9
WINDOWS_MIN = 32
TWO_PROCESSES = ("cluster", "-n", 2, "-w", 1)
LAUNCHES = {
    "1 worker": ("run", "-w", 1),
    "2 workers": ("run", "-w", 2),
    "2 processes of 1 worker": TWO_PROCESSES,
}


def window_size(source: Corpus) -> str:
    return f"{bytes_in(source.path) // 48}B"


def children_of(pid: int) -> set[int]:
    lists = Path(f"/proc/{pid}/task").glob("*/children")
    return {int(child) for path in lists for child in path.read_text().split()}


def seconds_to_resume(home: Home, source: Corpus, bucket: Path) -> float:
    """From killing one of two processes to the first new object of their successors."""

    def objects() -> set[Path]:
        return set(bucket.rglob("[!._]*.parquet"))

    jobs = home.job_file(ship_job(bucket, source.columns, size=window_size(source)))
    with home.start(*TWO_PROCESSES, "--drain", jobs) as cluster:
        cluster.wait_until("object", objects)
        first = children_of(cluster.child.pid)
        os.kill(max(first), signal.SIGKILL)
        killed = time.perf_counter()
        cluster.wait_until("restart", lambda: children_of(cluster.child.pid) - first)
        before = objects()
        cluster.wait_until("new object", lambda: objects() - before)
        seconds = time.perf_counter() - killed
        cluster.wait()
    return seconds


def run(bench: Bench) -> None:
    source, home = corpus.web(bench.records), Home(bench)
    home.fill(source.path, shards=1)

    def ship(name: str, launch: str) -> Usage:
        job = ship_job(bench.work / name, source.columns, size=window_size(source))
        return home.drain(job, launch=LAUNCHES[launch])

    def side_by_side() -> Usage:
        with ThreadPoolExecutor() as pool:
            first, second = pool.map(partial(ship, launch="1 worker"), ["first", "second"])
        return replace(first + second, seconds=max(first.seconds, second.seconds))

    runs = {name: partial(ship, name, name) for name in LAUNCHES}
    results = bench.in_turn(
        ROUNDS, {**runs, "2 separate jobs at once, 1 worker each": side_by_side}
    )
    resumed = bench.repeat(ROUNDS, lambda: seconds_to_resume(home, source, bench.work / "killed"))
    for name in [*LAUNCHES, "killed"]:
        check.files(bench.work / name, source)
    windows = total(results["1 worker"], "tasks")
    if windows < WINDOWS_MIN:
        raise BenchError(f"there were only {windows} windows; give more records")

    report.usages(f"{windows} windows of one shard", results)
    one, two, processes, pair = (usage.seconds for usage in results.values())
    report.say(f"Two runs that share nothing get {2 * one / pair:.2f} times the speed of one.")
    report.targets(
        report.at_least("Speed of 2 workers / 1 worker", one / two, 1.75),
        report.at_most("Time of 2 processes / 1 process of 2 workers", processes / two, 1.15),
        report.at_most("From a kill to new output", statistics.median(resumed), 10, " s"),
    )
