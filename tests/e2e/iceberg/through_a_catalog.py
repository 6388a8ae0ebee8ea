"""Iceberg tables in a REST catalog, with pyiceberg as the other engine."""

import json
import os
import subprocess
import uuid
from datetime import UTC, datetime, timedelta
from pathlib import Path
from urllib.parse import urlsplit

import pyarrow
from harness import BUCKET, ROOT, Server, cli, new_key, wait_until
from iceberg_tables import (
    columns,
    define,
    drain,
    duckdb,
    load,
    ship,
    start,
    statements,
    stored,
    values_in,
    verify,
    write,
)
from pyiceberg.catalog.rest import RestCatalog
from rest_catalog import TOKEN, Catalog
from tenants import console as sign_in


def rows(table, values):
    return pyarrow.Table.from_pylist([{"n": n} for n in values], table.schema().as_arrow())


def append(catalog, values):
    table = catalog.table()
    table.append(rows(table, values))


def compact_and_expire(catalog):
    """What another engine's maintenance does. No snapshot of the job's is left."""
    table = catalog.table()
    replaced = [it.file.file_path for it in table.scan().plan_files()]
    table.overwrite(table.scan().to_arrow())
    table.maintenance.expire_snapshots().older_than(datetime.now(UTC) + timedelta(1)).commit()
    for path in replaced:
        table.io.delete(path)
    assert not any(it.summary["logferry.commit"] for it in catalog.table().snapshots())


def seaweedfs_serves_the_table():
    endpoint, name = os.environ["LOGFERRY_TEST_S3"], f"t{uuid.uuid4().hex}"
    port = urlsplit(endpoint).port
    subprocess.run(
        [
            f"{os.environ['LOGFERRY_TEST_PROGRAMS']}/bin/weed",
            "shell",
            f"-master=127.0.0.1:{port - 3}",
        ],
        input=b"s3tables.bucket -create -name warehouse -account admin\n",
        check=True,
    )
    url, keys = f"http://127.0.0.1:{port + 1}", ("testkey", "testsecret")
    os.environ.update(AWS_ACCESS_KEY_ID=keys[0], AWS_SECRET_ACCESS_KEY=keys[1])
    settings = {
        "bucket": '"s3://test"',
        "endpoint": f'"{endpoint}"',
        "prefix": f'"{name}"',
        "catalog": f'{{ url = "{url}", warehouse = "s3://warehouse/", table = "logs.{name}" }}',
    }
    define(**settings)
    assert f"has no table logs.{name} yet" in cli("check", "jobs.toml")
    ship([0, 1])
    ship([2, 3])
    define(**settings, columns=columns(added="string", __time__="timestamp", n="int64"))
    ship([4])
    define(
        **settings,
        columns=columns(added="string", __time__="timestamp", n="int64"),
        keep_snapshots='"0s"',
    )
    drain()
    cli("rewrite", "archive", "--where", "n = 1", "--delete")
    cli("compact", "archive")
    verify()

    s3 = {"s3.endpoint": endpoint, "s3.region": "us-east-1"}
    s3 |= {"s3.access-key-id": keys[0], "s3.secret-access-key": keys[1]}
    table = RestCatalog("weed", uri=url, warehouse="s3://warehouse/", **s3).load_table(
        f"logs.{name}"
    )
    assert values_in(table) == [0, 2, 3, 4]
    assert table.schema().find_field("added").field_id == 3
    assert [it.summary.operation.value for it in table.snapshots()] == ["replace"]
    # DuckDB's chain of credentials is another extension.
    given = f"KEY_ID '{keys[0]}', SECRET '{keys[1]}'"
    attach = [it.replace("PROVIDER credential_chain", given) for it in statements("duckdb")]
    assert duckdb(*attach, "SELECT n FROM archive ORDER BY n") == [[0], [2], [3], [4]]


def a_lost_reply_is_settled_whatever_a_rival_does_next():
    catalog, expected = Catalog(), [0]
    define(catalog=catalog.setting)
    ship([0])
    for n, rival in enumerate([lambda _: None, lambda it: append(it, [-2]), compact_and_expire], 1):
        catalog.fault = "lose reply"
        write([n])
        assert "catalog" in drain(code=1)
        assert n in values_in(catalog.table())
        rival(catalog)
        catalog.fault = None
        drain()
        expected += [n, -2] if n == 2 else [n]
        assert values_in(catalog.table()) == sorted(expected)

    catalog.before_commit = lambda: append(catalog, [-4])
    ship([4])
    assert catalog.conflicts == 1
    assert values_in(catalog.table()) == sorted([*expected, -4, 4])
    assert "files of another engine" in verify()["notes"][0]


def a_catalog_that_is_down_is_lag():
    catalog = Catalog()
    define(catalog=catalog.setting)
    os.environ["CATALOG_TOKEN"] = "a-wrong-token"
    said = cli("check", "jobs.toml", code=1)
    assert "check `catalog.token`" in said and "a-wrong-token" not in said
    del os.environ["CATALOG_TOKEN"]
    assert "CATALOG_TOKEN is not set" in cli("check", "jobs.toml", code=1)
    os.environ["CATALOG_TOKEN"] = TOKEN
    ship([0])
    assert "has the job's table web.access" in cli("check", "jobs.toml")

    catalog.fault = "down"
    write([1])
    assert "down for maintenance" in drain(code=1)
    cli("status", "--check", code=1)
    assert '"lag":{"records":1,' in "".join(cli("status", "archive", "--json").split())
    running = start()
    wait_until(lambda: "down for maintenance" in cli("status", "archive"))
    cli("status", "--check", code=1)
    write([2])
    wait_until(lambda: sum(it.endswith(".parquet") for it in stored()) > 1)
    assert values_in(catalog.table()) == [0]
    catalog.fault = None
    wait_until(lambda: values_in(catalog.table()) == [0, 1, 2])
    running.kill()
    files = [it for it in Path().rglob("*") if it.is_file()]
    assert not any(TOKEN.encode() in it.read_bytes() for it in files)


def a_rollback_or_a_drop_holds_the_job_until_a_repair():
    catalog = Catalog()
    define(catalog=catalog.setting)
    ship([0])
    expected = [0]
    for n, has_rival in [(1, False), (3, True)]:
        earlier = catalog.table().current_snapshot().snapshot_id
        ship([n])
        catalog.table().manage_snapshots().rollback_to_snapshot(earlier).commit()
        if has_rival:
            append(catalog, [-1])
            expected.insert(0, -1)
        write([n + 1])
        assert "was rolled back" in drain(code=1)
        assert values_in(catalog.table()) == expected
        verify(code=1)
        verify("--repair")
        expected += [n, n + 1]
        assert values_in(catalog.table()) == expected

    catalog.metadata = None
    write([5])
    assert "is gone" in drain(code=1)
    verify("--repair")
    ship([6])
    assert values_in(catalog.table()) == list(range(7))

    cli("job", "delete", "archive")
    assert "this job did not make" in cli("check", "jobs.toml", code=1)
    assert "was not made by this job" in drain(code=1)
    assert values_in(catalog.table()) == list(range(7))


def another_engines_files_are_never_doubled_deleted_or_passed_over():
    catalog = Catalog()
    define(1, catalog=catalog.setting, keep_snapshots='"0s"')
    ship([0, 1])
    table = catalog.table()
    table.manage_snapshots().create_tag(table.current_snapshot().snapshot_id, "audit").commit()
    ship([2])
    cli("compact", "archive")
    ship([3])
    table = catalog.table()
    assert values_in(table, snapshot_id=table.refs()["audit"].snapshot_id) == [0, 1]
    table.manage_snapshots().remove_tag("audit").commit()

    # The other engine writes the merged file again without one row, and the original stays.
    before = stored()
    catalog.table().delete("n = 1")
    theirs = stored() - before
    ship([4])
    cli("compact", "archive")
    ship([5])
    assert values_in(catalog.table()) == [0, 2, 3, 4, 5]
    said = cli("rewrite", "archive", "--where", "n = 2", "--delete", code=1)
    assert "files that another engine wrote" in said and "nothing was changed" in said
    assert theirs <= stored()
    verify()


def the_api_offers_a_table_but_no_catalog():
    catalog = Catalog()
    define(catalog=catalog.setting, prefix='"theirs"')
    server = Server(jobs=Path("jobs.toml").read_text() + BUCKET)

    def console(name, key=ROOT, /, **body):
        return sign_in(server, key)(name, **body).json()

    job = {"name": "mine", "logstore": "logs", "bucket": "lake", "prefix": "logs"}
    job |= {"format": "parquet", "table": "iceberg", "interval": "1s"}
    given = {"catalog": {"url": catalog.url, "table": "web.other", "token": "${CATALOG_TOKEN}"}}
    refused = console("submit-job", kind="ship", table=job | given, save=True)
    assert "only a job file can name a catalog" in json.dumps(refused)
    assert console("submit-job", kind="ship", table=job, save=True)["name"] == "mine"
    write([1])
    wait_until(lambda: Path("out/logs/metadata/version-hint.text").exists() and values_in(load()))

    assert catalog.url in json.dumps(console("job", name="archive", minutes=5))
    shown = json.dumps(console("job", new_key("--admin", "logs"), name="archive", minutes=5))
    assert "iceberg" in shown and catalog.url not in shown
    server.stop()
