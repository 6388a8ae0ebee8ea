"""Rows that are not changed keep every value, in each format."""

import contextlib
import os
import shutil
from pathlib import Path

from harness import cli
from shipped import (
    DAY,
    arrow_rows,
    define,
    drain,
    duck,
    files,
    json_rows,
    report,
    rewrite,
    ship,
    text_of,
    write,
)

ONE_DAY = 'partition = "day=%F/part"\npartition_time = "event"\n'
COLUMNS = """columns = [
  { name = "n", type = "int32" }, { name = "__time__", type = "timestamp" }, "__topic__", "text",
  { name = "real", type = "double" }, { name = "small", type = "float" }, "http.host",
  { name = "large", type = "int64" }, { name = "flag", type = "boolean" }, "_rest", %s
]
rest = "_rest"
"""
AWKWARD = [
    '"text":"a,\\"b\\"\\r\\nc","real":-0.0,"small":0.1,"large":9223372036854775807,"flag":true',
    '"text":"","real":1.10,"large":"007","flag":null,"later":12,"http":{"host":"h", "x":1.50}',
    '"text":"=1+1","real":0.12345678901234567890,"small":"n/a","later":"x","e":1e400',
    '"text":{"b": [1.0, 2], "a":"\\u00e9"},"large":1.2e1,"flag":"TRUE","__source__":"s"',
    '"text":"NULL","z":12345678901234567890123,"a":"订单","later":null',
]
ROWS = 30
KEPT = [n for n in range(ROWS) if n % 10 != 3]
ERASED = "n = 3 or n = 13 or n = 23"
# It reads every row, and changes one.
ONE_CHANGE = 'if .n == 7 { .text = "changed" }'


@contextlib.contextmanager
def folder(name):
    Path(name).mkdir()
    with contextlib.chdir(name):
        yield


def awkward(numbers):
    return [f'{{"n":{n},"__time__":"{DAY + n}.000123",{AWKWARD[n % 5]}}}' for n in numbers]


def ship_awkward(settings):
    ship(ONE_DAY + settings, *(awkward(range(first, first + 10)) for first in (0, 10, 20)))
    assert len(files()) == 3


def steps(read):
    """Compacts, erases and changes a row. `read` gives each row's number and all its values."""
    before = read()
    assert [n for n, _ in before] == list(range(ROWS))
    assert report("compact", "archive")["objects_after"] == len(files()) == 1
    assert read() == before
    assert rewrite("--where", ERASED, "--delete")["rows_deleted"] == 3
    assert read() == [before[n] for n in KEPT]
    assert rewrite("--vrl", ONE_CHANGE)["rows_changed"] == 1
    after = read()
    assert [row for row in after if row[0] != 7] == [before[n] for n in KEPT if n != 7]
    assert "changed" in str(dict(after)[7])
    cli("verify", "archive")


def by_duckdb():
    return duck("select n, archive::text from archive order by n")


def json_and_csv_keep_their_bytes_under_every_codec():
    dialect = 'csv = { header = true, delimiter = ";", null = "NULL", spreadsheet = true }\n'
    as_csv, with_columns = 'format = "csv"\n' + COLUMNS % "", COLUMNS % ""
    cases = [
        ("none", "json = { tags = true, nanos = true }\n"),
        ("gzip", with_columns),
        ("zstd", as_csv + dialect),
        ("snappy", as_csv),
        ("snappy-raw", "json = { metadata = false }\n"),
        ("snappy-framed", as_csv + 'csv = { quote = "\'" }\n'),
    ]
    for codec, settings in cases:

        def lines(codec=codec):
            # No line end in a value lacks its carriage return.
            texts = [text_of(path, codec).replace(b"\r\n", b"\r\t") for path in files()]
            rows = [it for text in texts for it in text.split(b"\n") if it and it[:2] != b"n;"]
            starts = (it.partition(b'"n":')[2] or it for it in rows)
            found = (int(it.replace(b";", b",").partition(b",")[0]) for it in starts)
            return sorted(zip(found, rows, strict=True))

        def by_both(lines=lines):
            return [(n, (line, row)) for (n, line), row in zip(lines(), by_duckdb(), strict=True)]

        with folder(codec):
            ship_awkward(f'compression = "{codec}"\n{settings}')
            steps(by_both if codec in ("gzip", "zstd") else lines)
            if dialect in settings:
                assert text_of(files()[0], codec).count(b"n;__time__") == 1


def parquet_and_orc_keep_their_values():
    def by_both():
        return [
            (n, (one, other)) for (n, one), other in zip(arrow_rows(), by_duckdb(), strict=True)
        ]

    cases = [
        ('format = "parquet"\ncompression = "zstd"', by_both),
        ('format = "parquet"\ncompression = "gzip"\nparquet = { delta = true }', by_both),
        ('format = "orc"\ncompression = "snappy"', arrow_rows),
        ('format = "orc"\norc = { timestamp = "plain" }', arrow_rows),
    ]
    for number, (settings, read) in enumerate(cases):
        with folder(str(number)):
            ship_awkward(f"{settings}\n{COLUMNS % ''}")
            steps(read)


def new_columns_are_filled_from_the_rest_in_each_format():
    added = COLUMNS % '{ name = "later", type = "int32" }, { name = "http.x", type = "double" }'
    for name in ("json", "csv", "parquet", "orc"):
        settings = f'format = "{name}"\n'

        def read(place, name=name):
            if name in ("parquet", "orc"):
                return arrow_rows(place)
            return sorted(path.read_bytes() for path in files(place))

        with folder(name):
            ship_awkward(settings + COLUMNS % "")
            define(ONE_DAY + settings + added)
            # A job that has had these columns from the start shows what is right.
            job = Path("job.toml").read_text()
            Path("job.toml").write_text(job + job.replace("archive", "new").replace("out", "new"))
            drain()
            assert read("out") != read("new")
            done = rewrite()
            assert (done["objects_rewritten"], done["misfits"]) == (3, {"later": 6})
            assert read("out") == read("new")
            assert rewrite()["objects_read"] == 0
            cli("verify", "archive")


def objects_too_large_to_read_ahead_are_merged():
    """Some are large in the bucket, and others only as rows."""
    define(ONE_DAY + 'format = "parquet"\ncompression = "zstd"\ncolumns = ["n", "text"]\n')
    Path("job.toml").write_text(Path("job.toml").read_text().replace("1KiB", "64MiB"))
    for piece in range(4):
        texts = (os.urandom(500).hex() if piece == 2 else "x" * 3000 for _ in range(700))
        write({"__time__": DAY, "n": f"{piece}-{n}", "text": it} for n, it in enumerate(texts))
        drain()
    before = arrow_rows()
    report("compact", "archive", "--memory", "16MiB")
    assert len(files()) == 1 and arrow_rows() == before
    rewrite("--where", "n:2-*", "--delete", "--memory", "16MiB")
    assert arrow_rows() == [row for row in before if row[0][0] != "2"]


def an_adopted_edit_with_other_line_ends_is_rewritten():
    settings = 'format = "csv"\ncolumns = ["n", "text"]\ncsv = { header = true }\n'
    ship(ONE_DAY + settings, [{"n": n, "text": "x"} for n in range(3)])
    [path] = files()
    path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n").rstrip())
    cli("verify", "archive", "--adopt")
    rewrite("--where", 'n = 1 and text = "x"', "--delete")
    assert [it.read_bytes() for it in files()] == [b"n,text\n0,x\n2,x\n"]


def the_objects_of_0_1_0_are_compacted_and_rewritten():
    shutil.copytree(Path(__file__).parents[1] / "old_homes/0.1.0", ".", dirs_exist_ok=True)
    os.environ["LOGFERRY_HOME"] = "home"
    old = files()
    cli("run", "ingest.toml", "etl.toml", "ship.toml", "--drain")
    before = json_rows()
    assert len(before) == 100 and set(old) <= set(files())
    rewrite("--where", 'key = "k1"', "--delete")
    cli("compact", "archive")
    assert json_rows() == [row for row in before if row["key"] != "k1"]
    assert not set(old) & set(files())
    cli("verify", "archive")
