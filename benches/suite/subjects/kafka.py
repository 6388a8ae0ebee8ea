"""Kafka.

An ingest job drains a topic of zstd batches from librdkafka's mock cluster, which shares the two
cores. The bare loop, benches/kafka_loop.rs, fetches the same messages and only counts them.
"""

import json
import os
import sys

from suite import check, corpus, report
from suite.bench import ROOT, Bench, Process, Usage, build, measure
from suite.product import LOGSTORE, Home

TOPIC = "events"
#: The mock cluster keeps 5 MiB of a partition, and these take about half of that.
MESSAGES_PER_PARTITION = 32_000


def run(bench: Bench) -> None:
    source, home, bare_loop = corpus.web(bench.records), Home(bench), build("kafka_loop")
    partitions, ready = -(-source.records // MESSAGES_PER_PARTITION), bench.work / "address"
    request = {"source": source.path, "topic": TOPIC, "partitions": partitions, "ready": ready}
    command = [sys.executable, "-m", "suite.tools.broker", json.dumps(request, default=str)]
    search_path = os.pathsep.join(str(ROOT / it) for it in ("benches", "tests/tools"))

    with Process(command, {"PYTHONPATH": search_path}) as broker:
        broker.wait_until("address", ready.exists)
        address = ready.read_text()

        def ingest() -> Usage:
            home.reset()
            kafka = {"brokers": [address], "topics": [TOPIC]}
            return home.drain(("ingest", {"name": "kafka", "logstore": LOGSTORE, "kafka": kafka}))

        def count() -> Usage:
            return measure([bare_loop, address, TOPIC, partitions, source.records])

        results = bench.in_turn(3, {"`[[ingest]]`": ingest, "Bare rdkafka loop": count})
    check.logstore(home, source)

    report.table(
        [f"{partitions} partitions", *report.USAGE_HEADINGS, "Messages a second"],
        (
            [name, *report.usage_cells(usage), f"{source.records / usage.seconds:,.0f}"]
            for name, usage in results.items()
        ),
    )
    report.targets(report.within_memory("Peak memory", [results["`[[ingest]]`"]]))
