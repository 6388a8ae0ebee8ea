"""Compacting small Parquet objects.

Each has 20 records, and all are in one partition. DuckDB copies them into one file. `compact` also
journals the change, syncs its output and deletes the objects.
"""

import itertools
import json
import os
import shutil

from suite import check, corpus, report
from suite.bench import Bench, BenchError, Usage
from suite.corpus import Corpus
from suite.product import LOGSTORE, Home, files_in, remove, ship_job
from suite.subjects.peers import timed

RECORDS_PER_OBJECT = 20
#: The usual input's records for each object, which gives 10,000 objects.
SCALE = 200


class Table:
    """A job's objects and its home, of which each round takes a copy."""

    def __init__(self, bench: Bench, objects: int) -> None:
        self.source = corpus.web(objects * RECORDS_PER_OBJECT)
        self.home = Home(bench, f"home-{objects}")
        self.out = bench.work / f"out-{objects}"
        job = ship_job(self.out, self.source.columns, partition="all/part", size="1KiB")
        self.job = job[1]["name"]
        self.write_in_batches(self.source)
        self.home.drain(job)
        if len(files_in(self.out)) != objects:
            raise BenchError(f"{len(files_in(self.out))} objects were shipped, and not {objects}")
        self.kept = {it: it.rename(f"{it}-kept") for it in (self.home.directory, self.out)}

    def write_in_batches(self, source: Corpus) -> None:
        """A window has at least one batch, and each file of a `write` starts a new one."""
        folder = remove(self.home.bench.work / "input")
        folder.mkdir()
        with source.path.open("rb") as lines:
            for number in range(source.records // RECORDS_PER_OBJECT):
                text = b"".join(itertools.islice(lines, RECORDS_PER_OBJECT))
                (folder / f"{number:06}.jsonl").write_bytes(text)
        self.home.reset()
        self.home.run("write", LOGSTORE, folder)

    def restore(self) -> None:
        for path, kept in self.kept.items():
            shutil.copytree(kept, remove(path))
        os.sync()

    def compact(self) -> Usage:
        self.restore()
        usage = self.home.run("compact", self.job)
        if json.loads(usage.output)["objects_after"] != len(files_in(self.out / "all")):
            raise BenchError(f"some objects were not merged: {usage.output}")
        return usage

    def copy_with_duckdb(self) -> Usage:
        rows, path = self.kept[self.out] / "all/*.parquet", self.out.with_name("peer.parquet")
        query = f"COPY (FROM read_parquet('{rows}')) TO '{remove(path)}' (COMPRESSION zstd)"
        return timed("tools.duck", setup="SET preserve_insertion_order = false", query=query)


def run(bench: Bench) -> None:
    count = max(bench.records // SCALE, 20)
    few, many = Table(bench, count // 10), Table(bench, count)
    results = bench.in_turn(
        3,
        {
            f"`compact`, {count // 10:,} objects": few.compact,
            f"`compact`, {count:,} objects": many.compact,
            f"DuckDB, {count:,} objects": many.copy_with_duckdb,
        },
    )
    for table in (few, many):
        check.files(table.out / "all", table.source)
    tenth, ours, duckdb = results.values()
    report.usages("Merging", results)
    report.targets(
        report.at_most("Time against DuckDB", ours.seconds / duckdb.seconds, 1),
        report.within_memory("Peak memory", [ours]),
        report.at_most("Time for ten times the objects", ours.seconds / tenth.seconds, 12),
    )
