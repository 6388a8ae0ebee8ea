"""Reads files with readers that are not ours: JSON requests in, one JSON answer for each out.

Floats are answered as the bits of a double and times as microseconds, so both compare exactly.
"""

import csv
import gzip
import io
import json
import struct
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import cramjam
import duckdb
import pyarrow as pa
import pyarrow.orc
import pyarrow.parquet
import pyorc
from pyorc.predicates import PredicateColumn

Request = dict[str, Any]


def exact(value: Any) -> Any:
    return struct.unpack("<Q", struct.pack("<d", value))[0] if isinstance(value, float) else value


def describe(table: Any) -> dict[str, Any]:
    table.validate(full=True)
    columns = [
        column.cast(pa.timestamp("us", "UTC")).cast(pa.int64())
        if pa.types.is_timestamp(column.type)
        else column
        for column in table.columns
    ]
    rows = zip(*(column.to_pylist() for column in columns), strict=True)
    return {
        "names": table.column_names,
        "types": [str(field.type) for field in table.schema],
        "rows": [[exact(value) for value in row] for row in rows],
    }


def bounds(statistics: Any) -> list[Any]:
    ends = [statistics.min_raw, statistics.max_raw] if statistics.has_min_max else [None, None]
    ends = [end.decode() if isinstance(end, bytes) else exact(end) for end in ends]
    return [*ends, statistics.null_count]


def read_parquet(request: Request) -> Any:
    file = pyarrow.parquet.ParquetFile(request["path"])
    groups = [file.metadata.row_group(n) for n in range(file.num_row_groups)]
    chunks = [group.column(n) for group in groups for n in range(group.num_columns)]
    return describe(file.read()) | {
        "parts": len(groups),
        "codec": chunks[0].compression if chunks else None,
        "delta": any("DELTA" in name for chunk in chunks for name in chunk.encodings),
        "statistics": all(chunk.is_stats_set for chunk in chunks),
        "indexed": all(chunk.has_column_index and chunk.has_offset_index for chunk in chunks),
        "encodings": {c.path_in_schema: sorted(set(c.encodings) - {"RLE"}) for c in chunks},
        "bounds": [bounds(chunk.statistics) for chunk in chunks],
    }


def read_orc(request: Request) -> Any:
    file = pyarrow.orc.ORCFile(request["path"])
    facts = {"parts": file.nstripes, "codec": file.compression, "stride": file.row_index_stride}
    return describe(file.read()) | facts


def seek_orc(request: Request) -> Any:
    """Has Apache's C++ reader jump by the row index, and compares that with reading straight on."""
    with Path(request["path"]).open("rb") as file:
        rows = list(pyorc.Reader(file))
        reader = pyorc.Reader(file, batch_size=50)
        starts = [
            stripe.row_offset + row
            for stripe in reader.iter_stripes()
            for row in range(0, len(stripe), reader.row_index_stride)
        ]
        for row in reversed(starts):
            reader.seek(row)
            assert reader.read(50) == rows[row : row + 50], (request["path"], row)
        found = []
        for name, value in request["equal"]:
            kind = reader.schema.fields[name].kind
            predicate = PredicateColumn(pyorc.TypeKind(kind), name) == value
            kept = list(pyorc.Reader(file, predicate=predicate))
            # The first column is the row's number.
            assert all(row == rows[row[0]] for row in kept), (request["path"], name)
            found.append([kept[0][0], kept[-1][0], len(kept)] if kept else None)
        return {"count": len(rows), "starts": starts, "found": found}


def run_sql(request: Request) -> Any:
    return describe(pa.table(duckdb.sql(request["sql"])))


def hadoop_blocks(data: bytes) -> Iterable[bytes]:
    stream = io.BytesIO(data)
    while header := stream.read(8):
        plain, stored = struct.unpack(">II", header)
        yield pa.decompress(stream.read(stored), plain, codec="snappy", asbytes=True)


def raw_snappy(data: bytes) -> bytes:
    """Asks both the Rust library and Google's own."""
    plain = bytes(cramjam.snappy.decompress_raw(data))
    assert pa.decompress(data, len(plain), codec="snappy", asbytes=True) == plain
    return plain


CODECS: dict[str, Callable[[bytes], bytes]] = {
    "none": bytes,
    "gzip": gzip.decompress,
    "zstd": lambda data: bytes(cramjam.zstd.decompress(data)),
    "snappy": lambda data: b"".join(hadoop_blocks(data)),
    "snappy-framed": lambda data: bytes(cramjam.snappy.decompress(data)),
    "snappy-raw": raw_snappy,
}


def text_of(request: Request) -> str:
    text = CODECS[request["compression"]](Path(request["path"]).read_bytes()).decode()
    assert not text or text.endswith("\n"), request
    return text


def read_json(request: Request) -> Any:
    """Each line's keys and values in order, with numbers as they were written."""
    decoder = json.JSONDecoder(object_pairs_hook=list, parse_float=str, parse_int=str)
    return {"rows": [decoder.decode(line) for line in text_of(request).split("\n")[:-1]]}


def read_csv(request: Request) -> Any:
    lines = io.StringIO(text_of(request), newline="")
    dialect = request["csv"]
    quote = dialect["quote"] or '"'
    rows = csv.reader(lines, delimiter=dialect["delimiter"], quotechar=quote, strict=True)
    return {"rows": list(rows)}


READERS = {
    "parquet": read_parquet,
    "orc": read_orc,
    "orc-seek": seek_orc,
    "json": read_json,
    "csv": read_csv,
    "sql": run_sql,
}

if __name__ == "__main__":
    duckdb.sql("SET autoinstall_known_extensions = false; SET TimeZone = 'UTC'; SET threads = 1")
    print(json.dumps([READERS[request["reader"]](request) for request in json.load(sys.stdin)]))
