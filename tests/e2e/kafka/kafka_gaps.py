"""Offsets that can no longer be read hold their partition, by name, until `job skip`."""

import signal

from harness import cli, wait_until
from kafka_cluster import FETCH, METADATA
from kafka_support import Kafka, drain, follow, skip, status, stop, stored, wait_for_records


def deleted_offsets_hold_their_partition_until_they_are_skipped():
    kafka = Kafka(partitions=2)
    kafka.job()
    kafka.send(10)
    drain()
    assert skip() == []
    kafka.send(10)
    kafka.delete_records("events", 1, 8)
    gap = "3 messages that Kafka deleted from events-1, offsets 5 to 7"
    for _ in range(2):
        error = drain(code=1)
        assert gap in error and "`logferry job skip events`" in error, error
    assert stored() == [*range(10), 10, 12, 14, 16, 18]
    seen = status()
    assert seen["problems"][0]["kind"] == "expired" and gap in seen["reason"], seen
    assert seen["lag"]["records"] == 5
    assert "leave out --shard" in cli("job", "skip", "events", "--shard=0", code=1)

    named = {"topic": "events", "partition": 1, "begin_offset": 5, "end_offset": 8}
    assert skip() == [named | {"records": 3, "cause": "deleted"}]
    assert skip() == [] and gap not in status()["reason"]
    drain()
    assert stored() == [*range(10), 10, 12, 14, 16, 17, 18, 19]
    assert status()["totals"]["skipped"] == 3
    cli("status", "--check")
    cli("doctor")
    cli("backup", "copy")
    kafka.send(2)
    drain("--home=copy")
    assert len(cli("read", "raw", "--home=copy").splitlines()) == 19


def a_topic_that_is_recreated_under_a_running_job_holds_it():
    kafka = Kafka(partitions=2)
    kafka.job()
    kafka.send(10)
    running = follow()
    wait_for_records(10)
    # The new topic is past the job's offsets before the job can notice.
    running.send_signal(signal.SIGSTOP)
    kafka.recreate(partitions=1)
    kafka.send(20)
    running.send_signal(signal.SIGCONT)
    wait_until(lambda: status()["reason"].count("was recreated") == 2)
    assert stored() == list(range(10))
    assert [(it["cause"], it["end_offset"]) for it in skip()] == [("recreated", 0)] * 2
    wait_for_records(30)
    wait_until(lambda: not status()["needs_attention"])
    stop(running)
    drain()
    assert stored() == list(range(30))


def a_recreated_topic_is_known_by_its_id_or_else_by_its_messages():
    for has_ids, start_at, count in [(True, "end", 20), (False, "begin", 3), (False, "begin", 20)]:
        kafka = Kafka()
        if not has_ids:
            kafka.limit_version(METADATA, 9)
            kafka.limit_version(FETCH, 11)
        kafka.job(f'start_at = "{start_at}"')
        kafka.send(10)
        drain()
        before = stored()
        kafka.recreate(partitions=1)
        kafka.send(count)
        assert "from offset 10 on before its topic was recreated" in drain(code=1)
        assert stored() == before
        skip()
        drain()
        assert stored() == before + list(range(10, 10 + count))
        cli("job", "delete", "events")
        cli("logstore", "delete", "raw")


def the_wrong_cluster_holds_a_job_only_until_that_is_fixed():
    right, wrong = Kafka(), Kafka()
    right.send(5)
    wrong.send(50)
    right.job()
    drain()
    wrong.job()
    assert "was recreated" in drain(code=1)
    right.job()
    right.send(5)
    drain()
    assert stored() == list(range(10)) and skip() == []
