"""Each message once, and in its partition's order, whatever happens to processes and brokers."""

import signal
import socket
from pathlib import Path

from confluent_kafka import KafkaError, TopicPartition
from harness import TIMEOUT, Server, cli, read, wait_until
from kafka_cluster import FETCH, LIST_OFFSETS, OFFSET_COMMIT
from kafka_gateway import Gateway
from kafka_support import (
    SHIP,
    Kafka,
    assert_each_once_and_in_order,
    drain,
    follow,
    in_parquet,
    start,
    status,
    stop,
    stored,
    wait_for_records,
)


def every_codec_reaches_parquet_once_through_kills_and_broker_faults():
    kafka = Kafka(partitions=5, brokers=3)
    kafka.job(more=SHIP)
    steps = ["stage", "result", "delivery", "done", "result"]
    for codec, step in zip(["none", "gzip", "snappy", "lz4", "zstd"], steps, strict=True):
        kafka.send(1000, kafka.producer(**{"compression.type": codec, "batch.num.messages": 70}))
        killed = start("run", "-w1", "jobs.toml", LOGFERRY_FAULT=f"kill:ingest-after-{step}:1")
        assert killed.wait(TIMEOUT) == -signal.SIGKILL
    running = follow()
    wait_for_records(kafka.sent)

    faults = [KafkaError._TRANSPORT, KafkaError.NOT_LEADER_FOR_PARTITION, KafkaError.INVALID_MSG]
    kafka.fail_next(FETCH, [*faults, KafkaError.OFFSET_OUT_OF_RANGE])
    kafka.fail_next(LIST_OFFSETS, faults)
    kafka.send(1000)
    kafka.set_up(1, False)
    for partition in range(5):
        kafka.set_leader("events", partition, 2 + partition % 2)
    wait_for_records(kafka.sent)
    kafka.set_up(1, True)
    kafka.send(1000)
    running.kill()

    drain()
    assert_each_once_and_in_order(7000)
    assert in_parquet() == [(n,) for n in range(7000)]
    assert kafka.committed() == [1400] * 5


def a_second_process_that_was_frozen_adds_nothing():
    kafka = Kafka(partitions=4)
    kafka.job()
    kafka.send(500)
    frozen = follow(LOGFERRY_FAULT="stop:ingest-after-stage:1")
    wait_until(lambda: ") T " in Path(f"/proc/{frozen.pid}/stat").read_text())
    other = follow()
    wait_for_records(500)
    frozen.send_signal(signal.SIGCONT)
    for _ in range(10):
        kafka.send(200)
        wait_for_records(kafka.sent - 200)
    stop(other)
    kafka.send(100)
    wait_for_records(kafka.sent)
    stop(frozen)
    assert_each_once_and_in_order(2600)


def drain_on_two_processes(code=0):
    with socket.create_server(("127.0.0.1", 0)) as a, socket.create_server(("127.0.0.1", 0)) as b:
        Path("hosts").write_text("".join(f"127.0.0.1:{it.getsockname()[1]}\n" for it in (a, b)))
    words = ["run", "jobs.toml", "--drain", "-w1", "-n2", "--hostfile=hosts"]
    processes = [start(*words, f"-p{index}") for index in range(2)]
    assert [it.wait(TIMEOUT) for it in processes] == [code] * 2


def a_cluster_shares_the_partitions_and_hides_no_failure():
    kafka = Kafka(partitions=4)
    kafka.job(more=SHIP)
    kafka.send(4000, kafka.producer(**{"batch.num.messages": 100}))
    drain_on_two_processes()
    assert list(Path(".logferry").rglob("note-1")), "the second process read nothing"
    kafka.send(400)
    drain()
    assert_each_once_and_in_order(4400)
    assert in_parquet() == [(n,) for n in range(4400)]

    # One of these is each process's.
    for partition in (0, 1):
        kafka.send(5, partition=partition)
        kafka.delete_records("events", partition, 1102)
        drain_on_two_processes(code=1)
        assert f"events-{partition}, offsets 1100 to 1101" in cli("job", "skip", "events")
    drain_on_two_processes()
    assert len(stored()) == 4406 and kafka.committed() == [1105, 1105, 1100, 1100]


def a_drain_stops_at_the_offsets_that_were_last_when_it_began():
    kafka = Kafka(partitions=2)
    kafka.job()
    kafka.send(100)
    frozen = start("run", "jobs.toml", "--drain", LOGFERRY_FAULT="stop:ingest-after-stage:1")
    wait_until(lambda: ") T " in Path(f"/proc/{frozen.pid}/stat").read_text())
    kafka.send(100)
    frozen.send_signal(signal.SIGCONT)
    assert frozen.wait(TIMEOUT) == 0
    assert_each_once_and_in_order(100)
    drain()
    assert_each_once_and_in_order(200)


def aborted_messages_are_left_out_and_markers_are_no_lag():
    kafka = Kafka()
    producer = kafka.producer(**{"transactional.id": "writer", "linger.ms": 1000})
    producer.init_transactions(TIMEOUT)
    for end in [producer.commit_transaction, producer.abort_transaction] * 2:
        producer.begin_transaction()
        kafka.send(1, producer)
        end(TIMEOUT)
    # The mock's markers have no checksum, which also shows that a bad batch is not passed over.
    brokers = [Gateway(kafka, aborted={2, 6}).address]
    kafka.job(brokers=brokers)
    error = drain("--give-up-after=0s", code=1)
    assert "events-0 from offset 1 on" in error and "CRC32C" in error and stored() == [0], error
    kafka.job('options = { "check.crcs" = false }', brokers=brokers)
    for _ in range(2):
        drain()
        assert [(it["n"], it["__offset__"]) for it in read("raw")] == [(0, 0), (2, 4)]
    assert status()["lag"]["records"] == 0 and kafka.committed() == [8]


def a_broker_that_is_down_is_lag_and_the_others_are_read():
    kafka = Kafka(partitions=2, brokers=2)
    kafka.set_leader("events", 0, 1)
    kafka.set_leader("events", 1, 2)
    kafka.job()
    kafka.send(10)
    server = Server("jobs.toml")
    wait_for_records(10)

    server.process.send_signal(signal.SIGSTOP)
    kafka.send(6, partition=0)
    kafka.fail_next(FETCH, [KafkaError.NOT_LEADER_FOR_PARTITION] * 100_000)
    server.process.send_signal(signal.SIGCONT)
    kafka.send(7, partition=0)
    lag = 'logferry_job_lag_records{name="events",kind="ingest"} '
    wait_until(lambda: any(f"{lag}{n}\n" in server.call("GET", "/metrics").text for n in (7, 13)))

    kafka.set_up(1, False)
    kafka.clear_failures(FETCH)
    kafka.send(4, kafka.producer(**{"enable.idempotence": False}), partition=1)
    wait_until(lambda: "partition events-0" in status()["reason"])
    wait_until(lambda: set(range(23, 27)) <= set(stored()))
    seen = wait_until(lambda: (it := status())["lag"]["records"] in (7, 13) and it)
    assert seen["state"] == "failing" and seen["lag"]["seconds"] > 0, seen
    cli("status", "--check", code=1)

    kafka.set_up(1, True)
    wait_until(lambda: not (it := status())["needs_attention"] and it["lag"]["records"] == 0)
    assert_each_once_and_in_order(27)


def a_job_starts_where_it_is_told():
    kafka = Kafka(partitions=2)
    kafka.send(10)
    kafka.group("connect").commit(offsets=[TopicPartition("events", 0, 3)], asynchronous=False)
    kafka.job('start_at = "committed", options = { group.id = "connect" }')
    assert "7 messages from start_at on" in cli("check", "jobs.toml")
    assert kafka.committed("connect")[0] == 3
    drain()
    assert stored() == [1, 3, 5, 6, 7, 8, 9] and kafka.committed("connect") == [5, 5]

    cli("job", "delete", "events")
    kafka.job('start_at = "end"')
    # The group is only for show, so its refusal holds nothing up.
    kafka.fail_next(OFFSET_COMMIT, [KafkaError.GROUP_AUTHORIZATION_FAILED] * 100)
    drain()
    kafka.send(2)
    assert start("run", "jobs.toml", "--drain").wait(TIMEOUT) == 0
    assert stored()[7:] == [10, 11]
    assert "group logferry-events does not take" in Path("server.log").read_text()


def markers_wait_for_the_topic():
    kafka = Kafka(partitions=2)
    producer = kafka.producer()
    for partition in range(2):
        producer.produce("events", '{"n":1}', partition=partition, timestamp=1772323200000)
    producer.flush(TIMEOUT)
    kafka.job(more=SHIP + 'markers = true\npartition_time = "event"\npartition = "%Y-%m-%d/part"')
    drain()
    assert [it.parent.name for it in Path("out").rglob("_SUCCESS")] == ["2026-03-01"]
    assert in_parquet("__partition__") == [(0,), (1,)]
