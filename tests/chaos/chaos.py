"""Runs a logferry binary under kills, freezes, splits, edits and rewrites, and checks every output.

Two servers on one home take records over HTTP, follow a rotating log, transform it and ship it.
The exit code is 1 if any output differs from what was sent. The seed fixes the choice of faults,
but not their timing.
"""

import argparse
import random
import resource
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from deployment import GRACE_SECONDS, JOBS, LOGSTORES, ChaosError, Deployment, Server
from oracle import MarkerObserver, check_records
from rewrites import Rewriter
from senders import FileLogger, HttpSender

WRITABLE_SHARDS_MAX = 4
START_TIMEOUT_SECONDS = 120


class Chaos:
    """One run. The main thread kills and freezes, beside the senders and an operator."""

    def __init__(self, deployment: Deployment, seed: int) -> None:
        self.deployment = deployment
        self.rng, self.operator_rng = random.Random(f"{seed} faults"), random.Random(f"{seed} jobs")
        self.counts: Counter[str] = Counter()
        self.is_over = threading.Event()
        deployment.edit_jobs(self.rng)
        key = deployment.call("key", "create", "chaos", "--write", "web")
        self.logger = FileLogger(deployment.folder / "logs", random.Random(f"{seed} file"))
        deployment.call("run", "jobs.toml", "--drain")
        self.servers = [Server(deployment, f"server-{n}", workers=n) for n in (1, 2)]
        token = f"{key['id']}:{key['secret']}"
        self.sender = HttpSender(self.servers, token, random.Random(f"{seed} http"))
        self.rewriter, self.rewriter_rng = Rewriter(deployment), random.Random(f"{seed} rewrites")
        self.observers = [
            MarkerObserver(deployment.folder / "out/web", lambda _number, _end: False),
            MarkerObserver(deployment.folder / "out/clean", self.was_logged_late),
        ]

    def was_logged_late(self, number: int, period_end: float) -> bool:
        return self.logger.times[number][1] >= period_end + GRACE_SECONDS

    def run(self, kills: int) -> None:
        steps = [self.sender.step, self.logger.step, self.operate, self.rewrite]
        steps += [self.observe_markers]
        try:
            with ThreadPoolExecutor(len(steps)) as pool:
                tasks = [pool.submit(self.repeat, step) for step in steps]
                try:
                    self.inject_faults(kills, tasks)
                finally:
                    self.is_over.set()
            for task in tasks:
                task.result()
            for server in self.servers:
                server.kill(restart=False)
        finally:
            for server in self.servers:
                server.process.kill()
                server.process.wait()

    def repeat(self, step: Callable[[], None]) -> None:
        while not self.is_over.is_set():
            step()

    def inject_faults(self, kills: int, tasks: list[Future[None]]) -> None:
        # Runs of kills hit one server, so that the other lives long enough to hold old files open.
        victim = self.servers[0]
        while self.counts["kills"] < kills and not any(task.done() for task in tasks):
            if self.rng.random() < 0.08:
                victim = self.rng.choice(self.servers)
            if self.rng.random() < 0.15:
                self.deployment.edit_jobs(self.rng)
                self.counts["edits"] += 1
            frozen = self.rng.choice(self.servers) if self.rng.random() < 0.15 else None
            if frozen:
                self.freeze(frozen)
            # On a busy machine every kill would otherwise land in the start-up.
            if self.rng.random() < 0.9:
                self.await_start(victim)
            time.sleep(self.rng.uniform(0, self.rng.choice([0.05, 0.3, 0.3, 1])))
            victim.kill()
            self.counts["kills"] += 1

    def freeze(self, server: Server) -> None:
        server.process.send_signal(signal.SIGSTOP)
        try:
            time.sleep(self.rng.choice([0.2, 1, 4]))
        finally:
            server.process.send_signal(signal.SIGCONT)
        self.counts["freezes"] += 1

    def await_start(self, server: Server) -> None:
        deadline = time.monotonic() + START_TIMEOUT_SECONDS
        while server.port() is None and server.process.poll() is None:
            if time.monotonic() > deadline:
                raise ChaosError(f"{server.name} does not start")
            time.sleep(0.01)

    def operate(self) -> None:
        """One of the things that people do to a running system."""
        rng = self.operator_rng
        if not self.is_over.wait(rng.uniform(0, 6)):
            rng.choice([self.reshard, self.reshard, self.stop_and_start, self.drain_beside])(rng)

    def rewrite(self) -> None:
        rng, rewriter = self.rewriter_rng, self.rewriter
        if not self.is_over.wait(rng.uniform(0, 1.5)):
            rng.choice([rewriter.compact, rewriter.erase, rewriter.correct])(rng)

    def reshard(self, rng: random.Random) -> None:
        name = rng.choice(LOGSTORES)
        shards = self.deployment.call("logstore", "show", name)["shards"]
        writable = sorted(
            (it for it in shards if it["status"] == "readwrite"), key=lambda it: it["begin_key"]
        )
        is_split = rng.randint(1, WRITABLE_SHARDS_MAX - 1) >= len(writable)
        action, shard = (
            ("split", rng.choice(writable)) if is_split else ("merge", rng.choice(writable[:-1]))
        )
        self.deployment.call("logstore", action, name, str(shard["shard"]))
        self.counts[f"{action}s"] += 1

    def stop_and_start(self, rng: random.Random) -> None:
        job = rng.choice(JOBS)
        self.deployment.call("job", "stop", job)
        self.is_over.wait(rng.uniform(0, 2))
        self.deployment.call("job", "start", job)
        self.counts["stops"] += 1

    def drain_beside(self, _: random.Random) -> None:
        drain = self.deployment.spawn("drain", "run", "jobs.toml", "--drain", "-w", "1")
        try:
            # It exits 1 if it comes upon an archive or a copy that is half made.
            if drain.wait(timeout=30) not in (0, 1):
                raise ChaosError(f"a drain exited with {drain.returncode}; see drain.log")
        except subprocess.TimeoutExpired:
            drain.kill()
            drain.wait()
        self.counts["drains"] += 1

    def observe_markers(self) -> None:
        for observer in self.observers:
            observer.poll()
        self.is_over.wait(0.5)

    def check(self) -> list[str]:
        """Drains what is left, and returns every difference."""
        self.counts["markers seen under faults"] = sum(len(it.first) for it in self.observers)
        # The last periods must be over before a drain can mark them.
        time.sleep(GRACE_SECONDS + 1.5)
        self.deployment.call("run", "jobs.toml", "--drain")
        out, logged = self.deployment.folder / "out", len(self.logger.times)
        self.counts.update({"records posted": self.sender.sent, "records logged": logged})
        rewritten = self.rewriter.done
        differences = [
            *check_records(out / "web", self.sender.sent, rewritten["web"], is_enriched=False),
            *check_records(out / "files", logged, rewritten["files"], is_enriched=False),
            *check_records(out / "clean", logged, rewritten["clean"], is_enriched=True),
            *(difference for observer in self.observers for difference in observer.check()),
        ]
        for job in (job for job in JOBS if job.endswith("-archive")):
            try:
                self.deployment.call("verify", job)
            except ChaosError as error:
                differences.append(str(error))
        return differences


def main() -> int:
    parser = argparse.ArgumentParser(prog="tests/chaos/run", description=__doc__)
    parser.add_argument("binary", type=Path, help="the logferry to test")
    parser.add_argument("--kills", type=int, default=100, help="how many (default: 100)")
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    parser.add_argument("--keep", action="store_true", help="keep the folder after a success too")
    arguments = parser.parse_args()
    if shutil.which(arguments.binary.resolve()) is None:
        parser.error(f"{arguments.binary} is not a program")

    folder = Path(tempfile.mkdtemp(prefix="logferry-chaos-"))
    print(f"seed {arguments.seed}, in {folder}", flush=True)
    try:
        chaos = Chaos(Deployment(arguments.binary.resolve(), folder), arguments.seed)
        chaos.run(arguments.kills)
        differences = chaos.check()
        counts = chaos.counts + chaos.sender.counts + chaos.logger.counts + chaos.rewriter.counts
        print(", ".join(f"{count} {what}" for what, count in sorted(counts.items())))
    except (ChaosError, subprocess.TimeoutExpired) as error:
        differences = [str(error)]
    usages = [resource.getrusage(it) for it in (resource.RUSAGE_CHILDREN, resource.RUSAGE_SELF)]
    binary, own = (usage.ru_utime + usage.ru_stime for usage in usages)
    print(f"CPU: {binary:.1f} s in logferry, {own:.1f} s in this program")
    print("\n".join(differences) or "no differences")
    if not differences and not arguments.keep:
        shutil.rmtree(folder)
    return 1 if differences else 0


if __name__ == "__main__":
    sys.exit(main())
