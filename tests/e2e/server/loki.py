"""Loki's push API. The protobuf is made by Google's library, from Loki's published schema."""

import gzip
import json
import zlib
from functools import cache

import cramjam
from bad_records import counted
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, timestamp_pb2
from harness import Server, cli, frame, lines, new_key, read, status_on

PUSH = "/loki/api/v1/push"
PROTOBUF, JSON = {"Content-Type": "application/x-protobuf"}, {"Content-Type": "application/json"}
# The fields of pkg/push/push.proto, numbered from one. A type in a list is repeated.
SCHEMA = {
    "PushRequest": {"streams": ["StreamAdapter"], "format": "string"},
    "StreamAdapter": {"labels": "string", "entries": ["EntryAdapter"], "hash": "uint64"},
    "EntryAdapter": {
        "timestamp": ".google.protobuf.Timestamp",
        "line": "string",
        "structuredMetadata": ["LabelPairAdapter"],
    },
    "LabelPairAdapter": {"name": "string", "value": "string"},
}


@cache
def push_request():
    file = descriptor_pb2.FileDescriptorProto(
        name="push.proto", syntax="proto3", dependency=[timestamp_pb2.DESCRIPTOR.name]
    )
    for message, fields in SCHEMA.items():
        described = file.message_type.add(name=message)
        for number, (name, kind) in enumerate(fields.items(), 1):
            label, kind = ("REPEATED", kind[0]) if isinstance(kind, list) else ("OPTIONAL", kind)
            types = {"type": f"TYPE_{kind.upper()}"} if kind.islower() else {"type_name": kind}
            described.field.add(name=name, number=number, label=f"LABEL_{label}", **types)
    pool = descriptor_pool.Default()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("PushRequest"))


def snappy(body):
    return bytes(cramjam.snappy.compress_raw(body))


def push(server, body, headers, query="", **options):
    return server.call("POST", PUSH + query, headers=headers, data=body, **options).status_code


def both_encodings_give_the_same_records():
    metadata = {"trace_id": "5b8e", "content": "mine"}
    entries = [
        {
            "timestamp": {"seconds": 1772323200, "nanos": 5},
            "line": 'é "paid"\n',
            "structuredMetadata": [{"name": key, "value": it} for key, it in metadata.items()],
        },
        {"timestamp": {"seconds": 1772323201}, "line": ""},
    ]
    streams = [
        {"labels": r'{job="web", "k8s.pod"="a\"b\\ \u00e9,}"}', "entries": entries, "hash": 7},
        {"labels": '{job="db"}', "entries": entries[1:]},
    ]
    protobuf = snappy(push_request()(streams=streams).SerializeToString())
    values = [["1772323200000000005", 'é "paid"\n', metadata], ["1772323201000000000", ""]]
    streams = [
        {"values": values, "stream": {"job": "web", "k8s.pod": 'a"b\\ é,}'}},
        {"stream": {"job": "db"}, "values": values[1:]},
    ]
    text = json.dumps({"streams": streams}).encode()

    server = Server("--no-jobs")
    forms = [
        (protobuf, PROTOBUF, ""),
        (protobuf, {}, "snappy"),
        (gzip.compress(protobuf), PROTOBUF, "gzip"),
        (text, JSON, ""),
        (gzip.compress(text), JSON, "gzip"),
        (zlib.compress(text), JSON, "deflate"),
        (zlib.compress(text, wbits=-15), JSON, "deflate"),
    ]
    for n, (body, headers, codec) in enumerate(forms):
        headers = headers | {"Content-Encoding": codec, "X-Scope-OrgID": f"tenant-{n}"}
        assert push(server, body, headers) == 204, n
    assert push(server, text, JSON | {"X-Scope-OrgID": "unused"}, "?logstore=shop/web") == 204
    for _ in range(2):
        assert push(server, protobuf, PROTOBUF | {"Idempotency-Key": "fixed"}) == 204
    assert server.call("GET", "/ready", key=None).status_code == 200
    # What is acknowledged is durable.
    server.kill()

    web = {"__tag__:job": "web", "__tag__:k8s.pod": 'a"b\\ é,}'}
    first = {"content": 'é "paid"\n', "trace_id": "5b8e", "metadata.content": "mine"}
    expected = [
        (1772323200_000000005, first | web),
        (1772323201_000000000, {"content": ""} | web),
        (1772323201_000000000, {"content": "", "__tag__:job": "db"}),
    ]
    for logstore in [*(f"tenant-{n}" for n in range(len(forms))), "shop/web", "loki"]:
        records = read(logstore, "--tags", "--nanos")
        times = [
            int(it.pop("__time__")) * 10**9 + int(it.pop("__time_ns_part__", 0)) for it in records
        ]
        records = [{key: it[key] for key in it if it[key] or key == "content"} for it in records]
        assert list(zip(times, records, strict=True)) == expected, (logstore, records)


def a_bad_entry_is_kept_and_counted():
    server = Server("--no-jobs")
    values = [["1", "good"], ["yesterday", "late"], ["1", 5], ["1", "cut \ud83d"]]
    streams = [{"stream": {"n": 1}, "values": values}, {"stream": "odd", "values": values[:1]}]
    assert push(server, json.dumps({"streams": streams}), JSON) == 204
    good, late, raw, cut, odd = read("loki", "--tags")
    assert (good["content"], good["__tag__:n"], cut["content"]) == ("good", "1", "cut \ufffd")
    assert (late["__invalid_time__"], raw["__raw_log__"]) == ("yesterday", '["1", 5]')
    assert (odd["content"], odd["__tag__:__raw_labels__"]) == ("good", '"odd"')
    assert counted(server, "repaired", "loki") == 3

    entries = frame(2, frame(2, b"good")) + frame(2, b"\x12\x09cut")
    body = snappy(frame(1, frame(1, b"{job=web}") + entries))
    assert push(server, body, PROTOBUF, "?logstore=wire") == 204
    good, raw = read("wire", "--tags")
    assert (good["content"], good["__tag__:__raw_labels__"]) == ("good", "{job=web}")
    assert raw["__raw_log__"] == "\x12\tcut"


def a_refusal_has_a_status_that_tells_the_agent_what_to_do():
    cli("logstore", "create", "full", "--ttl=1h", "--max-size=1KiB")
    cli("write", "full", stdin=lines(range(5000)))
    server = Server("--no-jobs", "--max-logstores=2", "--client-timeout=2s")
    stream = frame(1, frame(1, b'{a="%s"}' % bytes(60_000)) + frame(2, b"") * 5000)
    old_form = {"streams": [{"labels": "{}", "entries": [{"line": "a"}]}]}
    for body, headers, status in [
        (json.dumps(old_form), JSON, 400),
        (json.dumps({"n": 1}), JSON, 400),
        (json.dumps(old_form), {}, 400),
        (snappy(frame(5, b"other")), PROTOBUF, 400),
        (snappy(frame(1, frame(2, frame(2, b"line")))[:-1]), PROTOBUF, 400),
        (snappy(bytes(33 << 20)), PROTOBUF, 413),
        (snappy(stream), PROTOBUF, 413),
    ]:
        assert push(server, body, headers) == status, body[:40]
    assert read("loki") == []

    good = json.dumps({"streams": [{"stream": {}, "values": [["1", "a"]]}]})
    assert push(server, good, JSON, "?logstore=full") == 503
    assert push(server, good, JSON, "?logstore=new", key=new_key("--write=*")) == 429
    with server.begin(f"POST {PUSH}", 100) as stalled:
        assert status_on(stalled) == 503
