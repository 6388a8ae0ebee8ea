"""What the mock cluster lacks, in front of its one broker: TLS, SASL PLAIN, the list of aborted
transactions in a fetch's reply, and a topic that gains partitions."""

import socket
import ssl
import struct
import threading
from contextlib import suppress

from kafka_cluster import FETCH, METADATA

SASL_HANDSHAKE, API_VERSIONS, SASL_AUTHENTICATE = 17, 18, 36
SASL_AUTHENTICATION_FAILED = 58


def receive(file):
    (length,) = struct.unpack(">i", file.read(4))
    return file.read(length)


def framed(body):
    return struct.pack(">i", len(body)) + body


def string(text):
    return struct.pack(">h", len(text)) + text


def with_partitions(reply, shown):
    count_at = reply.index(b"events") + len("events") + 1
    (count,) = struct.unpack_from(">i", reply, count_at)
    # An error, a number and a leader, then two lists of one broker.
    first, size = count_at + 4, 2 + 4 + 4 + 8 + 8
    kept = struct.pack(">i", shown) + reply[first : first + shown * size]
    return reply[:count_at] + kept + reply[first + count * size :]


class Gateway:
    """`aborted` holds the first offsets of aborted transactions, in a topic of one partition.
    While `partitions` is set, the topic `events` seems to have only so many."""

    def __init__(self, kafka, password=None, aborted=(), partitions=None):
        self.broker = ("127.0.0.1", int(kafka.brokers[0].split(":")[1]))
        self.password, self.aborted, self.partitions = password, aborted, partitions
        self.listener = socket.create_server(("127.0.0.1", 0))
        port = self.listener.getsockname()[1]
        self.address = f"127.0.0.1:{port}"
        kafka.advertise(1, port)
        # Later versions have fields of varying length.
        kafka.limit_version(METADATA, 4)
        kafka.limit_version(FETCH, 11)
        threading.Thread(target=self.accept, daemon=True).start()

    def accept(self):
        while True:
            client, _ = self.listener.accept()
            threading.Thread(target=self.serve, args=[client], daemon=True).start()

    def serve(self, client):
        with suppress(OSError, struct.error), socket.create_connection(self.broker) as broker:
            if self.password:
                tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
                tls.load_cert_chain("certs/public.crt", "certs/private.key")
                client = tls.wrap_socket(client, server_side=True)
            with client, client.makefile("rb") as requests, broker.makefile("rb") as replies:
                self.relay(client, requests, broker, replies)

    def relay(self, client, requests, broker, replies):
        is_known = not self.password
        while request := receive(requests):
            kind, _, number, name_length = struct.unpack(">hh4sh", request[:10])
            body = request[10 + name_length :]
            if kind == SASL_HANDSHAKE:
                reply = number + struct.pack(">hi", 0, 1) + string(b"PLAIN")
            elif kind == SASL_AUTHENTICATE:
                given = body.split(b"\0")[-1]
                is_known = given == self.password.encode()
                code, cause = (
                    (0, b"") if is_known else (SASL_AUTHENTICATION_FAILED, b"not " + given)
                )
                reply = number + struct.pack(">h", code) + string(cause) + framed(b"")
            elif is_known or kind == API_VERSIONS:
                broker.sendall(framed(request))
                reply = receive(replies)
            else:
                return
            if kind == API_VERSIONS and reply[4:6] == b"\0\0":
                (count,) = struct.unpack(">i", reply[6:10])
                sasl = struct.pack(">i6h", count + 2, SASL_HANDSHAKE, 0, 1, SASL_AUTHENTICATE, 0, 0)
                reply = reply[:6] + sasl + reply[10:]
            # As with a broker, only a fetch of committed messages is told of aborted ones.
            if kind == FETCH and self.aborted and body[16] == 1:
                reply = self.with_aborted(reply)
            if kind == FETCH:
                reply = self.edit_fetched(reply)
            if kind == METADATA and (shown := self.partitions) and b"events" in reply:
                reply = with_partitions(reply, shown)
            client.sendall(framed(reply))

    def edit_fetched(self, reply):
        return reply

    def with_aborted(self, reply):
        # After the topic's name: a count, the partition, its error, and three offsets.
        list_at = reply.index(b"events") + len("events") + 4 + 4 + 2 + 24
        batch = reply[list_at + 12 :]
        if not batch or struct.unpack(">q", batch[:8])[0] not in self.aborted:
            return reply
        producer, first_offset = batch[43:51], batch[:8]
        listed = struct.pack(">i", 1) + producer + first_offset
        return reply[:list_at] + listed + reply[list_at + 4 :]
