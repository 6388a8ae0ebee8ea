"""The server.

Signed, LZ4-compressed PutLogs requests go into one shard, and so do the same records through
Elasticsearch bulk and as the lines of Loki push. The load generator shares the two cores.
"""

import socket
import statistics
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from suite import check, corpus, report
from suite.bench import Bench, Process, Usage, call, typical
from suite.corpus import Corpus
from suite.product import WORKERS, Home

KEY = {"key_id": "benchmark", "secret": "benchmark-dummy-secret"}
VARIABLES = {"LOGFERRY_ACCESS_KEY_ID": KEY["key_id"], "LOGFERRY_ACCESS_KEY_SECRET": KEY["secret"]}
#: Encoding requests in Python is slow, so a part of the usual input is sent this many times.
COPIES = 20
#: The load generator's name for each protocol. All have 8 clients and 2,000 records a request.
PROTOCOLS = {
    "PutLogs, 8 clients, 2,000 records a request": "put_logs",
    "Bulk in gzip": "bulk",
    "Push in protobuf and snappy": "push_protobuf",
    "Push in JSON": "push_json",
}


def serve(home: Home, *flags: str) -> tuple[Process, int]:
    """Starts a server on a free port, which it may not be listening on yet."""
    with socket.create_server(("127.0.0.1", 0)) as placeholder:
        port = placeholder.getsockname()[1]
    return home.start("serve", *WORKERS, *flags, "--listen", f"127.0.0.1:{port}"), port


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def load(home: Home, source: Corpus, protocol: str, **plan: int) -> tuple[Usage, dict[str, float]]:
    """What a new server used for the time of the load, and the clients' waits."""
    home.reset(shards=1)
    server, port = serve(home)
    with server:
        server.wait_until("connection", lambda: is_listening(port))
        answer, _ = call(
            "tools.load", path=source.path, protocol=protocol, port=port, **plan, **KEY
        )
        return replace(server.stop(), seconds=answer["seconds"]), answer


def check_stored(home: Home, source: Corpus, protocol: str) -> None:
    if not protocol.startswith("push"):
        return check.logstore(home, source, copies=COPIES)
    lines = f"(SELECT json::VARCHAR AS content FROM read_ndjson_objects('{source.path}'))"
    check.logstore(home, replace(source, columns={"content": "string"}), copies=COPIES, rows=lines)


def run(bench: Bench) -> None:
    whole, part = corpus.web(bench.records), corpus.web(bench.records // COPIES)
    few, home = corpus.web(bench.records // 50), Home(bench, variables=VARIABLES)
    checked = set()

    def send(protocol: str) -> Usage:
        usage, _ = load(home, part, protocol, group=2000, copies=COPIES, clients=8)
        if protocol not in checked:
            checked.add(protocol)
            check_stored(home, part, protocol)
        return usage

    contestants: dict[str, Callable[[], Usage]] = {
        "`write`": lambda: home.fill(whole.path, shards=1),
        **{name: partial(send, protocol) for name, protocol in PROTOCOLS.items()},
    }
    results = bench.in_turn(5, contestants)
    (_, write), (_, put_logs), *agents = results.items()

    small = bench.repeat(3, lambda: load(home, few, "put_logs", group=1, copies=1, clients=64))
    served, bucket = typical(usage for usage, _ in small), bench.work / "bucket"
    shipped = typical(bench.repeat(3, lambda: home.ship(bucket, few.columns)))
    check.files(bucket, few)

    rows = [(name, usage, whole.records) for name, usage in results.items()]
    rows.append(("PutLogs, 64 clients, 1 record a request", served, few.records))
    rows.append(("Shipping those single-record writes", shipped, few.records))
    report.table(
        ["Run", *report.USAGE_HEADINGS, "Records/s"],
        ([name, *report.usage_cells(it), f"{n / it.seconds:,.0f}"] for name, it, n in rows),
    )
    p50, p99 = (statistics.median(waits[key] for _, waits in small) for key in ("p50", "p99"))
    report.say(
        f"With 64 clients, a single-record write waits {report.seconds(p50)} at p50 and "
        f"{report.seconds(p99)} at p99."
    )
    ratio = write.seconds / put_logs.seconds
    report.targets(
        report.at_least("Record rate of PutLogs / `write`", ratio, 0.5),
        *(
            report.at_least(f"{name}: record rate / PutLogs", put_logs.seconds / it.seconds, 0.5)
            for name, it in agents
        ),
    )
