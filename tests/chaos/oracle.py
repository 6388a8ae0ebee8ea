"""Compares the buckets with what the senders know. Each check returns the differences it finds."""

import gzip
import json
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any

from senders import key_of

MARKER = "_SUCCESS"


def records_in(path: Path) -> list[dict[str, Any]]:
    content = path.read_bytes()
    text = gzip.decompress(content) if path.suffix == ".gz" else content
    return [json.loads(line) for line in text.splitlines()]


def objects_in(folder: Path) -> list[Path]:
    """The files that a query engine would read."""
    files = [path for path in folder.rglob("*") if path.is_file()]
    is_hidden = (".", "_")
    return [
        path
        for path in files
        if not any(part.startswith(is_hidden) for part in path.relative_to(folder).parts)
    ]


@dataclass
class Rewritten:
    """What rewrites have done to one bucket's records, by their numbers."""

    erased: set[int] = field(default_factory=set)
    corrections: dict[int, list[int]] = field(default_factory=dict)


def check_records(bucket: Path, sent: int, rewritten: Rewritten, is_enriched: bool) -> list[str]:
    """The bucket must hold the records numbered below `sent`, once each, as rewrites left them."""
    records = [record for path in objects_in(bucket) for record in records_in(path)]
    seen = Counter(int(record.get("n", -1)) for record in records)
    kinds = {
        "missing": list(set(range(sent)) - seen.keys() - rewritten.erased),
        "there although erased": list(rewritten.erased & seen.keys()),
        "not corrected once each time": [
            int(record["n"])
            for record in records
            if "n" in record
            and record.get("corrections") != rewritten.corrections.get(int(record["n"]))
        ],
        "repeated": [number for number, count in seen.items() if count > 1],
        "never sent": [number for number in seen if not 0 <= number < sent],
        "altered": [
            int(record["n"])
            for record in records
            if "n" in record
            and (record["key"], "enriched" in record) != (key_of(int(record["n"])), is_enriched)
        ],
    }
    return [
        f"{bucket.name}: {len(numbers)} records {kind}, such as {sorted(numbers)[:5]}"
        for kind, numbers in kinds.items()
        if numbers
    ]


class MarkerObserver:
    """Reads each marker of a bucket when it first appears, as a scheduler would."""

    def __init__(self, bucket: Path, is_late: Callable[[int, float], bool]) -> None:
        """`is_late` says whether a record may be missing from the first marker of a period."""
        self.bucket = bucket
        self.is_late = is_late
        # For each period's folder, the records that its first marker promised.
        self.first: dict[Path, set[int]] = {}
        self.differences: list[str] = []

    def poll(self) -> None:
        for folder in self.bucket.glob("*/*"):
            if folder not in self.first and (folder / MARKER).exists():
                self.first[folder] = self.promised(folder)

    def promised(self, folder: Path) -> set[int]:
        text = (folder / MARKER).read_text()
        marker, numbers = json.loads(text), set[int]()
        for listed in marker["objects"]:
            path, records = self.bucket / listed["key"], []
            try:
                records = records_in(path)
            except FileNotFoundError:
                # A replace writes the marker again before it deletes an object.
                if (folder / MARKER).read_text() != text:
                    return self.promised(folder)
            if len(records) != listed["rows"]:
                self.differences.append(f"{path}: {len(records)} rows, but its marker has {listed}")
            numbers.update(int(record.get("n", -1)) for record in records)
        if marker["rows"] != sum(listed["rows"] for listed in marker["objects"]):
            self.differences.append(f"{folder / MARKER}: its total is not that of its objects")
        return numbers

    def check(self) -> list[str]:
        """After the last drain: every period is marked, completely, and none was marked early."""
        for folder in sorted({path.parent for path in objects_in(self.bucket)}):
            if not (folder / MARKER).exists():
                self.differences.append(f"{folder}: no marker")
                continue
            stored = {
                int(it.get("n", -1)) for path in objects_in(folder) for it in records_in(path)
            }
            if self.promised(folder) != stored:
                self.differences.append(f"{folder}: the marker does not list all its records")
            end = datetime.fromisoformat(json.loads((folder / MARKER).read_text())["period_end"])
            unlisted = stored - self.first.get(folder, stored)
            owed = sorted(it for it in unlisted if not self.is_late(it, end.timestamp()))
            if owed:
                self.differences.append(f"{folder}: marked before it had records {owed[:5]}")
        return self.differences
