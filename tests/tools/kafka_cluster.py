"""librdkafka's mock cluster, which speaks Kafka's protocol on loopback, with the controls that
confluent-kafka has no wrapper for. It keeps about 5 MiB of a partition, and ends with its process.
"""

import ctypes
from collections.abc import Sequence
from pathlib import Path

import confluent_kafka

FETCH, LIST_OFFSETS, METADATA, OFFSET_COMMIT = 1, 2, 3, 8


def _load() -> ctypes.CDLL:
    bundled = Path(confluent_kafka.__file__).parent.with_name("confluent_kafka.libs")
    library = ctypes.CDLL(str(next(bundled.glob("librdkafka*"))))
    for name in ("conf_new", "new", "mock_cluster_new"):
        getattr(library, f"rd_kafka_{name}").restype = ctypes.c_void_p
    library.rd_kafka_mock_cluster_bootstraps.restype = ctypes.c_char_p
    return library


class Cluster:
    """Brokers are numbered from 1."""

    def __init__(self, brokers: int = 1) -> None:
        self._library = library = _load()
        settings = ctypes.c_void_p(library.rd_kafka_conf_new())
        library.rd_kafka_conf_set(settings, b"log_level", b"3", None, 0)
        owner = ctypes.c_void_p(library.rd_kafka_new(0, settings, None, 0))
        self._cluster = ctypes.c_void_p(library.rd_kafka_mock_cluster_new(owner, brokers))
        addresses: bytes = library.rd_kafka_mock_cluster_bootstraps(self._cluster)
        self.brokers = addresses.decode().split(",")

    def _call(self, name: str, *arguments: object) -> int:
        encoded = [it.encode() if isinstance(it, str) else it for it in arguments]
        return int(getattr(self._library, f"rd_kafka_mock_{name}")(self._cluster, *encoded))

    def _require(self, name: str, *arguments: object) -> None:
        if code := self._call(name, *arguments):
            raise RuntimeError(f"{name} failed with the code {code}")

    def create_topic(self, topic: str, partitions: int) -> None:
        self._require("topic_create", topic, partitions, len(self.brokers))

    def delete_topic(self, topic: str) -> None:
        self._require("topic_delete", topic)

    def delete_records(self, topic: str, partition: int, before: int) -> None:
        self._require("partition_delete_records", topic, partition, ctypes.c_int64(before))

    def set_leader(self, topic: str, partition: int, broker: int) -> None:
        self._require("partition_set_leader", topic, partition, broker)

    def set_up(self, broker: int, is_up: bool) -> None:
        self._require("broker_set_up" if is_up else "broker_set_down", broker)

    def advertise(self, broker: int, port: int) -> None:
        """Sends clients to another port of loopback."""
        self._call("broker_set_host_port", broker, "127.0.0.1", port)

    def limit_version(self, request: int, highest: int) -> None:
        self._require("set_apiversion", request, 0, highest)

    def fail_next(self, request: int, codes: Sequence[int]) -> None:
        errors = (ctypes.c_int * len(codes))(*codes)
        self._call("push_request_errors_array", request, ctypes.c_size_t(len(codes)), errors)

    def clear_failures(self, request: int) -> None:
        self._call("clear_request_errors", request)
