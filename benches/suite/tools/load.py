"""Sends the records of `path`, `copies` times, in requests of `group` records each.

Requests are encoded, compressed and signed before the clock starts. Each of `clients` connections
sends its next request when the last one is acknowledged.
"""

import asyncio
import base64
import email.utils
import gzip
import hashlib
import hmac
import itertools
import json
import re
import sys
import time
from collections.abc import Callable, Iterator

import cramjam

from suite.product import LOGSTORE

TARGET = f"/logstores/{LOGSTORE}/shards/lb"
CONTENT_TYPE = "application/x-protobuf"
PUSH = f"/loki/api/v1/push?logstore={LOGSTORE}"
LABELS = {"job": "web", "env": "prod", "filename": "/var/log/nginx/access.log"}


def varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number: int, content: bytes) -> bytes:
    """A protobuf field with a length."""
    return bytes([number << 3 | 2]) + varint(len(content)) + content


def log_of(line: bytes) -> bytes:
    pairs = json.loads(line, parse_int=str, parse_float=str).items()
    contents = (field(2, field(1, key.encode()) + field(2, text.encode())) for key, text in pairs)
    return field(1, b"\x08" + varint(int(time.time())) + b"".join(contents))


def post(target: str, headers: list[str], body: bytes) -> bytes:
    head = [f"POST {target} HTTP/1.1", "Host: default.127.0.0.1", f"Content-Length: {len(body)}"]
    return "\r\n".join([*head, *headers, "", ""]).encode() + body


def put_logs(lines: list[bytes], key_id: str, secret: str) -> bytes:
    log_group = b"".join(map(log_of, lines))
    body = bytes(cramjam.lz4.compress_block(log_group, store_size=False))
    digest, date = hashlib.md5(body).hexdigest().upper(), email.utils.formatdate(usegmt=True)
    signed = [
        "x-log-apiversion:0.6.0",
        f"x-log-bodyrawsize:{len(log_group)}",
        "x-log-compresstype:lz4",
        "x-log-signaturemethod:hmac-sha1",
    ]
    text = "\n".join(["POST", digest, CONTENT_TYPE, date, *signed, TARGET])
    signature = base64.b64encode(hmac.digest(secret.encode(), text.encode(), "sha1")).decode()
    headers = [
        f"Authorization: LOG {key_id}:{signature}",
        f"Content-MD5: {digest}",
        f"Content-Type: {CONTENT_TYPE}",
        f"Date: {date}",
    ]
    return post(TARGET, headers + signed, body)


def bulk(lines: list[bytes], key_id: str, secret: str) -> bytes:
    """In gzip at Filebeat's level."""
    action = json.dumps({"create": {"_index": f"{LOGSTORE}-2026.03.01"}}).encode() + b"\n"
    body = gzip.compress(b"".join(action + line for line in lines), compresslevel=1)
    headers = [f"Authorization: Bearer {key_id}:{secret}", "Content-Encoding: gzip"]
    return post("/_bulk?time_field=time", headers, body)


def push_protobuf(lines: list[bytes], key_id: str, secret: str) -> bytes:
    labels = ", ".join(f'{name}="{value}"' for name, value in LABELS.items())
    now = field(1, b"\x08" + varint(int(time.time())))
    entries = b"".join(field(2, now + field(2, line.rstrip())) for line in lines)
    body = cramjam.snappy.compress_raw(field(1, field(1, f"{{{labels}}}".encode()) + entries))
    headers = [f"Authorization: Bearer {key_id}:{secret}", f"Content-Type: {CONTENT_TYPE}"]
    return post(PUSH, headers, bytes(body))


def push_json(lines: list[bytes], key_id: str, secret: str) -> bytes:
    values = [[str(time.time_ns()), line.rstrip().decode()] for line in lines]
    body = json.dumps({"streams": [{"stream": LABELS, "values": values}]}, ensure_ascii=False)
    headers = [f"Authorization: Bearer {key_id}:{secret}", "Content-Type: application/json"]
    return post(PUSH, headers, body.encode())


PROTOCOLS: dict[str, Callable[[list[bytes], str, str], bytes]] = {
    it.__name__: it for it in [put_logs, bulk, push_protobuf, push_json]
}


async def client(port: int, requests: Iterator[bytes], waits: list[float]) -> None:
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    for request in requests:
        began = time.perf_counter()
        writer.write(request)
        head = await reader.readuntil(b"\r\n\r\n")
        length = re.search(rb"content-length: (\d+)", head)
        body = await reader.readexactly(int(length[1])) if length else b""
        waits.append(time.perf_counter() - began)
        if not head.startswith(b"HTTP/1.1 2"):
            raise RuntimeError(f"the write was refused: {head!r} {body!r}")
    writer.close()


async def main(
    path: str, protocol: str, group: int, copies: int, clients: int, port: int, **key: str
) -> None:
    requests = []
    with open(path, "rb") as lines:
        while some := list(itertools.islice(lines, group)):
            requests.append(PROTOCOLS[protocol](some, key["key_id"], key["secret"]))
    waits: list[float] = []
    queue, began = iter(requests * copies), time.perf_counter()
    await asyncio.gather(*(client(port, queue, waits) for _ in range(clients)))
    seconds = time.perf_counter() - began
    waits.sort()
    p50, p99 = (waits[len(waits) * percent // 100] for percent in (50, 99))
    print(json.dumps({"seconds": seconds, "p50": p50, "p99": p99}))


if __name__ == "__main__":
    asyncio.run(main(**json.loads(sys.argv[1])))
