"""Other shapes of record.

Each input is about a quarter the size of the usual one. It is written, then shipped as zstd Parquet
with typed columns and as whole records of zstd JSON.
"""

from dataclasses import replace

from suite import check, corpus, report
from suite.bench import Bench, Usage
from suite.corpus import JSON_LINES, LINES, WEB, Corpus, generate
from suite.product import Home, bytes_in


def tiny(records: int) -> Corpus:
    query = f"""SELECT 1772323200000 + n AS ms, ['info', 'warn'][skewed(n, 'level', 2)] AS level,
        word(n, 'unit') AS unit, below(n, 'v', 100) AS v FROM range({records}) rows(n)"""
    columns = {"ms": "int64", "level": "string", "unit": "string", "v": "int32"}
    return generate("tiny.jsonl", records, columns, query, JSON_LINES)


def large(records: int) -> Corpus:
    frame = (
        "'\tat ' || pick('pages', n * 1000 + f, 'frame', 50000) || ':' || (n * 31 + f * f) % 997"
    )
    query = f"""SELECT moment(n) AS time, n AS seq, string_agg({frame}, chr(10) ORDER BY f) AS trace
        FROM range({records}) rows(n), range(1100) frames(f) GROUP BY n ORDER BY n"""
    columns = {"time": "timestamp", "seq": "int64", "trace": "string"}
    return generate("large.jsonl", records, columns, query, JSON_LINES)


def sparse(records: int) -> Corpus:
    """Each record has one key out of each of 20 sets of 25."""
    members = ", ".join(
        f"""'"key_' || ({25 * n} + below(n, '{n}k', 25)) || '":"' || word(n, '{n}v') || '"'"""
        for n in range(20)
    )
    query = f"SELECT '{{' || concat_ws(',', {members}) || '}}' FROM range({records}) rows(n)"
    columns = {f"key_{n}": "string" for n in range(500)}
    return generate("sparse.jsonl", records, columns, query, LINES)


def nested(records: int) -> Corpus:
    query = f"""SELECT time, seq,
        {{id: request_id, method: method, path: path, headers: {{referer: referer, agent: agent}}}}
            AS request,
        {{status: status, bytes: bytes, timings: [latency, 0.001]}} AS response,
        [{{host: host}}, {{client: client}}] AS hops FROM web({records})"""
    columns = {
        "time": "timestamp",
        "seq": "int64",
        **dict.fromkeys(["request.id", "request.path", "request.headers.agent", "hops"], "string"),
        "response.status": "int32",
        "response.bytes": "int64",
    }
    return generate("nested.jsonl", records, columns, query, JSON_LINES)


def changing_source(records: int) -> Corpus:
    query = f"SELECT address(seq % 1000) AS __source__, * FROM web({records})"
    return generate("sources.jsonl", records, {"__source__": "string", **WEB}, query, JSON_LINES)


def unrepeated(records: int) -> Corpus:
    """No dictionary helps: every value differs from all the others."""
    query = f"""SELECT moment(n) AS time, n AS seq, md5('id' || n) AS id,
        to_base64(unhex(sha256('token' || n))) AS token, page(n) || '/' || n AS path,
        draw(n, 'size') >> 2 AS size, round(n + uniform(n, 'score'), 6) AS score,
        concat_ws(' ', word(n, 's'), word(n, 't'), n, 'from', address(n), browser(n)) AS message
        FROM range({records}) rows(n)"""
    columns = {
        "time": "timestamp",
        **dict.fromkeys(["seq", "size"], "int64"),
        **dict.fromkeys(["id", "token", "path", "message"], "string"),
        "score": "double",
    }
    return generate("unrepeated.jsonl", records, columns, query, JSON_LINES)


def measure(bench: Bench, source: Corpus) -> list[Usage]:
    home, parquet, json = Home(bench), bench.work / "parquet", bench.work / "json"
    steps = {
        "write": lambda: home.fill(source.path),
        "parquet": lambda: home.ship(parquet, source.columns),
        "json": lambda: home.ship(json, {}, format="json"),
    }
    results = bench.in_turn(3, steps)
    check.files(parquet, source)
    fields = {name.partition(".")[0]: "string" for name in source.columns if "." in name}
    plain = {name: kind for name, kind in source.columns.items() if "." not in name}
    check.files(json, replace(source, columns=plain | fields), "json")
    return list(results.values())


def run(bench: Bench) -> None:
    records = bench.records // 4
    sources = {
        "The usual records": corpus.web(records),
        "60-byte records": tiny(records * 7),
        "50 KB records": large(records // 125),
        "500 sparse keys, 20 in a record": sparse(records),
        "Nested JSON": nested(records),
        "A new source on every line": changing_source(records),
        "No value repeats": unrepeated(records),
    }
    rows, everything = [], []
    for name, source in sources.items():
        usages, size = measure(bench, source), bytes_in(source.path)
        rates = [f"{report.size(size / usage.seconds)}/s" for usage in usages]
        peak = max(usage.peak_bytes for usage in usages)
        rows.append([name, f"{size / source.records:,.0f}", *rates, report.size(peak)])
        everything += usages
    report.say("Rates are in bytes of input.")
    report.table(["Shape", "Bytes a line", "`write`", "Parquet", "JSON", "Peak memory"], rows)
    report.targets(report.within_memory("Highest peak memory", everything))
