"""S3 as the bucket and as the home.

The server is SeaweedFS on the same two cores. Requests are counted by a relay, in untimed runs.
"""

import os
import time
from collections import Counter
from pathlib import Path

from suite import check, corpus, report
from suite.bench import ROOT, Bench, Usage, measure
from suite.corpus import Corpus
from suite.product import WORKERS, Home, fresh, remove, ship_job, total
from suite.relay import relay_to

BUCKET = "test"
REQUESTS = ["GET", "HEAD", "LIST", "PUT", "POST", "DELETE"]
IDLE_SHARDS = (1, 32, 256)
SETTLE_SECONDS = 15
IDLE_SECONDS = 20


def variables(endpoint: str) -> dict[str, str]:
    return {
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_REGION": "us-east-1",
        "AWS_ACCESS_KEY_ID": "testkey",
        "AWS_SECRET_ACCESS_KEY": "testsecret",
    }


def s3_home(bench: Bench, endpoint: str) -> Home:
    name = fresh("home")
    return Home(bench, name, f"s3://{BUCKET}/{name}", variables(endpoint))


def check_prefix(bench: Bench, prefix: str, source: Corpus) -> None:
    """Downloads what was shipped, through boto3, and checks it."""
    python, endpoint = os.environ["LOGFERRY_TEST_PYTHON"], os.environ["LOGFERRY_TEST_S3"]
    client, copy = ROOT / "tests/tools/s3_client.py", remove(bench.work / "download")
    measure([python, client, endpoint, "download", f"{BUCKET}/{prefix}/", copy])
    check.files(copy, source)


def speeds(bench: Bench, endpoint: str) -> None:
    source, local = corpus.web(bench.records), Home(bench, variables=variables(endpoint))
    remote, prefixes = s3_home(bench, endpoint), {}

    def to_s3(home: Home) -> Usage:
        prefixes[home] = fresh("out")
        return home.ship(f"s3://{BUCKET}", source.columns, prefix=prefixes[home])

    local.fill(source.path)
    written = remote.fill(source.path)
    directory: Path = bench.work / "bucket"
    ships = {
        "Ship from a directory home to a directory": lambda: local.ship(directory, source.columns),
        "Ship from a directory home to S3": lambda: to_s3(local),
        "Ship from an S3 home to S3": lambda: to_s3(remote),
    }
    results = bench.in_turn(3, ships) | {"`write` to an S3 home (one run)": written}
    check.files(directory, source)
    for prefix in prefixes.values():
        check_prefix(bench, prefix, source)
    report.usages("Run", results)
    report.targets(
        report.within_memory("Highest peak memory", results.values(), report.SHIP_MEMORY_MIB)
    )


def cells(counts: Counter[str], units: float) -> list[str]:
    requests = [f"{counts[method] / units:.2f}" for method in REQUESTS]
    return [*requests, report.size(counts["up"] / units), report.size(counts["down"] / units)]


def busy_costs(bench: Bench, endpoint: str) -> list[list[str]]:
    source, prefix = corpus.web(bench.records // 2), fresh("out")
    with relay_to(endpoint) as relay:
        home = s3_home(bench, relay.endpoint)
        home.reset(shards=1)
        relay.take()
        home.write(source.path)
        writing = relay.take()
        size = f"{source.path.stat().st_size // 48}B"
        usage = home.ship(f"s3://{BUCKET}", source.columns, prefix=prefix, size=size)
        shipping = relay.take()
    check_prefix(bench, prefix, source)
    windows = total(usage, "tasks")
    window = f"a window of {report.size(total(usage, 'bytes_in') / windows)}"
    return [
        [f"Writing {window}", *cells(writing, windows)],
        [f"Shipping {window}", *cells(shipping, windows)],
    ]


def idle_counts(bench: Bench, endpoint: str, shards: int) -> Counter[str]:
    with relay_to(endpoint) as relay:
        home = s3_home(bench, relay.endpoint)
        home.reset(shards)
        jobs = home.job_file(ship_job(f"s3://{BUCKET}", corpus.WEB, prefix=fresh("out")))
        with home.start("run", *WORKERS, jobs) as process:
            time.sleep(SETTLE_SECONDS)
            relay.take()
            time.sleep(IDLE_SECONDS)
            counts = relay.take()
            process.stop()
    return counts


def run(bench: Bench) -> None:
    endpoint = os.environ["LOGFERRY_TEST_S3"]
    speeds(bench, endpoint)
    rows = busy_costs(bench, endpoint)
    for shards in IDLE_SHARDS:
        counts = idle_counts(bench, endpoint, shards)
        label = f"An idle job with {shards} shard{'s' * (shards > 1)}, a second"
        rows.append([label, *cells(counts, IDLE_SECONDS)])
    report.table(["With an S3 home and bucket", *REQUESTS, "Sent", "Received"], rows)
