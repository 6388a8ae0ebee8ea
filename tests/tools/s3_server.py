"""Runs SeaweedFS as an S3 server on loopback, with the bucket `test` and dummy keys.

Usage: s3_server.py WEED [DIRECTORY]

It prints the endpoint once the server works, and kills the server when standard input closes,
so also when its parent is killed. Started again on the same directory, the server has the same
endpoint and data. With no directory it uses a temporary one. Its Iceberg REST catalog listens on
the port after the endpoint's.
"""

import json
import random
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from botocore.exceptions import BotoCoreError, ClientError
from s3_client import BUCKET, KEY_ID, SECRET, connect

SERVICES = ("master", "volume", "filer", "s3", "iceberg")
# Each service also listens this far above its port.
GRPC_OFFSET = 10_000
START_SECONDS_MAX = 120


def free_ports() -> dict[str, int]:
    """Ports below the range that the kernel hands out, so that they stay free over a restart."""
    while True:
        first = random.randrange(12_000, 22_000)
        ports = {service: first + index for index, service in enumerate(SERVICES)}
        with suppress(OSError), ExitStack() as sockets:
            for port in ports.values():
                for offset in (0, GRPC_OFFSET):
                    sockets.enter_context(socket.socket()).bind(("127.0.0.1", port + offset))
            return ports


def command_line(weed: str, directory: Path, ports: dict[str, int]) -> list[str]:
    identity = {
        "name": "test",
        "credentials": [{"accessKey": KEY_ID, "secretKey": SECRET}],
        "actions": ["Admin", "Read", "Write", "List", "Tagging"],
    }
    (directory / "s3.json").write_text(json.dumps({"identities": [identity]}))
    settings = {
        "dir": directory,
        "ip": "127.0.0.1",
        "ip.bind": "127.0.0.1",
        "master.telemetry": "false",
        "master.volumeSizeLimitMB": 1024,
        "volume.max": 100,
        "volume.minFreeSpace": 0,
        "filer": "true",
        "filer.localSocket": "filer.sock",
        "s3": "true",
        "s3.config": directory / "s3.json",
        "s3.localSocket": "s3.sock",
        "s3.port.iceberg": ports["iceberg"],
        **{f"{service}.port": port for service, port in ports.items() if service != "iceberg"},
    }
    flags = [f"-{name}={value}" for name, value in settings.items()]
    return [weed, f"-logdir={directory}", "server", *flags]


def wait_until_writable(server: subprocess.Popen[bytes], endpoint: str, log: Path) -> None:
    client = connect(endpoint, timeout_seconds=2)
    deadline = time.monotonic() + START_SECONDS_MAX
    while server.poll() is None and time.monotonic() < deadline:
        with suppress(BotoCoreError, ClientError):
            # After a restart the bucket is there already.
            with suppress(ClientError):
                client.create_bucket(Bucket=BUCKET)
            # A new server takes one write and then holds all others until it is 15 seconds old.
            for _ in range(2):
                key = f"ready/{time.time_ns()}"
                client.put_object(Bucket=BUCKET, Key=key, Body=bytes(1 << 16))
                client.get_object(Bucket=BUCKET, Key=key)["Body"].read()
            return
        time.sleep(0.1)
    sys.exit(f"SeaweedFS did not start:\n{log.read_text(errors='replace')[-4000:]}")


@contextmanager
def running(weed: str, directory: Path) -> Iterator[str]:
    """Gives the endpoint of a server that keeps its data in `directory`."""
    saved, log = directory / "ports.json", directory / "server.log"
    ports: dict[str, int] = json.loads(saved.read_text()) if saved.exists() else free_ports()
    saved.write_text(json.dumps(ports))
    with log.open("wb") as output:
        server = subprocess.Popen(
            command_line(weed, directory, ports),
            cwd=directory,
            env={"HOME": str(directory)},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
        )
    try:
        endpoint = f"http://127.0.0.1:{ports['s3']}"
        wait_until_writable(server, endpoint, log)
        yield endpoint
    finally:
        # It takes over half a minute to obey SIGTERM.
        server.kill()
        server.wait()
        for service, port in ports.items():
            Path(f"/tmp/seaweedfs-{service}-grpc-{port + GRPC_OFFSET}.sock").unlink(missing_ok=True)


def main() -> None:
    weed, *kept = sys.argv[1:]
    for stop in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
        signal.signal(stop, lambda number, _frame: sys.exit(128 + number))
    place = nullcontext(kept[0]) if kept else TemporaryDirectory(prefix="logferry-s3-")
    with place as directory, running(weed, Path(directory).resolve()) as endpoint:
        print(endpoint, flush=True)
        sys.stdin.read()


if __name__ == "__main__":
    main()
