"""Searching a logstore.

logferry and ripgrep are timed as whole commands, and DuckDB for its query alone. All three read
from the page cache.
"""

import hashlib
import json
import shlex
from datetime import UTC, datetime
from functools import partial
from typing import Any

from suite import corpus, report
from suite.bench import MIB, THREADS, Bench, BenchError, Usage, call, measure
from suite.product import LOGSTORE, WORKERS, Home

ROUNDS = 15
HISTORY = 10
MEMORY_MIB = 128
#: The corpus begins here, and has 200 records a second.
FIRST_SECOND = int(datetime(2026, 3, 1, tzinfo=UTC).timestamp())
ERRORS = ("status >= 500", "--count", "--by", "host", "--every", "1m")
ERRORS_SQL = """
SELECT epoch(date_trunc('minute', time))::BIGINT AS minute, host, count(*) AS count
FROM read_parquet('{}/**/*.parquet') WHERE status >= 500 {} GROUP BY ALL"""


def search(home: Home, *arguments: object) -> Usage:
    return home.run("search", LOGSTORE, *WORKERS, *arguments)


def expect(what: str, actual: object, expected: object) -> None:
    if actual != expected or not actual:
        raise BenchError(f"{what}: got {str(actual)[:300]}, and not {str(expected)[:300]}")


def check_counts(usage: Usage, query: str) -> None:
    rows: list[dict[str, Any]] = json.loads(usage.output)
    listed = f"SELECT list((minute, host, count) ORDER BY minute, host) FROM ({query})"
    actual = sorted([row["time"], row["host"], row["count"]] for row in rows)
    expect("the counts", actual, call("tools.duck", query=listed)[0]["row"][0])


def duckdb(query: str) -> Usage:
    answer, usage = call("tools.duck", query=query)
    return Usage(answer["seconds"], answer["cpu_seconds"], usage.peak_bytes)


def print_all(home: Home) -> Usage:
    command = [home.bench.binary, "--home", home.location, "search", LOGSTORE, *WORKERS]
    return measure(["sh", "-c", f"{shlex.join(map(str, command))} --limit 0 | wc -l"])


def run(bench: Bench) -> None:
    source, ripgrep = corpus.web(bench.records), call("tools.ripgrep")[0]
    home, long, bucket = Home(bench), Home(bench, "long"), bench.work / "bucket"
    home.fill(source.path, "--time-field", "time")
    home.ship(bucket, source.columns)
    long.reset()
    # Read as Unix seconds, `seq` puts the earlier copies long before the last.
    for _ in range(HISTORY - 1):
        long.write(source.path, "--time-field=seq", "--time-format=%s")
    long.write(source.path, "--time-field=time")

    row = bench.records // 3
    request = hashlib.md5(f"request{row}".encode()).hexdigest()
    since = FIRST_SECOND + bench.records // 200 - 600
    count_sql = ERRORS_SQL.format(bucket, "")
    grep = [ripgrep["path"], "--no-config", f"--threads={THREADS}", "-F", request, source.path]
    steps = {
        "One request id": partial(search, home, request),
        f"One request id: ripgrep {ripgrep['version']} on the JSON": partial(measure, grep),
        "Errors by host and minute": partial(search, home, *ERRORS),
        "Errors by host and minute: DuckDB on the Parquet": partial(duckdb, count_sql),
        "The same for the last ten minutes": partial(search, home, *ERRORS, "--from", since),
        "The same with ten times the history": partial(search, long, *ERRORS, "--from", since),
    }
    results = bench.in_turn(ROUNDS, steps)
    found, grepped, counted, queried, recent, recent_of_long = results.values()
    more = {
        "The newest 100 errors": partial(search, home, ERRORS[0]),
        "p99 of latency by host": partial(
            search, home, "--count", "--by", "host", "--stat", "p99:latency"
        ),
        "Every record, in time order": partial(print_all, home),
    }
    others = bench.in_turn(3, more)
    newest, percentiles, everything = others.values()

    for usage in (found, grepped):
        expect("the request", [json.loads(it)["seq"] for it in usage.output.splitlines()], [row])
    check_counts(counted, count_sql)
    for usage in (recent, recent_of_long):
        check_counts(usage, ERRORS_SQL.format(bucket, f"AND epoch(time) >= {since}"))
    expect("the newest", len(newest.output.splitlines()), 100)
    expect("the hosts", sum(it["count"] for it in json.loads(percentiles.output)), bench.records)
    expect("the lines", int(everything.output), bench.records)

    report.usages("Search", results | others)
    peak = max(it.peak_bytes for it in (found, counted, recent, recent_of_long, *others.values()))
    report.targets(
        report.at_most("One request id / ripgrep", found.seconds / grepped.seconds, 1.5),
        report.at_most("Errors by host and minute / DuckDB", counted.seconds / queried.seconds, 1),
        report.at_most(
            "Ten times the history / usual", recent_of_long.seconds / recent.seconds, 1.5
        ),
        report.at_most("Peak memory", peak / MIB, MEMORY_MIB, " MiB"),
    )
