"""Shipping records to `out`, and reading them back with readers that are not ours."""

import gzip
import json
import os
import signal
import subprocess
from contextlib import contextmanager
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.orc
import pyarrow.parquet
from harness import BINARY, cli

DAY = 1772323200  # 2026-03-01
HOURLY = 'partition = "day=%F/hour=%H/part"\npartition_time = "event"\n'
BY_REGION = 'partition = "day=%F/r={region}/part"\npartition_time = "event"\n'
USERS = ["ann@example.com", "bob@example.com", "Ann@example.com", "订单", ""]


def event(n, **more):
    record = {"__time__": DAY + n, "n": n, "user": USERS[n % 5], "region": ["eu/w", "us"][n % 2]}
    return record | more


def define(settings, bucket="out", more=""):
    job = f'[[ship]]\nname = "archive"\nlogstore = "logs"\nbucket = "{bucket}"\nsize = "1KiB"\n'
    Path("job.toml").write_text(more + job + settings)


def write(records, *flags, logstore="logs"):
    lines = [it if isinstance(it, str) else json.dumps(it) for it in records]
    cli("write", logstore, "--format", "jsonl", *flags, stdin="\n".join(lines) + "\n")


def drain():
    cli("run", "job.toml", "--drain", "-w1")


def ship(settings, *pieces, **options):
    define(settings, **options)
    for piece in pieces:
        write(piece)
    drain()


def in_pieces(records, count):
    records = list(records)
    return [records[start::count] for start in range(count)]


def report(*words, code=0):
    done = subprocess.run([BINARY, *words, "--json"], capture_output=True, text=True)
    assert done.returncode == code, (words, done.returncode, done.stdout, done.stderr)
    return json.loads(done.stdout)


def rewrite(*flags, code=0):
    return report("rewrite", "archive", *flags, code=code)


def start(*words, fault=""):
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([BINARY, *words], env=os.environ | {"LOGFERRY_FAULT": fault}, **quiet)


def killed_at(step, *words):
    process = start(*words, fault=f"kill:{step}")
    said = process.communicate()[1]
    assert process.returncode == -signal.SIGKILL, (step, process.returncode, said)


@contextmanager
def frozen_at(step, *words):
    """The command stands still at `step` for the length of the block, and then runs to its end."""
    process = start(*words, fault=f"stop:{step}:1")
    try:
        assert os.WIFSTOPPED(os.waitpid(process.pid, os.WUNTRACED)[1])
        yield process
    finally:
        process.send_signal(signal.SIGCONT)
        process.communicate()


def files(folder="out"):
    """What a query engine would read."""
    found = (it for it in Path(folder).rglob("*") if it.is_file())
    return sorted(it for it in found if not any(part[0] in "._" for part in it.parts))


def state(folder="out"):
    return {path: (path.stat().st_mtime_ns, path.read_bytes()) for path in files(folder)}


def unsnap(block):
    length = shift = 0
    for byte in block:
        length, shift = length | (byte & 127) << shift, shift + 7
        if byte < 128:
            return pa.decompress(block, length, "snappy", asbytes=True)
    raise AssertionError("it is empty")


def text_of(path, codec="none"):
    data, pieces = path.read_bytes(), []
    while data and codec == "snappy":
        end = 8 + int.from_bytes(data[4:8], "big")
        pieces, data = [*pieces, unsnap(data[8:end])], data[end:]
    while data and codec == "snappy-framed":
        end = 4 + int.from_bytes(data[1:4], "little")
        piece = {0: unsnap, 1: bytes}.get(data[0], lambda _: b"")(data[8:end])
        pieces, data = [*pieces, piece], data[end:]
    if codec == "zstd":
        return pa.input_stream(path, compression="zstd").read()
    whole = {"none": bytes, "gzip": gzip.decompress, "snappy-raw": unsnap}
    return whole[codec](data) if codec in whole else b"".join(pieces)


def json_rows(folder="out"):
    rows = (json.loads(line) for it in files(folder) for line in it.read_bytes().splitlines())
    return sorted(rows, key=lambda row: row["n"])


def numbers(folder="out"):
    return [row["n"] for row in json_rows(folder)]


def arrow_rows(folder="out"):
    """Each row of Parquet or ORC by its `n`, spelt out so that -0.0 is not 0.0."""
    read = {".parquet": lambda it: pa.parquet.ParquetFile(it).read(), ".orc": pa.orc.read_table}
    rows = (row for it in files(folder) for row in read[it.suffix](it).to_pylist())
    return sorted((row["n"], repr(row)) for row in rows)


def duck(query):
    """The result of a query on the view that `ddl` prints."""
    database = duckdb.connect(config={"autoinstall_known_extensions": False})
    database.execute("set TimeZone = 'UTC';" + cli("ddl", "archive", "--for", "duckdb"))
    return database.execute(query).fetchall()
