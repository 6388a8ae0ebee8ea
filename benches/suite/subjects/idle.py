"""Idle CPU, threads and memory.

The processes run side by side, with nothing to do.
"""

import contextlib
import os
import time

from suite import corpus, report
from suite.bench import Bench, Process
from suite.product import WORKERS, Home, Table, fresh, ship_job
from suite.subjects import server

# Long enough for the threads that opened the journals to end.
SETTLE_SECONDS = 20
IDLE_SECONDS = 10


def cpu_seconds(process: Process) -> float:
    # The id of another process's CPU clock, as clock_getcpuclockid(3) makes it on Linux.
    return time.clock_gettime(~process.child.pid << 3 | 2)


def shipping(bench: Bench, jobs: int, shards: int) -> Process:
    home = Home(bench, fresh("home"))
    home.reset(shards)
    tables = (ship_job(bench.work / fresh("bucket"), corpus.WEB) for _ in range(jobs))
    return home.start("run", *WORKERS, home.job_file(*tables))


def mixed(bench: Bench, jobs: int) -> Process:
    """Ingest, ETL and shipping jobs in turn, each with a logstore of its own."""
    home, folder = Home(bench, fresh("home")), bench.work / fresh("idle")
    folder.mkdir()
    tables: list[Table] = []
    for n in range(jobs):
        (folder / f"{n}.log").touch()
        kinds: list[Table] = [
            ("ingest", {"paths": [folder / f"{n}.log"]}),
            ("etl", {"target": f"out{n}", "function": {"vrl": ".seen = true"}}),
            ("ship", {"bucket": folder / f"out{n}"}),
        ]
        kind, settings = kinds[n % 3]
        tables.append((kind, {"name": f"job{n}", "logstore": f"in{n}", **settings}))
    return home.start("run", *WORKERS, home.job_file(*tables))


def threads(process: Process) -> int:
    return len(os.listdir(f"/proc/{process.child.pid}/task"))


def run(bench: Bench) -> None:
    with contextlib.ExitStack() as stack:
        keep = stack.enter_context
        processes = {
            "1 job, 2 shards": keep(shipping(bench, 1, 2)),
            "1 job, 256 shards": keep(shipping(bench, 1, 256)),
            "100 jobs, 2 shards": keep(shipping(bench, 100, 2)),
            "1,000 jobs, 2 shards": keep(shipping(bench, 1000, 2)),
            "1,000 jobs, a logstore each": keep(mixed(bench, 1000)),
            "`serve`, no jobs": keep(server.serve(Home(bench, variables=server.VARIABLES))[0]),
        }
        time.sleep(SETTLE_SECONDS)
        before = {name: cpu_seconds(process) for name, process in processes.items()}
        time.sleep(IDLE_SECONDS)
        shares = {
            name: (cpu_seconds(it) - before[name]) / IDLE_SECONDS for name, it in processes.items()
        }
        counts = {name: threads(process) for name, process in processes.items()}
        peaks = {name: process.stop().peak_bytes for name, process in processes.items()}
    rows = (
        [name, f"{shares[name]:.2%}", str(counts[name]), report.size(peaks[name])]
        for name in processes
    )
    report.table(["Process", "Share of one core", "Threads", "Peak memory"], rows)
