"""The writers of records. Each remembers what it has sent, which is what the outputs must hold."""

import contextlib
import gzip
import http.client
import json
import random
import shutil
import time
from collections import Counter
from pathlib import Path

from deployment import ChaosError, Server

# A reader can see a write in part, but only up to the end of a page. With lines that divide a
# page, a drain never takes half a line for a whole one.
LINE_BYTES = 128
DELIVERY_TIMEOUT_SECONDS = 300


def key_of(number: int) -> str:
    return f"k{number % 17}"


def line(number: int, seconds: int) -> bytes:
    record = {"n": number, "key": key_of(number), "time": seconds}
    return json.dumps(record).ljust(LINE_BYTES - 1).encode() + b"\n"


class HttpSender:
    """Posts numbered records, and repeats each request under its idempotency key until a 200."""

    def __init__(self, servers: list[Server], token: str, rng: random.Random) -> None:
        self.servers = servers
        self.token = token
        self.rng = rng
        self.sent = 0
        self.counts: Counter[str] = Counter()

    def step(self) -> None:
        numbers = range(self.sent, self.sent + self.rng.choice([1, 3, 20]))
        body = b"".join(line(number, int(time.time())) for number in numbers)
        deadline = time.monotonic() + DELIVERY_TIMEOUT_SECONDS
        # Now and then a reply is taken as lost, though it came.
        replies_wanted = self.rng.choice([1, 1, 1, 2])
        while replies_wanted > 0:
            if self.post(self.rng.choice(self.servers), f"from-{self.sent}", body):
                replies_wanted -= 1
            elif time.monotonic() > deadline:
                raise ChaosError(f"no server takes the records from {self.sent}")
            else:
                self.counts["repeated requests"] += 1
                time.sleep(0.02)
        self.sent = numbers.stop
        time.sleep(self.rng.uniform(0, 0.1))

    def post(self, server: Server, key: str, body: bytes) -> bool:
        headers = {"Authorization": f"Bearer {self.token}", "Idempotency-Key": key}
        try:
            with contextlib.closing(server.connect()) as connection:
                connection.request("POST", "/ingest/web?key_field=key", body, headers)
                response = connection.getresponse()
                said = response.read()
        except (OSError, http.client.HTTPException):
            return False
        if 400 <= response.status < 500:
            raise ChaosError(f"a good request got {response.status}: {said!r}")
        return response.status == 200


class FileLogger:
    """Appends numbered records to app.log, and rotates and compresses it as logrotate does."""

    def __init__(self, folder: Path, rng: random.Random) -> None:
        folder.mkdir()
        self.log = folder / "app.log"
        self.rng = rng
        self.uncompressed: list[Path] = []
        # For each record: its event time, and when it was in the file.
        self.times: list[tuple[int, float]] = []
        self.counts: Counter[str] = Counter()
        self.append(self.log)

    def step(self) -> None:
        chance = self.rng.random()
        if chance < 0.03:
            self.rotate()
        elif chance < 0.1 and self.uncompressed:
            self.compress(self.uncompressed.pop(0))
        self.append(self.log)

    def pause(self) -> None:
        time.sleep(self.rng.uniform(0, 0.1))

    def append(self, path: Path) -> None:
        first, count, seconds = len(self.times), self.rng.choice([1, 3, 20]), int(time.time())
        with path.open("ab", buffering=0) as file:
            file.write(b"".join(line(number, seconds) for number in range(first, first + count)))
        self.times += [(seconds, time.time())] * count
        self.pause()

    def write_in_halves(self, path: Path, content: bytes) -> None:
        half = self.rng.randint(0, len(content))
        with path.open("wb", buffering=0) as file:
            for piece in (content[:half], content[half:]):
                file.write(piece)
                self.pause()

    def rotate(self) -> None:
        self.counts["rotations"] += 1
        rotated = self.log.with_name(f"app.log.{self.counts['rotations']}")
        if self.rng.random() < 0.7:
            self.log.rename(rotated)
            # The application has yet to reopen its log.
            self.append(rotated)
        else:
            self.write_in_halves(rotated, self.log.read_bytes())
            self.log.write_bytes(b"")
        self.uncompressed.append(rotated)

    def compress(self, path: Path) -> None:
        self.counts["archives"] += 1
        archive = path.with_name(path.name + ".gz")
        self.write_in_halves(archive, gzip.compress(path.read_bytes()))
        shutil.copystat(path, archive)
        path.unlink()
