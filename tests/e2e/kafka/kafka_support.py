"""What the checks of the Kafka source share: a cluster with a producer, and a job that reads it."""

import ctypes
import json
import os
import signal
import subprocess
from pathlib import Path

import duckdb
from confluent_kafka import Consumer, Producer, TopicPartition
from harness import BINARY, PR_SET_PDEATHSIG, TIMEOUT, cli, read, wait_until
from kafka_cluster import Cluster

SHIP = '[[ship]]\nname = "archive"\nlogstore = "raw"\nbucket = "out"\nformat = "parquet"\n'


class Kafka(Cluster):
    """A cluster with the topic `events`. `send` numbers its messages, and `sent` counts them."""

    def __init__(self, partitions=1, brokers=1):
        super().__init__(brokers)
        self.partitions, self.sent = partitions, 0
        self.create_topic("events", partitions)

    def recreate(self, partitions):
        self.delete_topic("events")
        self.create_topic("events", partitions)
        self.partitions = partitions

    def producer(self, **options):
        own = {"bootstrap.servers": ",".join(self.brokers), "enable.idempotence": True}
        return Producer(own | {"log_level": 0} | options)

    def send(self, count, producer=None, partition=None):
        producer, errors = self.producer() if producer is None else producer, []
        for n in range(self.sent, self.sent + count):
            producer.produce(
                "events",
                json.dumps({"n": n, "text": f"message {n} " * 5}),
                partition=n % self.partitions if partition is None else partition,
                on_delivery=lambda error, _: errors.append(error),
            )
        assert producer.flush(TIMEOUT) == 0 and errors == [None] * count, set(errors)
        self.sent += count

    def group(self, name):
        return Consumer({"bootstrap.servers": self.brokers[0], "group.id": name, "log_level": 0})

    def committed(self, name="logferry-events"):
        wanted = [TopicPartition("events", it) for it in range(self.partitions)]
        return [it.offset for it in self.group(name).committed(wanted, TIMEOUT)]

    def job(self, inner="", more="", topics=("events",), brokers=None):
        Path("jobs.toml").write_text(
            '[[logstore]]\nname = "raw"\nshards = 3\n'
            '[[ingest]]\nname = "events"\nlogstore = "raw"\n'
            f"kafka = {{ brokers = {json.dumps(brokers or self.brokers)}, "
            f"topics = {json.dumps(topics)}{inner and ', '}{inner} }}\n{more}\n"
        )


def start(*words, **variables):
    """logferry in the background, which ends with this process."""
    with open("server.log", "a") as log:
        return subprocess.Popen(
            [BINARY, *words],
            env=os.environ | variables,
            stdout=log,
            stderr=log,
            preexec_fn=lambda: ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL),
        )


def follow(**variables):
    process = start("run", "-w1", "jobs.toml", **variables)
    wait_until(lambda: "events" in cli("job", "list").split())
    return process


def stop(process):
    process.terminate()
    assert process.wait(TIMEOUT) == 0


def drain(*flags, code=0):
    return cli("run", "-w2", "jobs.toml", "--drain", *flags, code=code)


def status():
    return json.loads(cli("status", "events", "--json"))


def wait_for_records(count):
    wait_until(lambda: status()["totals"]["records_out"] >= count)


def skip():
    return json.loads(cli("job", "skip", "events", "--json"))["gaps"]


def stored():
    return sorted(record["n"] for record in read("raw"))


def assert_each_once_and_in_order(count):
    assert stored() == list(range(count))
    shards = {}
    for shard in range(3):
        for record in read("raw", "--shard", str(shard)):
            shards.setdefault(record["__partition__"], []).append((shard, record["__offset__"]))
    for places in shards.values():
        assert places == [(places[0][0], offset) for offset in range(len(places))]


def in_parquet(columns="n"):
    database = duckdb.connect(config={"autoinstall_known_extensions": False})
    rows = f"SELECT {columns} FROM read_parquet('out/**/*.parquet', union_by_name = true)"
    return database.sql(f"{rows} ORDER BY ALL").fetchall()
