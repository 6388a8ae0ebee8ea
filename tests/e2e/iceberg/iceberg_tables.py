"""What the checks of Iceberg tables share: a job to drive, and readers that are not ours."""

import json
import os
import subprocess
import sys
from pathlib import Path

from harness import BINARY, cli, lines
from pyiceberg.table import StaticTable

COLUMNS = '[{ name = "__time__", type = "timestamp" }, { name = "n", type = "int64" }]'
DUCKDB = Path(os.environ["LOGFERRY_TEST_PROGRAMS"]).parent / "duckdb-iceberg"
# The last release of DuckDB with an Iceberg extension on PyPI needs a process of its own.
DUCKDB_SCRIPT = """
import duckdb, json, pathlib, sys
db = duckdb.connect(config={"autoinstall_known_extensions": False, "extension_directory": "ext"})
db.execute("SET enable_progress_bar = false")
for name in ["avro", "httpfs", "iceberg"]:
    [file] = pathlib.Path(sys.argv[1]).glob(f"*/extensions/*/{name}.duckdb_extension")
    db.install_extension(str(file))
    db.load_extension(name)
print(json.dumps(db.execute(sys.argv[2]).fetchall()))
"""


def columns(**types):
    return "[" + ", ".join(f'{{ name = "{n}", type = "{it}" }}' for n, it in types.items()) + "]"


def define(shards=2, **settings):
    """Writes jobs.toml, with the job `archive`. Values are TOML, and None removes a setting."""
    usual = {
        "name": '"archive"',
        "logstore": '"logs"',
        "bucket": '"out"',
        "prefix": '"logs"',
        "partition": '"part"',
        "format": '"parquet"',
        "table": '"iceberg"',
        "columns": COLUMNS,
        "interval": '"1s"',
    }
    job = "".join(f"{key} = {it}\n" for key, it in (usual | settings).items() if it is not None)
    Path("jobs.toml").write_text(f'[[logstore]]\nname = "logs"\nshards = {shards}\n[[ship]]\n{job}')
    if not Path(".logferry").exists():
        cli("logstore", "create", "logs", "--shards", str(shards))


def write(values):
    cli("write", "logs", stdin=lines(values))


def drain(code=0):
    """The errors, if it must fail."""
    return cli("run", "jobs.toml", "--drain", "--give-up-after", "1s" if code else "60s", code=code)


def ship(values):
    write(values)
    drain()


def start(fault=None, *flags):
    variables = os.environ | ({"LOGFERRY_FAULT": fault} if fault else {})
    with open("server.log", "a") as log:
        command = [BINARY, "run", "jobs.toml", "-w2", *flags]
        return subprocess.Popen(command, env=variables, stdout=log, stderr=log)


def verify(*flags, code=0):
    done = subprocess.run([BINARY, "verify", "archive", "--json", *flags], capture_output=True)
    assert done.returncode == code, done
    return json.loads(done.stdout)


def load():
    """The table in the directory, found by its version hint."""
    return StaticTable.from_metadata(str(Path("out/logs").resolve()))


def values_in(table, **scan):
    return sorted(table.scan(selected_fields=("n",), **scan).to_arrow()["n"].to_pylist())


def referenced(table):
    """The names of all files that the snapshots of `table` need."""
    paths = set()
    for snapshot in table.snapshots():
        paths.add(snapshot.manifest_list)
        for manifest in snapshot.manifests(table.io):
            paths.add(manifest.manifest_path)
            paths.update(it.data_file.file_path for it in manifest.fetch_manifest_entry(table.io))
    return {path.rsplit("/")[-1] for path in paths}


def stored():
    """The names of the data files, manifests and manifest lists in the directory."""
    return {it.name for it in Path("out").rglob("*") if it.suffix in (".parquet", ".avro")}


def statements(engine):
    return json.loads(cli("ddl", "archive", "--for", engine, "--json"))["statements"]


def duckdb(*sql):
    command = [sys.executable, "-c", DUCKDB_SCRIPT, DUCKDB, ";\n".join(sql)]
    variables = os.environ | {"PYTHONPATH": str(DUCKDB)}
    return json.loads(subprocess.run(command, env=variables, stdout=subprocess.PIPE).stdout)


def clickhouse(*sql):
    from chdb.session import Session

    with Session() as session:
        session.query("SET output_format_json_quote_64bit_integers = 0")
        for statement in sql:
            result = session.query(statement, "JSONCompactEachRow")
        return [json.loads(line) for line in result.bytes().splitlines()]
