"""The system under test: one home, its jobs, and two servers that both run all of them."""

import http.client
import json
import os
import random
import re
import signal
import subprocess
import threading
from pathlib import Path
from typing import Any

LOGSTORES = ["web", "files", "clean"]
JOBS = ["tail", "enrich", "web-archive", "files-archive", "clean-archive"]
GRACE_SECONDS = 2
COMMAND_TIMEOUT_SECONDS = 600

JOB_FILE = """
[[ingest]]
name = "tail"
logstore = "files"
paths = ["logs/app.log*"]
format = "jsonl"
time_field = "time"
topic = "edit-{edit}"

[[etl]]
name = "enrich"
logstore = "files"
target = "clean"
key_field = "key"
function = {{ vrl = ".enriched = true; .edit = {edit}" }}
interval = "{etl_interval}ms"

[[ship]]
name = "web-archive"
logstore = "web"
bucket = "out/web"
compression = "gzip"
interval = "{ship_interval}s"
size = "{size}KiB"
partition = "%Y%m%d/%H%M%S/part"
partition_time = "receive"
markers = true
compact = true

[[ship]]
name = "files-archive"
logstore = "files"
bucket = "out/files"
interval = "{ship_interval}s"
size = "{size}KiB"
compact = {compact}

[[ship]]
name = "clean-archive"
logstore = "clean"
bucket = "out/clean"
interval = "{ship_interval}s"
partition = "%Y%m%d/%H%M%S/part"
partition_time = "event"
markers = true
grace = "{grace}s"
"""


class ChaosError(Exception):
    """The binary did something that no fault excuses."""


class Deployment:
    """A folder with a home, a job file, logs and buckets."""

    def __init__(self, binary: Path, folder: Path) -> None:
        self.binary = binary
        self.folder = folder
        self.edits = 0

    def edit_jobs(self, rng: random.Random) -> None:
        """Writes new settings. The next process to start stores them, under the running ones."""
        self.edits += 1
        text = JOB_FILE.format(
            edit=self.edits,
            etl_interval=rng.choice([100, 500, 1000]),
            ship_interval=rng.choice([1, 2]),
            size=rng.choice([4, 64, 1024]),
            compact=rng.choice(["true", "false"]),
            grace=GRACE_SECONDS,
        )
        (self.folder / "jobs.new").write_text(text)
        (self.folder / "jobs.new").replace(self.folder / "jobs.toml")

    def spawn(self, name: str, *arguments: str) -> subprocess.Popen[bytes]:
        """Starts a command whose output goes to NAME.out, and whose messages add to NAME.log."""
        out, log = self.folder / f"{name}.out", self.folder / f"{name}.log"
        with out.open("wb") as stdout, log.open("ab") as stderr:
            return subprocess.Popen(
                [self.binary, *arguments],
                cwd=self.folder,
                env={"PATH": os.environ["PATH"]},
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
            )

    def call(self, *arguments: str) -> Any:
        """The JSON result of a command that must succeed."""
        result = subprocess.run(
            [self.binary, *arguments, "--json"],
            cwd=self.folder,
            env={"PATH": os.environ["PATH"]},
            capture_output=True,
            text=True,
            timeout=COMMAND_TIMEOUT_SECONDS,
        )
        if result.returncode != 0:
            said = (result.stderr + result.stdout)[:2000]
            raise ChaosError(f"`{' '.join(arguments)}` exited {result.returncode}: {said}")
        return json.loads(result.stdout)


class Server:
    """One `serve` process, which is started again after each kill."""

    def __init__(self, deployment: Deployment, name: str, workers: int) -> None:
        self.deployment = deployment
        self.name = name
        self.arguments = ["serve", "jobs.toml", "--listen", "127.0.0.1:0", "-w", str(workers)]
        # Held to connect and to kill, so that nobody connects to a port that has been given up.
        self.lock = threading.Lock()
        self.process = deployment.spawn(name, *self.arguments)

    def port(self) -> int | None:
        """Where it listens, once it has started."""
        said = (self.deployment.folder / f"{self.name}.out").read_text()
        found = re.search(r"127\.0\.0\.1:(\d+)\D", said)
        return int(found[1]) if found and self.process.poll() is None else None

    def connect(self) -> http.client.HTTPConnection:
        with self.lock:
            port = self.port()
            if port is None:
                raise ConnectionRefusedError
            connection = http.client.HTTPConnection("127.0.0.1", port, timeout=1)
            connection.connect()
            return connection

    def kill(self, restart: bool = True) -> None:
        """Fails unless the process was alive, and the signal is what ended it."""
        with self.lock:
            self.process.kill()
            code = self.process.wait()
            if code != -signal.SIGKILL:
                raise ChaosError(f"{self.name} had exited by itself with {code}; see its log")
            if restart:
                self.process = self.deployment.spawn(self.name, *self.arguments)
