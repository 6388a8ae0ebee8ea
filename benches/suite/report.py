"""Results as Markdown."""

import os
import platform
import re
import subprocess
from collections.abc import Iterable, Sequence
from importlib.metadata import version
from pathlib import Path
from types import ModuleType

from suite.bench import MIB, Usage

#: The default `--memory`, and the target for plain shipping.
MEMORY_MIB, SHIP_MEMORY_MIB = 256, 128
USAGE_HEADINGS = ["Time", "CPU", "Peak memory"]


def say(paragraph: str) -> None:
    print(paragraph, end="\n\n", flush=True)


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    lines = [f"| {' | '.join(row)} |" for row in (headings, *rows)]
    say("\n".join([lines[0], "|---" * len(headings) + "|", *lines[1:]]))


def targets(*rows: Sequence[str]) -> None:
    table(["Measure", "Result", "Target", "Verdict"], rows)


def at_most(measure: str, result: float, limit: float, unit: str = "") -> list[str]:
    return _verdict(measure, result, unit, f"at most {limit:g}", result <= limit)


def at_least(measure: str, result: float, limit: float) -> list[str]:
    return _verdict(measure, result, "", f"at least {limit:.3g}", result >= limit)


def within_memory(measure: str, usages: Iterable[Usage], mib: int = MEMORY_MIB) -> list[str]:
    return at_most(measure, max(usage.peak_bytes for usage in usages) / MIB, mib, " MiB")


def _verdict(measure: str, result: float, unit: str, target: str, is_met: bool) -> list[str]:
    shown = f"{result:.2f}" if result < 10 else f"{result:.0f}"
    return [measure, shown + unit, target + unit, "met" if is_met else "**missed**"]


def seconds(value: float) -> str:
    return f"{value:.2f} s" if value >= 0.1 else f"{value * 1000:.1f} ms"


def size(count: float) -> str:
    if count < MIB:
        return f"{count / 1024:.1f} KiB"
    return f"{count / MIB:,.{1 if count < 100 * MIB else 0}f} MiB"


def usage_cells(usage: Usage) -> list[str]:
    return [seconds(usage.seconds), seconds(usage.cpu_seconds), size(usage.peak_bytes)]


def usages(heading: str, results: dict[str, Usage]) -> None:
    table([heading, *USAGE_HEADINGS], ([name, *usage_cells(it)] for name, it in results.items()))


def title_of(module: ModuleType) -> str:
    return (module.__doc__ or "").splitlines()[0].rstrip(".")


def machine(directory: Path, records: int) -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    file_system = subprocess.check_output(["df", "--output=fstype", directory], text=True).split()
    return (
        f"Measured on {len(os.sched_getaffinity(0))} cores of "
        f"{model[1] if model else 'an unnamed processor'} ({platform.machine()}) with "
        f"{memory / (1 << 30):.0f} GiB of memory, Linux {platform.release().partition('-')[0]} "
        f"and {file_system[-1]}, at a load average of {os.getloadavg()[0]:.1f} beforehand. "
        f"The usual input is {records:,} records. The peers are DuckDB {version('duckdb')}, "
        f"ClickHouse {version('chdb-core')} (chdb) and Polars {version('polars')}."
    )
