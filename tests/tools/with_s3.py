"""Runs a command with a fresh S3 server and the LOGFERRY_TEST_* variables, and exits as it does.

Usage: with_s3.py WEED COMMAND...

The command gets none of the user's own cloud or logferry settings.
"""

import os
import signal
import subprocess
import sys
from pathlib import Path


def main() -> int:
    weed, *command = sys.argv[1:]
    for stop in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
        signal.signal(stop, lambda number, _frame: sys.exit(128 + number))
    start = [sys.executable, str(Path(__file__).with_name("s3_server.py")), weed]
    # The server ends when this pipe closes, however this process ends.
    with subprocess.Popen(start, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        assert server.stdout is not None
        endpoint = server.stdout.readline().decode().strip()
        if not endpoint:
            return 1
        environment = {
            name: value
            for name, value in os.environ.items()
            if name.startswith("LOGFERRY_TEST_")
            or not name.startswith(("AWS_", "OSS_", "LOGFERRY_"))
        }
        environment.update(
            LOGFERRY_TEST_PYTHON=sys.executable,
            LOGFERRY_TEST_S3=endpoint,
            LOGFERRY_TEST_WEED=weed,
            LOGFERRY_TEST_PROGRAMS=str(Path(weed).parents[1]),
        )
        return subprocess.call(command, env=environment)


if __name__ == "__main__":
    sys.exit(main())
