"""Rewrites that put rows through a function."""

import json
import sys
from pathlib import Path

from harness import cli
from shipped import (
    DAY,
    HOURLY,
    duck,
    event,
    frozen_at,
    in_pieces,
    json_rows,
    killed_at,
    numbers,
    report,
    rewrite,
    ship,
    start,
    state,
)

COUNT = ".times = (int(.times) ?? 0) + 1"
HOURS = 70


def hourly(first):
    """With a row in each of more partitions than one batch takes."""
    return [event(first + hour) | {"__time__": DAY + 3600 * hour} for hour in range(HOURS)]


def times():
    return {row["n"]: row.get("times", 0) for row in json_rows()}


def a_dry_run_shows_what_the_function_then_does():
    columns = 'columns = [{ name = "n", type = "int32" }, "who.mail"]\nrest = "_rest"\n'
    records = (event(n, who={"mail": f"u{n}@example.com"}) for n in range(30))
    ship(HOURLY + 'format = "parquet"\n' + columns, *in_pieces(records, 3))
    Path("mask.toml").write_text('function = { template = "mask" }\n')
    flags, before, home = ["--where", "n = 4", "--function", "mask.toml"], state(), state(".")
    dry = rewrite(*flags, "--dry-run")
    assert state(".") == home and rewrite("--history") == []
    [sample] = dry["samples"]
    assert sample["before"]["who.mail"] == "u4@example.com"
    assert sample["after"]["who.mail"] == sample["after"]["_rest"]["who"]["mail"] == "[email]"
    assert "would change 1 row" in cli("rewrite", "archive", *flags, "--dry-run")

    done = rewrite(*flags)
    for count in ("rows_read", "rows_matched", "rows_changed", "objects_rewritten"):
        assert done[count] == dry[count] == (30 if count == "rows_read" else 1)
    assert duck("select n from archive where archive::text not like '%@example%'") == [(4,)]
    assert len(before.items() & state().items()) == 2


def a_command_may_drop_and_add_rows():
    ship(HOURLY, *in_pieces(map(event, range(12)), 2))
    Path("fix.py").write_text(
        "import json, sys\n"
        "for line in reversed(sys.stdin.readlines()):\n"
        "    row = json.loads(line)\n"
        "    for n in {0: [], 2: [], 3: [3, 103]}.get(row['n'], [row['n']]):\n"
        "        print(json.dumps(row | {'n': n}))\n"
    )
    Path("fix.toml").write_text(
        f"function = {{ command = {json.dumps([sys.executable, 'fix.py'])} }}"
    )
    before = json_rows()
    done = rewrite("--function", "fix.toml")
    assert [done[f"rows_{it}"] for it in ("deleted", "changed", "added")] == [2, 0, 1]
    assert json_rows() == [before[1], *before[3:], before[3] | {"n": 103}]

    Path("fix.py").write_text("import sys; print('{\"n\": 1}'); sys.exit('no good')")
    assert "no good" in cli("rewrite", "archive", "--function", "fix.toml", "--again", code=1)
    assert numbers() == [1, *range(3, 12), 103]


def a_function_meets_each_row_once_through_kills():
    ship(HOURLY + "markers = true\n", hourly(0), hourly(100))
    steps = ["after-plan:1", "after-output:9", "after-replace:1", "before-delete:2"]
    for step in steps:
        killed_at(step, "rewrite", "archive", "--vrl", COUNT)
        assert set(numbers()) == {*range(HOURS), *range(100, 100 + HOURS)}, step
    # Rows that come later are not its own, and compaction must not mix them with those that are.
    ship(HOURLY + "markers = true\n", hourly(200))
    report("compact", "archive")
    assert "another rewrite" in cli("rewrite", "archive", "--where=n:1", "--delete", code=1)
    done = rewrite("--vrl", COUNT)
    assert done["resumed"] and done["rows_changed"] == 2 * HOURS
    once = {n + first: int(first < 200) for n in range(HOURS) for first in (0, 100, 200)}
    assert times() == once and len(numbers()) == len(once)
    cli("verify", "archive")

    assert "nothing is left to do" in rewrite("--vrl", COUNT)["warnings"][0]
    assert times() == once
    rewrite("--vrl", COUNT, "--again")
    assert times() == {n: count + 1 for n, count in once.items()}


def a_corrected_function_goes_on_where_it_failed():
    ship(HOURLY, hourly(0))
    failing = f"{COUNT}\nassert!(.n != {HOURS - 1})"
    said = cli("rewrite", "archive", "--vrl", failing, code=1)
    assert "assert failed" in said and "--resume" in said and set(times().values()) == {0, 1}
    assert [it["state"] for it in rewrite("--history")] == ["unfinished"]
    assert "--resume" in cli("rewrite", "archive", "--vrl", COUNT, code=1)
    rewrite("--vrl", COUNT, "--resume")
    assert set(times().values()) == {1}

    cli("rewrite", "archive", "--vrl", failing, "--again", code=1)
    rewrite("--abandon")
    assert [it["state"] for it in rewrite("--history")] == ["complete", "incomplete"]
    assert "given up" in cli("rewrite", "archive", "--vrl", failing, code=1)


def two_processes_apply_a_function_once():
    ship(HOURLY, hourly(0), hourly(100))
    for process in [start("rewrite", "archive", "--vrl", COUNT) for _ in range(2)]:
        said = process.communicate()[1]
        assert process.returncode == 0 or "another process" in said, said
    rewrite("--vrl", COUNT)
    assert list(times().values()) == [1] * len(numbers()) == [1] * 2 * HOURS
    cli("verify", "archive")


def a_process_that_replaced_nothing_records_what_the_other_did():
    ship(HOURLY, hourly(0))
    with frozen_at("after-plan", "rewrite", "archive", "--vrl", COUNT) as overtaken:
        killed_at("after-replace:2", "rewrite", "archive", "--vrl", COUNT)
    assert overtaken.returncode == 0
    [past] = rewrite("--history")
    assert (past["state"], past["rows_changed"]) == ("complete", HOURS)
    assert "nothing is left to do" in rewrite("--vrl", COUNT)["warnings"][0]
    assert set(times().values()) == {1}


def a_function_does_not_begin_once_another_process_has_applied_it():
    ship(HOURLY, hourly(0))
    with frozen_at("before-rewrite", "rewrite", "archive", "--vrl", COUNT) as late:
        rewrite("--vrl", COUNT)
    assert late.returncode == 0 and set(times().values()) == {1}
    assert [it["state"] for it in rewrite("--history")] == ["complete"]
