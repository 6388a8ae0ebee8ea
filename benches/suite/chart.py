"""Draws docs/benchmarks.svg from the first table of docs/benchmarks.md.

python3 benches/suite/chart.py
"""

from html import escape
from pathlib import Path
from typing import NamedTuple

DOCS = Path(__file__).resolve().parents[2] / "docs"
WIDTH, ROW_HEIGHT, GROUP_GAP, BAR_WIDTH = 760, 22, 12, 200
TIME_LEFT, MEMORY_LEFT = 210, 480
OURS, THEIRS = "#2563eb", "#9ca3af"


class Result(NamedTuple):
    output: str
    program: str
    time: str
    memory: str


def read_results(page: str) -> list[Result]:
    """The rows that can be compared, which leaves out logferry's other rows."""
    table = page[page.index("| Output | Program |") :].partition("\n\n")[0]
    rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in table.splitlines()[2:]]
    return [
        Result(output, program.replace(",", " ").split()[0], time, memory)
        for output, program, time, _, memory, _ in rows
        if program == "logferry, whole" or "logferry" not in program
    ]


def amount(figure: str) -> float:
    return float(figure.split()[0].replace(",", ""))


def text(x: float, y: float, words: str, weight: str = "normal") -> str:
    return f'<text x="{x:.0f}" y="{y + 13:.0f}" font-weight="{weight}">{escape(words)}</text>'


def bar(x: int, y: int, figure: str, largest: float, color: str) -> str:
    width = BAR_WIDTH * amount(figure) / largest
    shape = f'<rect x="{x}" y="{y}" width="{width:.1f}" height="16" fill="{color}"/>'
    return shape + text(x + width + 6, y, figure)


def draw(results: list[Result]) -> str:
    longest = max(amount(result.time) for result in results)
    largest = max(amount(result.memory) for result in results)
    parts = [text(TIME_LEFT, 10, "Time", "bold"), text(MEMORY_LEFT, 10, "Peak memory", "bold")]
    y, group = 24, ""
    for result in results:
        if result.output != group:
            y, group = y + GROUP_GAP, result.output
            parts.append(text(12, y, group, "bold"))
        color = OURS if result.program == "logferry" else THEIRS
        parts.append(text(125, y, result.program))
        parts.append(bar(TIME_LEFT, y, result.time, longest, color))
        parts.append(bar(MEMORY_LEFT, y, result.memory, largest, color))
        y += ROW_HEIGHT
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{y + 8}" '
        'font-family="sans-serif" font-size="13" fill="#111827">'
    )
    background = '<rect width="100%" height="100%" fill="white"/>'
    return "\n".join([opening, background, *parts, "</svg>\n"])


if __name__ == "__main__":
    (DOCS / "benchmarks.svg").write_text(draw(read_results((DOCS / "benchmarks.md").read_text())))
