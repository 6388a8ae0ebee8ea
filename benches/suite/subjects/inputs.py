"""Input formats.

`write` takes the same records in each format, with the same `--memory`.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from suite import check, corpus, report
from suite.bench import Bench
from suite.corpus import Columns, Corpus
from suite.product import Home, bytes_in

ACCESS_LINE = r"""format('{} - - [{}] "{} {} HTTP/1.1" {} {} "{}" "{}"',
    client, strftime(time::TIMESTAMP, '%d/%b/%Y:%H:%M:%S +0000'), method,
    replace(path, '"', '\"'), status, bytes, replace(referer, '"', '\"'), agent)"""
LINE_FORMAT = '%h %l %u %t "%r" %>s %b "%{Referer}i" "%{User-Agent}i"'
ACCESS_FIELDS = ["time", "client", "method", "path", "status", "bytes", "referer", "agent"]
#: An access log has whole seconds, and a dash in it is an absent value.
AS_LOGGED = "date_trunc('second', time) AS time, nullif(referer, '-') AS referer"
SYSLOG_HEADERS = {
    "5424": "format('<134>1 {} {} web 4021 - - ', time, host)",
    "3164": "format('<134>{} {} web[4021]: ', strftime(time::TIMESTAMP, '%b %d %H:%M:%S'), host)",
}


@dataclass(frozen=True)
class Case:
    source: Corpus
    flags: Sequence[str]
    #: What the logstore must hold, as SQL.
    rows: str
    #: The least byte rate, as a share of that of `jsonl`.
    target: float = 1 / 2


def cases(web: Corpus) -> dict[str, Case]:
    typed = check.rows_of(web)
    text = check.rows_of(replace(web, columns=dict.fromkeys(web.columns, "string")))
    json_lines = (
        f"read_csv('{web.path}', columns = {{'content': 'VARCHAR'}}, auto_detect = false, "
        "header = false, quote = '', escape = '', delim = '\x01')"
    )

    def generate(name: str, columns: Columns, query: str, options: str = corpus.LINES) -> Corpus:
        return corpus.generate(name, web.records, columns, query, options)

    logged = {name: web.columns[name] for name in ACCESS_FIELDS}
    access = generate("web.log", logged, f"SELECT {ACCESS_LINE} FROM {text}")
    access_rows = f"(SELECT * REPLACE ({AS_LOGGED}) FROM {typed})"
    csv = generate("web.csv", web.columns, f"FROM {text}", "FORMAT csv")
    found = {
        "`jsonl`": Case(web, ["--format=jsonl"], typed),
        "`access`": Case(access, ["--format=access"], access_rows, 2 / 3),
        "`csv`": Case(csv, ["--format=csv"], typed, 2 / 3),
        "`line_format`": Case(access, [f"--line-format={LINE_FORMAT}"], access_rows),
    }

    time = "(content->>'time')"
    docker = f"SELECT content || chr(10) AS log, 'stdout' AS stream, {time} AS time"
    for name, query, options in [
        ("cri", f"SELECT {time} || ' stdout F ' || content", corpus.LINES),
        ("docker", docker, corpus.JSON_LINES),
    ]:
        source = generate(f"{name}.log", web.columns, f"{query} FROM {json_lines}", options)
        whole = replace(source, columns={"content": "string"})
        found[f"`{name}`"] = Case(whole, [f"--format={name}"], json_lines)
        found[f"`{name}`, expanded"] = Case(source, [f"--format={name}", "--expand-json"], typed)

    untimed = {name: kind for name, kind in web.columns.items() if name != "time"}
    w3c = (
        f"SELECT '#Fields: date time {' '.join(untimed)}' UNION ALL "
        f"SELECT concat_ws(chr(9), time[:10], time[12:19], {', '.join(untimed)}) FROM {text}"
    )
    w3c_rows = f"(SELECT * REPLACE (nullif(referer, '-') AS referer) FROM {typed})"
    found["`w3c`"] = Case(generate("w3c.log", untimed, w3c), ["--format=w3c"], w3c_rows)

    quoted = ["path", "referer", "agent"]
    pairs = (f"'{it}=' || {f'to_json({it})' if it in quoted else it}" for it in web.columns)
    logfmt = f"SELECT concat_ws(' ', {', '.join(pairs)}) FROM {text}"
    found["`logfmt`"] = Case(
        generate("logfmt.log", web.columns, logfmt), ["--format=logfmt"], typed
    )

    messages = f"(SELECT host AS hostname, {ACCESS_LINE} AS message FROM {text})"
    for rfc, header in SYSLOG_HEADERS.items():
        columns = dict.fromkeys(["hostname", "message"], "string")
        source = generate(f"{rfc}.log", columns, f"SELECT {header} || {ACCESS_LINE} FROM {text}")
        found[f"`syslog`, RFC {rfc}"] = Case(source, ["--format=syslog"], messages)

    wrappers = (
        """SELECT '{"Records":[' || string_agg(content, ',') || ']}' """
        f"FROM {json_lines} GROUP BY (content->>'seq')::BIGINT // 1000"
    )
    wrapped = generate("wrapped.json", web.columns, wrappers)
    return found | {"`records_key`": Case(wrapped, ["--records-key=Records"], typed)}


def run(bench: Bench) -> None:
    formats, home = cases(corpus.web(bench.records)), Home(bench)
    writes = {name: partial(home.fill, it.source.path, *it.flags) for name, it in formats.items()}
    for name, case in formats.items():
        writes[name]()
        check.logstore(home, case.source, rows=case.rows)
    results = bench.in_turn(5, writes)

    rates = {name: bytes_in(formats[name].source.path) / it.seconds for name, it in results.items()}
    peaks = {name: it.peak_bytes / results["`jsonl`"].peak_bytes for name, it in results.items()}
    report.table(
        ["Format", *report.USAGE_HEADINGS, "Memory / `jsonl`", "Rate"],
        (
            [name, *report.usage_cells(it), f"{peaks[name]:.2f}", f"{report.size(rates[name])}/s"]
            for name, it in results.items()
        ),
    )
    usual = rates.pop("`jsonl`")
    report.targets(
        *(
            report.at_least(f"Byte rate of {name} / `jsonl`", rate / usual, formats[name].target)
            for name, rate in rates.items()
        ),
        report.within_memory("Peak memory in any format", results.values()),
    )
