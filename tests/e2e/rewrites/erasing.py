"""An erase succeeds only if no shipped row is left, and says where else the records are."""

import os
import shutil
import uuid
from pathlib import Path

import boto3
from harness import cli
from shipped import (
    HOURLY,
    define,
    drain,
    event,
    files,
    frozen_at,
    in_pieces,
    killed_at,
    numbers,
    report,
    rewrite,
    ship,
    state,
    write,
)

ANN = b'"ann@example.com"'
ERASE = ("--where", f"user = {ANN.decode()}", "--delete")


def kept(count):
    return [n for n in range(count) if n % 5]


def anywhere_in(folder):
    return [path for path in Path(folder).rglob("*") if path.is_file() and ANN in path.read_bytes()]


def an_erase_survives_a_kill_at_each_step():
    steps = ["after-plan", "after-output", "after-replace", "after-record", "before-delete"]
    for number, step in enumerate([*steps, "after-delete"]):
        count = 20 * (number + 1)
        ship(HOURLY + "markers = true\n", *in_pieces(map(event, range(count - 20, count)), 2))
        killed_at(f"{step}:1", "rewrite", "archive", *ERASE)
        assert set(kept(count)) <= set(numbers()), step
        assert rewrite(*ERASE)["resumed"]
        assert numbers() == kept(count) and not anywhere_in("out"), step
        cli("verify", "archive")
    files()[0].unlink()
    report("verify", "archive", "--repair", code=1)
    assert not anywhere_in("out")


def an_erase_says_where_the_records_remain_and_stores_no_value():
    chain = """
        [[logstore]]
        name = "raw"
        ttl = "3d"
        [[etl]]
        name = "check"
        logstore = "raw"
        target = "logs"
        function = { vrl = "assert!(.n != 0)" }
        on_failure = "dead_letter"
        dead_letter = "rejected"
        [[ship]]
        name = "second"
        logstore = "logs"
        bucket = "second"
    """
    define(HOURLY, more=chain)
    drain()
    for piece in (range(4), range(4, 12), range(12, 15)):
        write(map(event, piece), logstore="raw")
        drain()
    write([event(15)])
    before = state()
    done = rewrite("--where", f"user = {ANN.decode()} or user = only-in-the-query", "--delete")
    assert numbers() == kept(15) and len(before.items() & state().items()) == 2
    copies = {it["logstore"]: it for it in done["logstores"]}
    assert [copies[it]["matches"] for it in ("raw", "logs", "rejected")] == [3, 3, 1]
    assert copies["raw"]["until"] and not copies["logs"]["until"]
    assert copies["rejected"]["dead_letters"] and copies["logs"]["not_shipped"] == 1
    assert "had not been shipped" in done["warnings"][0] and done["other_jobs"] == ["second"]
    assert done["buckets"][0]["keeps_old_versions"] is False
    said = cli("rewrite", "archive", *ERASE)
    assert "logstore raw still holds 3 matching records, until" in said and "for ever" in said

    first = rewrite("--history")[0]
    assert (first["description"], first["rows_deleted"]) == ("delete by user", 2)
    assert "delete by user" in cli("tasks", "archive")
    stored = (path.read_bytes() for path in Path().rglob("*") if path.is_file())
    assert not any(b"only-in-the-query" in content for content in stored)


def an_unfinished_window_or_an_unread_object_is_no_success():
    def fault():
        return " ".join(rewrite(*ERASE, code=1)["faults"])

    ship(HOURLY, map(event, range(10)))
    write(map(event, range(10, 20)))
    killed_at("after-upload:1", "run", "job.toml", "--drain")
    assert "begun and not finished" in fault() and anywhere_in("out")
    drain()

    [path] = anywhere_in("out")
    content = path.read_bytes()
    path.write_bytes(content.replace(b"bob", b"bib"))
    assert "not as it was shipped" in fault()
    path.unlink()
    assert "is missing" in fault()
    path.write_bytes(content)
    copy = shutil.copy(path, path.with_name("copy-of-" + path.name))
    assert "not in the ledger" in fault()
    os.remove(copy)

    # As from an uploader that had stalled.
    path.write_bytes(content)
    rewrite(*ERASE)
    assert numbers() == kept(20)
    assert [it["state"] for it in rewrite("--history")] == ["incomplete"] * 4 + ["complete"]


def an_erase_is_complete_beside_a_frozen_compaction():
    for number, step in enumerate(["after-plan", "after-output", "after-replace"]):
        count = 20 * (number + 1)
        ship(HOURLY, *in_pieces(map(event, range(count - 20, count)), 2))
        with frozen_at(step, "compact", "archive"):
            rewrite(*ERASE)
            assert numbers() == kept(count), step
        assert numbers() == kept(count) and not anywhere_in("out"), step
    cli("verify", "archive")


def a_bucket_is_compacted_and_erased_and_its_versions_are_named():
    keys = {"AWS_ACCESS_KEY_ID": "testkey", "AWS_SECRET_ACCESS_KEY": "testsecret"}
    endpoint, name = os.environ["LOGFERRY_TEST_S3"], f"b{uuid.uuid4().hex}"
    os.environ |= keys | {"AWS_ENDPOINT_URL": endpoint, "AWS_REGION": "us-east-1"}
    s3 = boto3.client("s3", endpoint_url=endpoint, region_name="us-east-1")
    s3.create_bucket(Bucket=name)

    def downloaded():
        shutil.rmtree("out", ignore_errors=True)
        for key in (it["Key"] for it in s3.list_objects_v2(Bucket=name)["Contents"]):
            Path("out", key).parent.mkdir(parents=True, exist_ok=True)
            Path("out", key).write_bytes(s3.get_object(Bucket=name, Key=key)["Body"].read())
        return numbers()

    ship(HOURLY + "markers = true\n", *in_pieces(map(event, range(40)), 4), bucket=f"s3://{name}")
    killed_at("after-output:1", "compact", "archive")
    report("compact", "archive")
    assert downloaded() == list(range(40)) and len(files()) == 1
    killed_at("after-replace:1", "rewrite", "archive", *ERASE)
    assert rewrite(*ERASE)["buckets"][0]["keeps_old_versions"] is False
    assert downloaded() == kept(40)
    cli("verify", "archive")

    s3.put_bucket_versioning(Bucket=name, VersioningConfiguration={"Status": "Enabled"})
    assert "is versioned" in cli("rewrite", "archive", *ERASE, "--dry-run")
