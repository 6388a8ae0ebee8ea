"""Times Polars as it streams the JSON Lines at `source` to `path`, with typed columns."""

import importlib
import json
import os
import sys
import time

from suite.bench import THREADS


def main(source: str, columns: dict[str, str], path: str, format: str, codec: str) -> None:
    os.environ["POLARS_MAX_THREADS"] = str(THREADS)
    # Only the benchmarks' own environment has Polars, so the type checker cannot follow an import.
    polars = importlib.import_module("polars")
    types = {"int32": polars.Int32, "int64": polars.Int64, "double": polars.Float64}
    schema = {name: types.get(kind, polars.String) for name, kind in columns.items()}
    times = polars.col([name for name, kind in columns.items() if kind == "timestamp"])
    began, cpu_before = time.perf_counter(), time.process_time()
    frame = polars.scan_ndjson(source, schema=schema).with_columns(
        times.str.to_datetime("%Y-%m-%dT%H:%M:%S%.fZ", time_unit="us", time_zone="UTC")
    )
    sink = {"parquet": frame.sink_parquet, "json": frame.sink_ndjson, "csv": frame.sink_csv}[format]
    options = {"include_header": False} if format == "csv" else {}
    sink(path, compression=codec, maintain_order=False, **options)
    seconds, cpu_seconds = time.perf_counter() - began, time.process_time() - cpu_before
    print(json.dumps({"seconds": seconds, "cpu_seconds": cpu_seconds}))


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
