"""ETL.

Each job takes the whole of one logstore into another. The bare loop is benches/vrl_loop.rs.
The job from the API is saved through the console, and then drained by a new process as the others
are. Its child processes are not in its CPU time or its memory.
"""

import json
from dataclasses import replace
from functools import partial
from http.client import HTTPConnection

from suite import check, corpus, report
from suite.bench import THREADS, Bench, BenchError, Usage, build, measure
from suite.product import LOGSTORE, WORKERS, Home, fresh, total
from suite.subjects.server import KEY, VARIABLES, is_listening, serve

PROGRAM = """
.failed = to_int!(.status) >= 500
.method = downcase!(.method)
del(.agent)
"""
#: What the program leaves in `agent`, `method` and `failed`.
IN_SQL = "REPLACE (NULL AS agent, lower(method) AS method), (status >= 500)::VARCHAR AS failed"
FUNCTIONS: dict[str, object] = {
    "`replicate`": {"template": "replicate"},
    "VRL": {"vrl": PROGRAM},
    "`command` with `cat`": {"command": ["cat"]},
}
FROM_API = "VRL from the API"


def save_in_console(home: Home, job: dict[str, object]) -> None:
    """Stores an ETL job as the console's form does, without running it."""
    server, port = serve(home, "--no-jobs")
    headers = {"X-Logferry-Console": "1"}

    def post(name: str, body: dict[str, object]) -> str:
        """Returns the session's cookie, if the reply sets one."""
        connection = HTTPConnection("127.0.0.1", port)
        connection.request("POST", f"/console/api/{name}", json.dumps(body), headers)
        with connection.getresponse() as reply:
            if reply.status != 200:
                raise BenchError(f"{name} answered {reply.status}: {reply.read()!r}")
            return reply.getheader("Set-Cookie", "").split(";")[0]

    with server:
        server.wait_until("connection", lambda: is_listening(port))
        headers["Cookie"] = post("sign-in", {"id": KEY["key_id"], "secret": KEY["secret"]})
        post("submit-job", {"kind": "etl", "table": job, "save": True})


def run(bench: Bench) -> None:
    source, home = corpus.web(bench.records), Home(bench, variables=VARIABLES)
    vrl_loop = build("vrl_loop")
    targets = {name: fresh("target") for name in [*FUNCTIONS, FROM_API]}

    def call(name: str) -> Usage:
        job = {"name": fresh("etl"), "logstore": LOGSTORE, "target": targets[name]}
        return home.drain(("etl", job | {"function": FUNCTIONS[name]}))

    def from_api() -> Usage:
        job = {"name": fresh("etl"), "logstore": LOGSTORE, "target": targets[FROM_API]}
        save_in_console(home, {**job, "function": FUNCTIONS["VRL"]})
        # The other jobs have nothing left to do.
        usage = home.run("run", *WORKERS, "--drain", "--all-jobs")
        if total(usage, "records_in") != source.records:
            raise BenchError(f"the job from the API took other records: {usage.output}")
        return usage

    def bare_loop() -> Usage:
        usage = measure([vrl_loop, source.path, THREADS, PROGRAM])
        answer = json.loads(usage.output)
        if answer["records"] != source.records:
            raise BenchError(f"the bare loop ran on {answer['records']} records")
        return replace(usage, seconds=answer["seconds"], cpu_seconds=answer["cpu_seconds"])

    results = bench.in_turn(
        3,
        {
            "`write`": partial(home.fill, source.path),
            **{name: partial(call, name) for name in FUNCTIONS},
            FROM_API: from_api,
            "Bare VRL loop": bare_loop,
        },
    )
    for name, target in targets.items():
        if name in ("VRL", FROM_API):
            changed = replace(source, columns={**source.columns, "failed": "string"})
            rows = f"(SELECT * {IN_SQL} FROM {check.rows_of(source)})"
            check.logstore(home, changed, target, rows=rows)
        else:
            check.logstore(home, source, target)

    report.usages("Run", results)
    write, replicate, vrl, _, api, bare = (usage.seconds for usage in results.values())
    report.targets(
        report.at_most("`replicate` / `write`", replicate / write, 1),
        report.at_most("VRL / bare loop", vrl / bare, 2),
        report.at_most("VRL from the API / from a file", api / vrl, 1.5),
    )
