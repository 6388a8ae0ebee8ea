"""Against DuckDB, ClickHouse and Polars.

Each peer that can write a format is tried once. The fastest, and the one that the target names,
then run in turn with logferry. A peer's clock runs only for its query, and it does not sync.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from suite import check, corpus, report
from suite.bench import THREADS, Bench, Usage, call, typical
from suite.corpus import Corpus
from suite.product import LOGSTORE, Home, bytes_in, remove, ship_job

CLICKHOUSE_TYPES = {
    "string": "String",
    "int32": "Int32",
    "int64": "Int64",
    "double": "Float64",
    "timestamp": "DateTime64(6, \\'UTC\\')",
}
CLICKHOUSE_SETTINGS = (
    f"max_threads = {THREADS}, max_parsing_threads = {THREADS}, "
    "date_time_input_format = 'best_effort', date_time_output_format = 'iso', "
    "precise_float_parsing = 1, output_format_json_quote_64bit_integers = 0, "
    "output_format_json_escape_forward_slashes = 0, "
    "output_format_parquet_compression_method = 'zstd', "
    "output_format_orc_compression_method = 'zstd'"
)


@dataclass(frozen=True)
class Output:
    format: str
    codec: str
    file_name: str
    duckdb_options: str | None
    clickhouse_format: str
    #: The target for the whole path, as a share of the time of `rival`, or of the fastest peer.
    share_max: float
    rival: str | None = None


OUTPUTS = {
    "Parquet, zstd": Output(
        "parquet", "zstd", "peer.parquet", "FORMAT parquet", "Parquet", 0.6, "DuckDB"
    ),
    "JSON, zstd": Output("json", "zstd", "peer.json.zst", "FORMAT json", "JSONEachRow", 0.55),
    "ORC, zstd": Output("orc", "zstd", "peer.orc", None, "ORC", 0.45),
    "CSV, gzip": Output("csv", "gzip", "peer.csv.gz", "FORMAT csv, HEADER false", "CSV", 1),
}
Peer = Callable[[Corpus, Output, Path], Usage]


def timed(tool: str, **request: object) -> Usage:
    answer, process = call(tool, **request)
    return Usage(answer["seconds"], answer["cpu_seconds"], process.peak_bytes)


def duckdb(source: Corpus, output: Output, path: Path) -> Usage:
    options = f"{output.duckdb_options}, COMPRESSION {output.codec}"
    query = f"COPY {check.rows_of(source)} TO '{remove(path)}' ({options})"
    # logferry keeps order only within a shard, so DuckDB need not keep it either.
    return timed("tools.duck", setup="SET preserve_insertion_order = false", query=query)


def clickhouse(source: Corpus, output: Output, path: Path) -> Usage:
    types = ", ".join(f"{name} {CLICKHOUSE_TYPES[kind]}" for name, kind in source.columns.items())
    query = (
        f"INSERT INTO FUNCTION file('{remove(path)}', {output.clickhouse_format}) "
        f"SETTINGS {CLICKHOUSE_SETTINGS} "
        f"SELECT * FROM file('{source.path}', JSONEachRow, '{types}')"
    )
    return timed("tools.clickhouse", query=query)


def polars(source: Corpus, output: Output, path: Path) -> Usage:
    settings = {"columns": source.columns, "format": output.format, "codec": output.codec}
    return timed("tools.frames", source=source.path, path=remove(path), **settings)


def compare(bench: Bench, source: Corpus, name: str) -> tuple[list[list[str]], list[list[str]]]:
    """The rows of one output in the table of results, and in that of targets."""
    output, home, bucket = OUTPUTS[name], Home(bench), bench.work / "bucket"
    settings = {"format": output.format, "compression": output.codec}
    peers: dict[str, Peer] = {"DuckDB": duckdb, "Polars": polars} if output.duckdb_options else {}
    peers["ClickHouse"] = clickhouse
    files = {peer: bench.work / f"{peer}-{output.file_name}" for peer in peers}
    runs = {peer: partial(convert, source, output, files[peer]) for peer, convert in peers.items()}
    trials = {peer: convert() for peer, convert in runs.items()}
    fastest = min(trials, key=lambda peer: trials[peer].seconds)
    rival, ships = output.rival or fastest, []

    def whole() -> Usage:
        written = home.fill(source.path)
        ships.append(home.ship(bucket, source.columns, **settings))
        return written + ships[-1]

    def one_run() -> Usage:
        home.reset()
        ingest = {"name": "ingest", "logstore": LOGSTORE, "paths": [source.path]}
        return home.drain(("ingest", ingest), ship_job(bench.work / "piped", source.columns))

    ours = {"whole": whole, **({"one run": one_run} if output.format == "parquet" else {})}
    used = bench.in_turn(5, {peer: runs[peer] for peer in (fastest, rival)} | ours)
    for path in (files[fastest], files[rival], bucket):
        check.files(path, source, output.format)

    ship, size, theirs = typical(ships), bytes_in(bucket), used[rival].seconds
    results = [("logferry, whole", used["whole"], size), ("logferry, ship alone", ship, size)]
    share = used["whole"].seconds / theirs
    targets = [
        report.at_most(f"{name}: whole / {rival}", share, output.share_max),
        report.at_most(f"{name}: size / {rival}'s", size / bytes_in(files[rival]), 1.1),
        report.within_memory(f"{name}: peak memory", [used["whole"]], report.SHIP_MEMORY_MIB),
    ]
    if piped := used.get("one run"):
        check.files(bench.work / "piped", source)
        results.append(("logferry, one run", piped, bytes_in(bench.work / "piped")))
        targets += [
            report.at_most(f"{name}: ship alone / {rival}", ship.seconds / theirs, 0.3),
            report.at_most(f"{name}: one run / whole", piped.seconds / used["whole"].seconds, 1),
        ]
    for peer in peers:
        label = peer if peer in used else f"{peer} (one try)"
        results.append((label, used.get(peer, trials[peer]), bytes_in(files[peer])))
    rows = [[name, who, *report.usage_cells(it), report.size(n)] for who, it, n in results]
    return rows, targets


def run(bench: Bench) -> None:
    source = corpus.web(bench.records)
    compared = [compare(bench, source, name) for name in OUTPUTS]
    report.say(f"The input is {report.size(bytes_in(source.path))} of JSON Lines.")
    headings = ["Output", "Program", *report.USAGE_HEADINGS, "Size"]
    report.table(headings, (row for rows, _ in compared for row in rows))
    report.targets(*(row for _, targets in compared for row in targets))
