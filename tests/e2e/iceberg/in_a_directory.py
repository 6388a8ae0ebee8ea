"""Iceberg tables without a catalog."""

import json
import os
import random
import shutil
import signal
import subprocess
import threading
import time
from datetime import UTC, datetime
from itertools import pairwise
from pathlib import Path

import pyarrow.parquet
from harness import BINARY, cli, wait_until
from iceberg_tables import (
    clickhouse,
    columns,
    define,
    drain,
    duckdb,
    load,
    referenced,
    ship,
    start,
    statements,
    stored,
    values_in,
    verify,
    write,
)

HINT = Path("out/logs/metadata/version-hint.text")
STEPS = [
    "after-upload",
    "before-table-journal",
    "before-table-commit",
    "after-table-version",
    "before-table-hint",
    "before-table-delete",
]


def write_records(records, *flags):
    cli("write", "logs", *flags, stdin="".join(json.dumps(it) + "\n" for it in records))


def versions():
    return sorted(int(it.name[1:].split(".")[0]) for it in HINT.parent.glob("v*.metadata.json"))


def three_readers_get_the_same_rows_as_columns_are_added():
    types = {"n": "int64", "ok": "boolean", "small": "int32", "ratio": "double", "half": "float"}
    types |= {"__time__": "timestamp"}
    settings = {"partition": '"site={site}/part"', "rest": '"_rest"', "compression": '"zstd"'}
    define(columns=columns(**types), **settings)
    drain()
    assert values_in(load()) == []
    common = {"ok": True, "small": -3, "ratio": 0.25, "half": 1.5, "t": 1700000000}
    write_records(
        [common | {"n": 1, "site": "eu/west 杭州", "late": "x"}, {"n": 2, "t": 5}], "--time-field=t"
    )
    drain()
    # The new column comes first, so every other one moves in the files.
    define(columns=columns(late="string", **types), **settings)
    write_records([common | {"n": 3, "site": "us", "late": "y"}], "--time-field=t")
    drain()

    expected = [
        [1, True, -3, 0.25, 1.5, "eu/west 杭州", None, 1700000000],
        [2, None, None, None, None, None, None, 5],
        [3, True, -3, 0.25, 1.5, "us", "y", 1700000000],
    ]
    names = ["n", "ok", "small", "ratio", "half", "site", "late"]
    rows = load().scan().to_arrow().sort_by("n").to_pylist()
    assert [[*map(it.get, names), it["__time__"].timestamp()] for it in rows] == expected
    assert json.loads(rows[0]["_rest"])["late"] == "x"
    query = f"SELECT {', '.join(names)}, {{}}(__time__) FROM archive ORDER BY n"
    assert duckdb(*statements("duckdb"), query.format("epoch")) == expected
    assert clickhouse(*statements("clickhouse"), query.format("toUnixTimestamp")) == expected

    # Without field ids, some readers show every column as null and others refuse the manifests.
    ids = {field.name: field.field_id for field in load().schema().fields}
    assert ids["late"] == len(ids)
    for file in Path("out").rglob("*.parquet"):
        for field in pyarrow.parquet.read_schema(file):
            assert int(field.metadata[b"PARQUET:field_id"]) == ids[field.name]
    manifest = next(HINT.parent.glob("*-m0.avro")).read_bytes()
    assert b'"logicalType":"map"' in manifest and b'"field-id":125' in manifest
    assert HINT.read_text() == str(versions()[-1])
    verify()


def bounds_skip_files_and_never_a_match():
    types = {"__time__": "timestamp", "n": "int64", "x": "double", "text": "string"}
    layout = {"partition": '"%Y%m%d/{site}/part"', "partition_time": '"event"'}
    define(1, columns=columns(**types), **layout)
    choose = random.Random(1)
    texts = ["", "a", "z" * 200, "é" * 70, "\U0010ffff" * 20, None]
    records = [
        {
            "n": n - 30,
            "t": 1700006400 + n % 3 * 86400,
            "site": "ab"[n % 2],
            "x": choose.uniform(-9, 9),
        }
        | {"text": choose.choice(texts) if n % 2 else None}
        for n in range(60)
    ]
    write_records(records, "--time-field=t")
    drain()
    table = load()

    def files(condition):
        return len(list(table.scan(row_filter=condition).plan_files()))

    assert files("n > -99") == 6
    assert files("site = 'a'") == 3
    assert files("text is not null") == 3
    assert files("""site = 'b' and "__time__" >= '2023-11-17T00:00:00+00:00'""") == 1
    for record in records[::7]:
        assert record["n"] in values_in(
            table, row_filter=f"n = {record['n']} and x = {record['x']}"
        )
    for text in texts[1:-1]:
        wanted = [it["n"] for it in records if it["text"] == text]
        assert wanted and values_in(table, row_filter=f"text = '{text}'") == wanted

    # The bounds of a file with many row groups cover them all.
    many = [
        {"n": n * 7919 % 30011, "site": "c", "text": f"{choose.getrandbits(1600):x}"}
        for n in range(30011)
    ]
    write_records(many)
    define(1, columns=columns(**types), **layout, interval='"1h"')
    cli("run", "jobs.toml", "--drain", "--memory=32MiB", "-w2")
    [task] = load().scan(row_filter="site = 'c'").plan_files()
    assert len(task.file.split_offsets) > 1
    bounds = [
        int.from_bytes(it[2], "little") for it in (task.file.lower_bounds, task.file.upper_bounds)
    ]
    assert bounds == [0, 30010]


def a_kill_or_a_stall_at_any_step_commits_each_row_once():
    define(keep_snapshots='"0s"')
    ship([0])
    count = 1
    for step in STEPS:
        write([count])
        assert start(f"kill:{step}:1", "--drain").wait() == -signal.SIGKILL, step
        assert values_in(load()) in (list(range(count)), list(range(count + 1)))
        drain()

        # A frozen process wakes after another has made more commits, and cleaned up after them.
        write([count + 1])
        frozen = start(f"stop:{step}:1", "--drain")
        assert os.WIFSTOPPED(os.waitpid(frozen.pid, os.WUNTRACED)[1]), step
        ship([count + 2])
        ship([count + 3])
        frozen.send_signal(signal.SIGCONT)
        assert frozen.wait() == 0, step
        count += 4
        assert values_in(load()) == list(range(count)), step
        assert HINT.read_text() == str(versions()[-1])
    verify()

    # A rewrite sweeps the table while the manifests of a frozen process wait to be journaled.
    write([count])
    frozen = start("stop:before-table-journal:1", "--drain")
    assert os.WIFSTOPPED(os.waitpid(frozen.pid, os.WUNTRACED)[1])
    waiting = {it for it in stored() - referenced(load()) if it.endswith(".avro")}
    cli("rewrite", "archive", "--where", "n = -1", "--delete")
    frozen.send_signal(signal.SIGCONT)
    assert frozen.wait() == 0 and waiting
    assert values_in(load()) == list(range(count + 1))
    wait_until(lambda: drain() and stored() == referenced(load()))


def the_table_maintains_itself():
    define(1, keep_snapshots='"0s"')
    ship([0])
    [first] = Path("out/logs").glob("*.parquet")
    lost_attempt = first.with_name(first.name.split("-")[0] + "-0123456789abcdef.parquet")
    others = [first.with_name("theirs.parquet"), HINT.with_name("theirs-m0.avro")]
    for copy in [lost_attempt, *others]:
        shutil.copy(first, copy)
    verify()
    for n in range(1, 36):
        ship([n])
    table = load()
    assert values_in(table) == list(range(36))
    assert len(table.snapshots()) == 1
    assert len(table.current_snapshot().manifests(table.io)) <= 8
    assert len(versions()) <= 32
    wait_until(lambda: drain() and stored() == referenced(load()) | {it.name for it in others})


def snapshots_keep_to_the_interval_and_say_what_is_complete():
    define(4, interval='"2s"', size='"1KiB"')
    running, written = start(), []
    while len(written) < 20 or len(load().snapshots()) < 3:
        write(range(len(written) * 100, len(written) * 100 + 100))
        written.append(datetime.now(UTC))
        time.sleep(0.1)
        wait_until(HINT.exists)
    wait_until(lambda: len(values_in(load())) == len(written) * 100)
    running.kill()
    table = load()
    times = [it.timestamp_ms for it in table.snapshots()]
    assert all(later - earlier >= 2000 for earlier, later in pairwise(times)), times
    for snapshot in table.snapshots():
        complete_to = datetime.fromisoformat(snapshot.summary["logferry.complete-to"])
        owed = range(100 * sum(at < complete_to for at in written))
        assert set(owed) <= set(values_in(table, snapshot_id=snapshot.snapshot_id))
    # Idle shards do not hold the time back.
    write([-1])
    after = datetime.now(UTC)
    drain()
    assert datetime.fromisoformat(load().properties["logferry.complete-to"]) > after


def a_polling_reader_sees_each_kept_row_once():
    define(compact="true", keep_snapshots='"1h"')
    ship([0])
    seen, problems, is_done, erased = set(), [], threading.Event(), set()

    def poll():
        while not is_done.wait(0.05):
            try:
                values = values_in(load())
                assert len(values) == len(set(values)), values
                assert seen - erased <= set(values), (seen, values)
                seen.update(values)
            except Exception as problem:
                problems.append(problem)

    reader = threading.Thread(target=poll, daemon=True)
    reader.start()
    for round_, step in enumerate([*STEPS[:-1], "before-delete"]):
        running = start(f"kill:{step}:1")
        for n in range(1 + round_ * 4, 5 + round_ * 4):
            write([n])
        if step != "before-delete":
            assert running.wait() == -signal.SIGKILL, step
        drain()
        erased.add(2 + round_ * 4)
        cli("rewrite", "archive", "--where", f"n = {2 + round_ * 4}", "--delete")
        cli("compact", "archive")
        running.kill()
        running.wait()
    # A job that compacts may commit each merge together with new rows, which is no `replace`.
    define(keep_snapshots='"1h"')
    ship([25])
    cli("compact", "archive")
    kept = [n for n in range(26) if n not in erased]
    wait_until(lambda: problems or seen >= set(kept))
    is_done.set()
    reader.join()
    assert not problems, problems
    table = load()
    assert values_in(table) == kept
    assert len(list(table.scan().plan_files())) == 1
    assert "replace" in {it.summary.operation.value for it in table.snapshots()}
    verify()


def an_erase_leaves_nothing_once_its_snapshots_expire():
    settings = {"columns": columns(n="int64", user="string")}
    define(1, **settings)
    write_records([{"n": 1, "user": "alice"}, {"n": 2, "user": "zacharias"}])
    drain()
    # The table shows nothing of a rewrite that has not ended.
    erase = [BINARY, "rewrite", "archive", "--where", 'user = "zacharias"', "--delete"]
    killed = subprocess.run(erase, env=os.environ | {"LOGFERRY_FAULT": "kill:before-delete:1"})
    assert killed.returncode == -signal.SIGKILL
    drain()
    assert values_in(load()) == [1, 2]
    done = subprocess.run(erase, capture_output=True, text=True, check=True)
    table = load()
    before, after = table.snapshots()
    goes = datetime.fromtimestamp(after.timestamp_ms // 1000 + 3600, UTC)
    assert f"hold the rows as they were until {goes:%Y-%m-%dT%H:%M:%S}" in done.stdout + done.stderr
    assert values_in(table) == [1]
    assert values_in(table, snapshot_id=before.snapshot_id) == [1, 2]
    verify()

    define(1, **settings, keep_snapshots='"0s"')
    drain()
    table = load()
    assert stored() == referenced(table)
    assert not any(b"zacharias" in it.read_bytes() for it in Path("out").rglob("*") if it.is_file())
    for manifest in table.current_snapshot().manifests(table.io):
        assert "zacharias" not in str(
            manifest.fetch_manifest_entry(table.io, discard_deleted=False)
        )
    verify()


def verify_finds_and_repairs_wrong_metadata():
    define()
    ship([0])

    def current(pattern):
        return max(HINT.parent.glob(pattern), key=lambda it: it.stat().st_mtime_ns)

    def cut_short(file):
        file.write_bytes(file.read_bytes()[:-20])

    damages = [
        lambda: HINT.write_text("1\n"),
        lambda: current("*-m0.avro").unlink(),
        lambda: cut_short(current("snap-*.avro")),
        lambda: cut_short(current("v*.metadata.json")),
        lambda: current("v*.metadata.json").unlink(),
        lambda: shutil.rmtree(HINT.parent),
    ]
    for count, damage in enumerate(damages, 1):
        ship([count])
        damage()
        assert {it["kind"] for it in verify(code=1)["faults"]} == {"table"}, count
        assert all(it["repaired"] for it in verify("--repair")["faults"])
        assert values_in(load()) == list(range(count + 1))
        verify()

    # A file that was edited by hand has no field ids, and never enters the table.
    file = next(Path("out/logs").glob("*.parquet"))
    kept = file.read_bytes()
    pyarrow.parquet.write_table(pyarrow.table({"n": [7]}), file)
    assert "field id" in cli("verify", "archive", "--adopt", code=1)
    file.write_bytes(kept)
    verify("--adopt")

    Path("moved").mkdir()
    for name in [".logferry", "out", "jobs.toml"]:
        Path(name).rename(f"moved/{name}")
    os.chdir("moved")
    ship([7])
    assert values_in(load()) == list(range(8))
    verify()


def a_restored_home_holds_until_it_adopts():
    define(1)
    ship([0])
    write([1])
    cli("backup", "copy")
    drain()
    ship([2])
    cli("compact", "archive")
    ship([3])
    last = max(Path("out/logs").glob("*.parquet"), key=lambda it: it.stat().st_mtime_ns)
    shutil.copy(last, last.with_name(last.name.split("-")[0] + "-0000000000000000.parquet"))
    newest = versions()[-1]
    shutil.rmtree(".logferry")
    Path("copy").rename(".logferry")

    # These records get cursors that the table already has from the lost home.
    write([4, 5])
    assert "--adopt" in drain(code=1)
    verify("--repair", code=1)
    assert versions()[-1] == newest and values_in(load()) == [0, 1, 2, 3]
    assert "table" in {it["kind"] for it in verify("--adopt")["changes"]}
    ship([6])
    assert values_in(load()) == list(range(7))
    verify()


def a_new_job_never_takes_over_a_table():
    define()
    write([0, 1])
    assert start("kill:after-table-version:1", "--drain").wait() == -signal.SIGKILL
    cli("job", "delete", "archive")
    assert "was not made by this job" in drain(code=1)
    HINT.write_text(str(versions()[-1]))
    assert values_in(load()) == [0, 1] and len(load().snapshots()) == 1


def settings_and_edits_that_would_break_the_table_are_refused():
    def refusal(**settings):
        define(**settings)
        return cli("check", "jobs.toml", "--offline", code=2)

    catalog = '{{ url = "http://127.0.0.1:1", table = "{}"{} }}'.format
    assert 'set format = "parquet"' in refusal(format='"orc"')
    assert "markers" in refusal(markers="true")
    assert 'needs table = "iceberg"' in refusal(table=None, catalog=catalog("a.b", ""))
    assert "a namespace and a name" in refusal(catalog=catalog("b", ""))
    said = refusal(catalog=catalog("a.b", ', token = "hunter2"'))
    assert "never stored" in said and "hunter2" not in said

    define(table=None, prefix='"plain"')
    ship([0])
    assert "no field ids" in refusal(prefix='"plain"')
    define()
    ship([1])
    assert values_in(load()) == [1]
    assert "keep its type" in refusal(columns=columns(__time__="timestamp", n="string"))
    assert "keep it in the list" in refusal(columns=columns(n="int64"))
    assert "cannot move" in refusal(prefix='"other"')
    assert "no longer get its rows" in refusal(table=None)
    assert "made with no catalog" in refusal(catalog=catalog("a.b", ""))
    verify()
