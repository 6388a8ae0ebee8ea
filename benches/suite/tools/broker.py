"""Runs a mock Kafka cluster whose `topic` has the lines of `source`, until it is ended. It writes
the broker's address to the file `ready` once they are all there.
"""

import json
import signal
import sys
from pathlib import Path

from confluent_kafka import Producer
from kafka_cluster import Cluster


def main(source: str, topic: str, partitions: int, ready: str) -> None:
    cluster = Cluster()
    cluster.create_topic(topic, partitions)
    address = cluster.brokers[0]
    producer = Producer(
        {"bootstrap.servers": address, "compression.type": "zstd", "linger.ms": 500}
    )
    with Path(source).open("rb") as lines:
        for number, line in enumerate(lines):
            producer.produce(topic, line.rstrip(), partition=number % partitions)
            if number % 50_000 == 49_999:
                producer.flush()
    producer.flush()
    Path(f"{ready}.partial").write_text(address)
    Path(f"{ready}.partial").rename(ready)
    signal.pause()


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
