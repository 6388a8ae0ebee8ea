"""What a message becomes, and what a job's settings do."""

import json
import os
from pathlib import Path

from harness import TIMEOUT, cli, read, wait_until
from kafka_gateway import Gateway
from kafka_support import SHIP, Kafka, drain, follow, in_parquet, status, stored, wait_for_records
from services import make_certificates

TIME = 1772323200


def fields(record):
    left_out = ("__time", "__topic__", "__source__", "__tag__", "__partition__", "__offset__")
    return {key: value for key, value in record.items() if not key.startswith(left_out)}


def produce(kafka, values, **options):
    producer = kafka.producer()
    for value in values:
        producer.produce("events", value, timestamp=TIME * 1000 + 250, **options)
    assert producer.flush(TIMEOUT) == 0


def every_message_is_kept_with_its_time_key_and_headers():
    kafka = Kafka()
    headers = [("trace", 'a"b'), ("empty", None), ("binary", b"\xff\x00")]
    produce(kafka, ['{"a":1}'], key="user-1", headers=headers)
    produce(kafka, [None], key=b"id\xff")
    produce(kafka, ['\ufeff{\r\n "a": {\r\n  "b": 2\r\n }\r\n}\r\n', '[{"a":3},{"a":4}]'])
    produce(kafka, ['{"a":5}\n{"a":6}\n', '{"a":7}\n{"a":', "Error\n  at main", b"\0\0\0\x01\xfe"])
    produce(kafka, ['{"a":8,"at":"2026-01-01T00:00:00Z"}'])
    kafka.job(more=f'time_field = "at"\n{SHIP}')
    preview = cli("check", "jobs.toml")
    assert "1 partition, 9 messages" in preview and '"__key__":"user-1"' in preview, preview
    assert not Path(".logferry").exists()

    drain()
    records = read("raw")
    shown = {"trace": 'a"b', "empty": None, "binary": {"hex": "ff00"}}
    assert [fields(it) for it in records] == [
        {"a": 1, "__key__": "user-1", "__headers__": shown},
        {"__key__": "id\ufffd", "__key_hex__": "6964ff"},
        {"a": {"b": 2}},
        *({"a": a} for a in range(3, 7)),
        {"__raw_log__": '{"a":7}\n{"a":'},
        {"__raw_log__": "Error\n  at main"},
        {"__raw_log__": "\0\0\0\x01\ufffd", "__value_hex__": "00000001fe"},
        {"a": 8, "at": "2026-01-01T00:00:00Z"},
    ], records
    assert [it["__offset__"] for it in records] == [0, 1, 2, 3, 3, 4, 4, 5, 6, 7, 8]
    assert [int(it["__time__"]) for it in records] == [TIME] * 10 + [1767225600]
    assert set(in_parquet("__topic__, __partition__")) == {("events", 0)}
    assert in_parquet("epoch_ms(__time__)")[-1] == (TIME * 1000 + 250,)


def a_header_whose_name_is_not_text_stops_nothing():
    kafka = Kafka()
    produce(kafka, ['{"n":0}'], headers=[("spoilt", "a"), ("good", "b")])
    gateway = Gateway(kafka)
    gateway.edit_fetched = lambda reply: reply.replace(b"spoilt", b"\xffpoilt")
    kafka.job('options = { "check.crcs" = false }', brokers=[gateway.address])
    drain()
    assert read("raw")[0]["__headers__"] == {"__invalid_header__": None, "good": "b"}


def values_go_through_the_input_formats():
    access = '10.0.0.1 - - [01/Mar/2026:10:00:00 +0000] "GET /a HTTP/1.1" 200 5'
    for settings, value, key, expected in [
        ('format = "text"', "Error\n  at main\n", "content", "Error\n  at main"),
        ("pattern = '^(?<level>\\w+) '", "WARN slow", "level", "WARN"),
        ('format = "logfmt"', 'level=info msg="a b"', "msg", "a b"),
        ('format = "access"', access, "path", "/a"),
        ('format = "access"', "not a request", "__raw_log__", "not a request"),
        ('encoding = "windows-1252"', b'{"name":"Jos\xe9"}', "name", "José"),
        ("", '{"name":"José"}'.encode("utf-16"), "name", "José"),
        ('records_key = "Records"', '{"Records":[{"a":"b"}]}', "a", "b"),
    ]:
        kafka = Kafka()
        produce(kafka, [value])
        kafka.job(more=settings)
        (record,) = json.loads(cli("check", "jobs.toml", "--json"))["jobs"][0]["records"]
        assert json.loads(record)[key] == expected, (settings, record)


def a_key_field_chooses_the_shard():
    kafka = Kafka()
    for key in range(12):
        produce(kafka, ["{}"] * 2, key=f"key-{key}")
    kafka.job(more='key_field = "__key__"')
    drain()
    shards = [{it["__key__"] for it in read("raw", "--shard", str(n))} for n in range(3)]
    assert all(shards) and sum(map(len, shards)) == 12, shards


def new_topics_and_partitions_are_noticed():
    kafka = Kafka(partitions=3)
    kafka.send(3)
    gateway = Gateway(kafka, partitions=2)
    kafka.job('start_at = "end"', topics=["events", "later"], brokers=[gateway.address])
    assert "Kafka has no topic later" in cli("check", "jobs.toml", code=1)
    assert "Kafka has no topic later" in drain(code=1)
    running = follow()
    wait_until(lambda: (it := status())["processes"] and "no topic later" in it["reason"])

    # Both begin with their first message, wherever the job began.
    gateway.partitions = None
    wait_for_records(1)
    kafka.create_topic("later", 1)
    producer = kafka.producer()
    producer.produce("later", '{"n":100}')
    producer.flush(TIMEOUT)
    wait_for_records(2)
    wait_until(lambda: not status()["needs_attention"])
    running.kill()
    assert stored() == [2, 100]


def tls_and_sasl_work_and_the_password_is_never_stored_or_shown():
    right, wrong = "dummy-right-password", "dummy-wrong-password"
    kafka = Kafka()
    kafka.send(3)
    Path("certs").mkdir()
    make_certificates()
    brokers = [Gateway(kafka, password=right).address]
    options = (
        'options = { "security.protocol" = "SASL_SSL", "sasl.mechanism" = "PLAIN", '
        '"sasl.username" = "me", "sasl.password" = "${PASSWORD}", "ssl.ca.location" = "ca.pem" }'
    )
    kafka.job(options.replace("${PASSWORD}", right), brokers=brokers)
    shown = cli("run", "jobs.toml", code=2)
    assert "a secret would be stored" in shown
    kafka.job(options, brokers=brokers)
    assert "PASSWORD is not set" in drain(code=2)

    # The gateway's refusal quotes the password.
    os.environ["PASSWORD"] = wrong
    shown += drain("--give-up-after=0s", code=1) + json.dumps(status())
    assert "not [redacted]" in shown, shown
    os.environ["PASSWORD"] = right
    shown += drain() + cli("check", "jobs.toml") + cli("job", "list")
    assert stored() == [0, 1, 2]
    home = b"".join(it.read_bytes() for it in Path(".logferry").rglob("*") if it.is_file())
    assert b"${PASSWORD}" in home
    assert not any(it in shown or it.encode() in home for it in (right, wrong))

    kafka.job(options.replace("ca.pem", "missing.pem"), brokers=brokers)
    assert "ssl.ca.location" in drain(code=1)


def settings_that_cannot_work_are_refused():
    kafka = Kafka()
    for table, advice in [
        ({"brokers": ["127.0.0.1"]}, "HOST:PORT"),
        ({"topics": ["logs.*"]}, "with no pattern"),
        ({"inner": 'start_at = "earliest"'}, '"begin", "end" or "committed"'),
        ({"inner": 'start_at = "committed"'}, "group.id"),
        ({"inner": 'options = { "isolation.level" = "read_uncommitted" }'}, "sets this itself"),
        ({"inner": 'options = { "auto.offset.reset" = "latest" }'}, "use `start_at`"),
        ({"inner": 'options = { "sasl.mechanizm" = "PLAIN" }'}, "No such configuration property"),
        ({"more": 'paths = ["a.log"]'}, "files or Kafka"),
        ({"more": 'format = "csv"'}, "needs a header"),
        ({"more": "multiline = '^a'"}, "one record"),
    ]:
        kafka.job(**table)
        error = cli("check", "jobs.toml", "--offline", code=2)
        assert advice in error and "jobs.toml:" in error, (table, error)

    kafka.job()
    assert "Kafka was not contacted" in cli("check", "jobs.toml", "--offline")
    drain()
    Path("jobs.toml").write_text('[[ingest]]\nname = "events"\nlogstore = "raw"\npaths = ["a"]')
    assert "cannot move between files and Kafka" in drain(code=2)


def a_build_without_kafka_says_how_to_get_it():
    Kafka().job()
    assert "--features kafka" in cli("check", "jobs.toml", code=1)
    assert "--features kafka" in drain(code=1)
    assert status()["from"].startswith("Kafka topic events")
