"""Which rows and partitions a rewrite chooses."""

import json

from harness import cli
from same_rows import folder
from shipped import (
    BY_REGION,
    DAY,
    define,
    drain,
    duck,
    event,
    files,
    in_pieces,
    numbers,
    report,
    rewrite,
    ship,
    state,
    write,
)

TYPED = """columns = [
  { name = "n", type = "int32" }, "user", "tags", { name = "http.status", type = "int32" },
  { name = "id", type = "int64" }, { name = "took", type = "double" }, "__time__",
  { name = "at", type = "timestamp" },
]
"""


def record(n):
    more = {
        "tags": [f"t{n % 4}", "x"],
        "http": {"status": [200, "500", "n/a"][n % 3], "peer": {"ip": f"10.0.0.{n % 7}"}},
        "id": ["007", 7, 8][n % 3],
        "took": n / 2,
        "at": "2026-03-01T18:00:00+08:00",
        "note": f"connection reset by peer{n % 6}",
    }
    return event(n, **more)


def a_query_deletes_what_it_finds_in_a_search():
    in_columns = [
        'user = "ann@example.com" and region = "eu/w"',
        'tags = "t1" and took >= 20',
        "http.status >= 500 and not region:us and n < 30",
        f"__time__ in [{DAY + 31} {DAY + 34})",
        "user:订单 and id = 8",
    ]
    in_rest = [
        'http.peer.ip = "10.0.0.3"',
        'http.status = "n/a" and n > 50',
        'id = "007" and n > 40',
        'note:#"by peer4"',
        "peer5",
        '__topic__ = "second" and __tag__:pod = "p" and n < 20',
    ]
    rest = TYPED + 'rest = "_rest"\n'
    cases = {
        "whole": ("json = { tags = true }\n", in_columns + in_rest),
        "json": (rest, in_rest + in_columns),
        "csv": ('format = "csv"\n' + rest, in_rest + in_columns),
        "parquet": ('format = "parquet"\n' + rest, in_columns + in_rest),
        "no-rest": ('format = "parquet"\n' + TYPED, in_columns),
    }
    for name, (settings, queries) in cases.items():
        with folder(name):
            define(BY_REGION + settings)
            first, second = in_pieces(map(record, range(60)), 2)
            write(first[:20] + second[:5])
            write(first[20:] + second[5:], "--topic", "second", "--tag", "pod=p")
            drain()
            left = set(range(60))
            for query in queries:
                lines = cli("search", "logs", query, "--limit", "0").splitlines()
                found = {json.loads(line)["n"] for line in lines}
                assert found, query
                done = rewrite("--where", query, "--delete")
                assert done["rows_deleted"] == len(found & left), (name, query)
                assert done["logstores"][0]["matches"] == len(found)
                left -= found
            assert [n for (n,) in duck("select n from archive order by n")] == sorted(left)


def a_query_that_objects_cannot_answer_is_refused():
    ship(BY_REGION + 'format = "parquet"\n' + TYPED, map(record, range(20)))
    before = state()
    refused = {
        'note:reset or user = "x"': "`note` was not shipped",
        "not usr:*": "one of their columns: n, user",
        "__tag__:pod:p": "`__tag__:pod` was not shipped",
        'http.peer.ip = "10.0.0.3"': "was not shipped",
        'id = "007"': "stored as int64",
        "took:2": "compare it as a number",
        'at = "2026-03-01T18:00:00+08:00"': "stored as timestamp",
    }
    for query, reason in refused.items():
        assert reason in cli("rewrite", "archive", "--where", query, "--delete", code=2), query
    assert state() == before and rewrite("--history") == []

    # Later objects hold the field, which does not make up for the earlier ones.
    ship(BY_REGION + 'format = "parquet"\nrest = "_rest"\n' + TYPED, [record(90_000)])
    assert "was not shipped" in cli("rewrite", "archive", "--where=note:*", "--delete", code=2)
    later = ["rewrite", "archive", "--from", "2026-03-02", "--delete", "--where"]
    assert "by itself" in cli(*later, "_rest.note:reset", code=2)
    assert "no row has a field `Note`" in report(*later, "Note:reset")["warnings"][0]
    assert report(*later, "note:reset")["objects_removed"] == 1
    assert state() == before


def a_range_chooses_partitions_by_their_local_names():
    hours = (event(n) | {"__time__": DAY + 3600 * n} for n in range(48))
    ship(BY_REGION + 'time_zone = "Asia/Shanghai"\n', *in_pieces(hours, 3))
    days = {path: path.parts[1] for path in files()}
    report("compact", "archive", "--from", "2026-03-03")
    assert {day for path, day in days.items() if not path.exists()} == {"day=2026-03-03"}
    done = rewrite("--from", "2026-03-02", "--to", "2026-03-03", "--delete")
    assert numbers() == [*range(16), *range(40, 48)] and done["warnings"] == []
    late = rewrite("--from", "2026-03-03T01:00:00", "--delete")
    assert late["rows_deleted"] == 0 and "which is left out" in late["warnings"][0]
    cli("verify", "archive")


def a_wrong_command_line_changes_nothing():
    ship('partition = "r={region}/part"\n', *in_pieces(map(event, range(9)), 3))
    before = state()
    wrong = {
        ("--delete",): "needs --where",
        ("--delete", "--where", " "): "is empty",
        ("--delete", "--where", "user = ("): "",
        ("--delete", "--vrl", "."): "cannot be used with",
        ("--vrl", ".a = "): "",
        ("--function", "job.toml"): "holds only `function` and `parameter`",
        ("--function", "absent.toml"): "absent.toml",
        ("--delete", "--to", "yesterday"): "is not a time",
        ("--delete", "--from", "2026-03-02", "--to", "2026-03-01"): "must be after",
        ("--delete", "--from", "2026-03-01"): "does not name one span of time",
    }
    for flags, reason in wrong.items():
        assert reason in cli("rewrite", "archive", *flags, code=2), flags
    assert "without --delete" in rewrite("--where", "n = 1")["warnings"][0]
    assert "job list" in cli("rewrite", "absent", code=1)
    assert "cannot move" in cli("rewrite", "archive", "--vrl", '.region = "x"', code=1)
    assert "span of time" in report("compact", "archive", "--to=2027-01-01", code=1)["faults"][0]
    assert state() == before
