"""Shipping to an Iceberg table.

The first table compares a drain into a table with one into plain Parquet. For the second, one
record is written and drained at a time, and each drain makes one commit. Its time includes
starting the process. Snapshots are kept for a second, so about as many are kept after 100 commits
as at the end.
"""

import json
import statistics
from functools import partial
from pathlib import Path

from suite import check, corpus, report
from suite.bench import Bench, BenchError, Usage
from suite.product import Home, fresh, ship_job

EARLY_COMMITS = 100
#: The usual input gives 10,000 commits.
RECORDS_PER_COMMIT = 200
#: Each figure is over this many commits, which is a whole cycle of merging small manifests.
COMMITS_MEASURED = 64
ICEBERG = {"table": "iceberg"}


def current_metadata(table: Path) -> tuple[int, int]:
    """The rows in the table, and the bytes of its metadata file and manifest list."""
    version = (table / "metadata/version-hint.text").read_text()
    file = table / f"metadata/v{version}.metadata.json"
    snapshot = json.loads(file.read_text())["snapshots"][-1]
    manifest_list = Path(snapshot["manifest-list"].removeprefix("file://"))
    rows = int(snapshot["summary"]["total-records"])
    return rows, file.stat().st_size + manifest_list.stat().st_size


def shipping(bench: Bench) -> float:
    source, home = corpus.web(bench.records), Home(bench)
    home.fill(source.path)
    plain, tables = bench.work / "plain", bench.work / "tables"

    def ship(bucket: Path, **settings: object) -> Usage:
        # A table belongs to one job, and each run is a new job.
        return home.ship(
            bucket, source.columns, prefix=fresh("run"), partition="data/part", **settings
        )

    ships = {"Plain Parquet": partial(ship, plain), "Iceberg": partial(ship, tables, **ICEBERG)}
    results = bench.in_turn(7, ships)
    [table] = tables.iterdir()
    check.files(plain, source)
    check.files(table / "data", source)
    if current_metadata(table)[0] != source.records:
        raise BenchError("the Iceberg table lacks rows")
    report.usages("Destination", results)
    return results["Iceberg"].seconds / results["Plain Parquet"].seconds


def commits(bench: Bench) -> tuple[float, float]:
    source, home, table = corpus.web(1), Home(bench, "commits"), bench.work / "commits-table"
    home.reset(shards=1)
    job = ship_job(table, source.columns, keep_snapshots="1s", **ICEBERG)
    count = max(bench.records // RECORDS_PER_COMMIT, 2 * EARLY_COMMITS)
    seconds, sizes = [], []
    for number in range(1, count + 1):
        home.write(source.path)
        seconds.append(home.drain(job).seconds)
        rows, size = current_metadata(table)
        sizes.append(size)
        if rows != number:
            raise BenchError(f"the Iceberg table has {rows} rows after {number} commits")
    home.run("verify", job[1]["name"])

    def means(end: int) -> tuple[float, float]:
        last = slice(end - COMMITS_MEASURED, end)
        return statistics.mean(seconds[last]), statistics.mean(sizes[last])

    early, late = means(EARLY_COMMITS), means(count)
    report.table(
        ["After", "A drain of one record", "Metadata file and manifest list"],
        (
            [f"{end:,} commits", f"{time * 1000:.0f} ms", f"{size / 1024:.1f} KiB"]
            for end, (time, size) in [(EARLY_COMMITS, early), (count, late)]
        ),
    )
    return late[0] / early[0], late[1] / early[1]


def run(bench: Bench) -> None:
    ratio, (time, size) = shipping(bench), commits(bench)
    report.targets(
        report.at_most("Iceberg / plain Parquet", ratio, 1.1),
        report.at_most("Time of a commit, late / early", time, 2),
        report.at_most("Size of the current metadata, late / early", size, 2),
    )
