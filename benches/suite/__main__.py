"""Runs benchmark subjects, and prints their results as Markdown on standard output.

The exit code is 1 if a run fails or an output is wrong. A missed target is only reported.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from suite import report
from suite.bench import CACHE, ROOT, Bench, BenchError, build
from suite.subjects import (
    cluster,
    compact,
    etl,
    event_time,
    files,
    iceberg,
    idle,
    inputs,
    kafka,
    peers,
    s3,
    scale,
    search,
    server,
    shapes,
)

SUBJECTS = {
    module.__name__.rpartition(".")[2].replace("_", "-"): module
    for module in (
        peers,
        etl,
        cluster,
        event_time,
        inputs,
        files,
        kafka,
        server,
        shapes,
        search,
        compact,
        scale,
        s3,
        iceberg,
        idle,
    )
}


def parse_arguments() -> argparse.Namespace:
    titles = [f"  {name:12}{report.title_of(module)}" for name, module in SUBJECTS.items()]
    parser = argparse.ArgumentParser(
        prog="benches/run",
        description=__doc__,
        epilog="\n".join(["subjects:", *titles]),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("names", nargs="*", metavar="NAME", help="subjects (default: all)")
    parser.add_argument("--records", type=int, default=2_000_000, help="the usual input's size")
    parser.add_argument("--rounds", type=int, help="in place of each subject's own number")
    parser.add_argument("--binary", type=Path, help="measure this logferry, and do not build it")
    parser.add_argument("--no-heading", action="store_true", help="leave out the hardware")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(SUBJECTS):
        parser.error(f"no subject {min(unknown)}; there are {', '.join(SUBJECTS)}")
    if arguments.records < 100_000 or (arguments.rounds is not None and arguments.rounds < 1):
        parser.error("give at least 100000 records and 1 round")
    return arguments


def run_beside_s3(name: str, bench: Bench) -> bool:
    """Only a subject that needs the S3 server has it running, since it takes CPU time."""
    command = [str(ROOT / "tests/run"), "--exec", sys.executable, "-m", "suite", name]
    command += ["--no-heading", f"--binary={bench.binary}", f"--records={bench.records}"]
    command += [f"--rounds={bench.rounds}"] if bench.rounds else []
    return subprocess.call(command) == 0


def run_subject(name: str, bench: Bench) -> bool:
    module = SUBJECTS[name]
    if module is s3 and "LOGFERRY_TEST_S3" not in os.environ:
        return run_beside_s3(name, bench)
    began = time.monotonic()
    report.say(f"### {report.title_of(module)}")
    try:
        module.run(bench)
    except BenchError as error:
        report.say(f"**Failed:** {error}")
        return False
    print(f"benches/run: {name} took {time.monotonic() - began:.0f} s", file=sys.stderr)
    return True


def main() -> int:
    arguments = parse_arguments()
    binary = arguments.binary.resolve() if arguments.binary else build("logferry")
    # Thread settings do not bind helper threads, so everything is held to the same two cores.
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    CACHE.mkdir(parents=True, exist_ok=True)
    if not arguments.no_heading:
        report.say(report.machine(CACHE, arguments.records))
    has_passed = True
    for name in arguments.names or SUBJECTS:
        work = Path(tempfile.mkdtemp(prefix="work-", dir=CACHE))
        try:
            has_passed &= run_subject(
                name, Bench(binary, work, arguments.records, arguments.rounds)
            )
        finally:
            shutil.rmtree(work)
    return 0 if has_passed else 1


if __name__ == "__main__":
    sys.exit(main())
