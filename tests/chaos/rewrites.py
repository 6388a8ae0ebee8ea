"""Compacts, erases and corrects while the jobs run, and remembers what must then be there."""

import contextlib
import random
import subprocess
import time
from collections import Counter, defaultdict

from deployment import COMMAND_TIMEOUT_SECONDS, ChaosError, Deployment
from oracle import Rewritten, objects_in, records_in

BUCKETS = ["web", "files", "clean"]
ROWS_AT_ONCE = 6
#: What a command may fail with beside servers that are frozen and killed. It is then run again.
EXCUSES = ["begun and not finished", "another process", "not in the ledger"]


class Rewriter:
    """Each command is killed a few times, and then run until it succeeds."""

    def __init__(self, deployment: Deployment) -> None:
        self.deployment = deployment
        self.done: defaultdict[str, Rewritten] = defaultdict(Rewritten)
        self.counts: Counter[str] = Counter()

    def compact(self, rng: random.Random) -> None:
        self.insist(rng, "compact", f"{rng.choice(BUCKETS)}-archive")
        self.counts["compactions"] += 1

    def erase(self, rng: random.Random) -> None:
        bucket = rng.choice(BUCKETS)
        if numbers := self.rewrite(rng, bucket, "--delete"):
            self.done[bucket].erased.update(numbers)
            self.counts["erasures"] += 1

    def correct(self, rng: random.Random) -> None:
        """Adds its own number to a list in each row, which shows how often the row met it."""
        bucket, number = rng.choice(BUCKETS), self.counts["corrections"]
        program = f".corrections = push(array(.corrections) ?? [], {number})"
        if numbers := self.rewrite(rng, bucket, "--vrl", program):
            for row in numbers:
                self.done[bucket].corrections.setdefault(row, []).append(number)
            self.counts["corrections"] += 1

    def rewrite(self, rng: random.Random, bucket: str, *action: str) -> set[int]:
        """Applies `action` to some rows that are in the table, and returns their numbers."""
        seen = set[int]()
        paths = objects_in(self.deployment.folder / "out" / bucket)
        for path in rng.sample(paths, min(len(paths), ROWS_AT_ONCE)):
            with contextlib.suppress(FileNotFoundError):
                seen.add(int(rng.choice(records_in(path))["n"]))
        query = " or ".join(f"n = {it}" for it in sorted(seen))
        command = ["rewrite", f"{bucket}-archive", "--where", query]
        # A function is not applied to an object that is in the bucket and not yet in the ledger.
        if not seen or ("--vrl" in action and self.count_in_ledger(*command) != len(seen)):
            return set()
        self.insist(rng, *command, *action)
        return seen

    def count_in_ledger(self, *command: str) -> int:
        return int(self.deployment.call(*command, "--vrl", ".", "--dry-run")["rows_matched"])

    def insist(self, rng: random.Random, *arguments: str) -> None:
        deadline, kills = time.monotonic() + COMMAND_TIMEOUT_SECONDS, rng.choice([0, 1, 3])
        log, out = (self.deployment.folder / f"rewrite.{it}" for it in ("log", "out"))
        while time.monotonic() < deadline:
            logged = log.stat().st_size if log.exists() else 0
            process = self.deployment.spawn("rewrite", *arguments)
            try:
                code = process.wait(rng.uniform(0, 0.4) if kills else COMMAND_TIMEOUT_SECONDS)
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()
                kills = max(kills - 1, 0)
                self.counts["killed commands"] += 1
                continue
            said = log.read_bytes()[logged:].decode() + out.read_text()
            # A run that was killed may have got to its end.
            if code == 0 or "was applied to these partitions" in said:
                return
            if code != 1 or not any(excuse in said for excuse in EXCUSES):
                raise ChaosError(f"`{' '.join(arguments)}` exited {code}: {said[:2000]}")
            self.counts["repeated commands"] += 1
            time.sleep(0.5)
        raise ChaosError(f"`{' '.join(arguments)}` never succeeds; see rewrite.log")
