"""VRL, templates and previews from a key other than root have limits on memory and time."""

import json
import os
from contextlib import suppress
from pathlib import Path

from harness import BUCKET, Server, cli, lines, new_key, numbers, read, wait_until
from tenants import BYSTANDER, MIB, bystander, console, peak_bytes

DOUBLES = "s = string!(.s)\n" + "s = s + s\n" * 32 + ".s = s"
LOOPS = """
s = string!(.s); list = array!(.list)
for_each(list) -> |_i, _v| { for_each(list) -> |_j, _w| { s = replace(s, "a", "a") } }
"""
LONG_RECORD = json.dumps({"n": 0, "s": "a" * (256 << 10), "list": [0] * 1000}) + "\n"


class Tenant:
    """A key with the admin right on one project, which has a logstore `raw`."""

    def __init__(self, server, project, records):
        self.project, self.key = project, new_key(f"--admin={project}/*")
        self.call = console(server, self.key)
        cli("logstore", "create", f"{project}/raw", "--shards=1")
        cli("write", f"{project}/raw", stdin=records)

    def submit(self, name, function, save=True, editing=False, **settings):
        name = f"{self.project}/{name}"
        table = {"name": name, "logstore": f"{self.project}/raw", "target": f"{name}-out"}
        table |= {"function": function, "interval": "1s", "max_retries": 0} | settings
        editing = name if editing else None
        version = editing and self.call("choices", editing=name).json()["stored"]["version"]
        edit = {"editing": editing, "version": version}
        return self.call("submit-job", kind="etl", table=table, save=save, **edit)

    def save(self, name, program, **settings):
        answer = self.submit(name, {"vrl": program}, **settings)
        assert answer.status_code == 200, answer.text


def fails_with(job, cause):
    status = json.loads(cli("status", job, "--json"))
    return status["state"] == "failing" and cause in status["reason"]


def is_running(pid):
    with suppress(OSError):
        return "zombie" not in Path(f"/proc/{pid}/status").read_text()
    return False


def children(server):
    """The ids of the server's sandbox children."""
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            parent = int((process / "stat").read_text().rsplit(")")[-1].split()[1])
            if parent == server.process.pid and b"sandbox" in (process / "cmdline").read_bytes():
                found.append(int(process.name))
    return found


def busy_children(server):
    """Those that have computed for longer than it takes to compile."""
    busy = []
    for pid in children(server):
        with suppress(OSError):
            ticks = int(Path(f"/proc/{pid}/stat").read_text().rsplit(")")[-1].split()[11])
            busy += [pid] * (ticks > os.sysconf("SC_CLK_TCK") // 3)
    return busy


def vrl_that_doubles_a_string_fails_its_job_or_preview_alone():
    with bystander() as server:
        tenant = Tenant(server, "shop", '{"n":0,"s":"abcd"}\n')
        before = peak_bytes(server)
        for program, limit in [
            (DOUBLES, "memory limit of 256 MiB"),
            (
                "s = string!(.s)\n" + "s = s + s\n" * 21 + '. = [s, s, s, s, s]\n. = {"s": .}',
                "32 MiB",
            ),
        ]:
            preview = tenant.submit("bomb", {"vrl": program}, save=False).json()["preview"]
            assert limit in preview["problem"], preview
        tenant.save("bomb", DOUBLES, on_failure="dead_letter", dead_letter="shop/dead")
        wait_until(lambda: fails_with("shop/bomb", "memory limit of 256 MiB"))
        assert peak_bytes(server) - before < 64 * MIB

    def failed_attempts():
        return cli("logs", "shop/bomb").count("memory limit")

    failed, server = failed_attempts(), Server(jobs=BUCKET + BYSTANDER)
    wait_until(lambda: failed_attempts() > failed)
    tenant.call = console(server, tenant.key)
    tenant.save("bomb", "del(.s)", editing=True)
    wait_until(lambda: numbers(read("shop/bomb-out")) == [0])
    assert read("shop/dead") == []
    server.stop()


def a_function_that_is_costly_to_compile_is_refused():
    with bystander() as server:
        tenant, before = Tenant(server, "shop", lines(["a" * 10_001])), peak_bytes(server)
        # The template keeps every prefix of a dotted name.
        dotted = {"template": "fields", "parameter": {"keep": "a." * 100_000}}
        answer = tenant.submit("bomb", [{"vrl": ".a = 1"}, dotted])
        assert (answer.status_code, answer.json()["key"]) == (400, "function"), answer.text
        assert "compiling the function passed the memory limit" in answer.text
        assert "bomb" not in cli("job", "list")

        # This one compiles, and takes gigabytes at its first match.
        parameter = {"format": "regex", "field": "n", "pattern": "(?<a>.)" + "(a)" * 10_000}
        answer = tenant.submit("groups", {"template": "parse"}, save=False, parameter=parameter)
        assert "memory limit" in answer.json()["preview"]["problem"], answer.text[:200]

        assert "limit of 100 functions" in tenant.submit("long", [{"vrl": "."}] * 101).text
        ship = {"name": "shop/wide", "logstore": "shop/raw", "bucket": "lake", "format": "csv"}
        for key, settings in [
            ("columns", {"columns": ["a." * 100_000]}),
            ("csv.null", {"csv": {"null": "x" * 200_000}}),
        ]:
            answer = tenant.call("submit-job", kind="ship", table=ship | settings, save=False)
            assert answer.json()["errors"][0]["key"] == key, answer.text
        assert peak_bytes(server) - before < 64 * MIB


def vrl_that_loops_is_stopped_at_its_timeout():
    from_file = f"""
[[etl]]
name = "own"
logstore = "own"
function = {{ vrl = '''{LOOPS}''' }}
timeout = "300ms"
interval = "1s"
max_retries = 0
"""
    with bystander(jobs=from_file) as server:
        cli("write", "own", stdin=LONG_RECORD)
        wait_until(lambda: fails_with("own", "timed out after 300ms"))
        assert children(server) == []
        cli("job", "delete", "own")

        tenant = Tenant(server, "shop", LONG_RECORD)
        tenant.save("loop", LOOPS, timeout="1s")
        wait_until(lambda: fails_with("shop/loop", "timed out after 1s"))
        cli("job", "delete", "shop/loop")
        preview = tenant.submit("loop", {"vrl": LOOPS}, save=False).json()["preview"]
        assert "time limit of 5 CPU seconds" in preview["problem"], preview


def looping_jobs_leave_room_for_others_and_their_children_end_with_them():
    # With two cores, the jobs of one logstore have two children.
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    with bystander() as server:
        hostile = Tenant(server, "shop", LONG_RECORD)
        for n in range(5):
            hostile.save(f"loop-{n}", LOOPS, timeout="10m")
        wait_until(lambda: len(busy_children(server)) == 2)
        Tenant(server, "bank", lines(range(3))).save("clean", ".seen = true")
        wait_until(lambda: numbers(read("bank/clean-out")) == [0, 1, 2])
        server.keeps_shipping()
        busy = busy_children(server)
        assert len(busy) == 2

        for n, command in enumerate(["stop", "delete", "stop", "delete", "delete"]):
            cli("job", command, f"shop/loop-{n}")
        wait_until(lambda: not any(map(is_running, busy)) and not busy_children(server))
        assert "limit" not in cli("logs", "shop/loop-0")

    server = Server(jobs=BUCKET + BYSTANDER)
    cli("job", "start", "shop/loop-0")
    [child] = wait_until(lambda: busy_children(server))
    server.kill()
    wait_until(lambda: not is_running(child))


def a_job_from_the_api_gives_what_it_gives_from_a_file():
    program = 'log(.n); .n = to_int!(.n); .__topic__ = "t"; if .n == 3 { . = [., .] }'
    jobs = '[[function]]\nname = "copy"\ncommand = ["cat"]\n'
    jobs += "".join(
        f"""
[[etl]]
name = "shop/file-{name}"
logstore = "shop/raw"
target = "shop/file-{name}-out"
function = [{first}{{ vrl = '{program}' }}, {{ template = "mask" }}]
on_failure = "dead_letter"
dead_letter = "shop/file-{name}-dead"
interval = "1s"
max_retries = 0
"""
        for name, first in [("alone", ""), ("after", '"copy", ')]
    )
    values = [1, "x", 3, "4"]
    records = "".join(json.dumps({"n": n, "to": "a@b.io", "f": 1.5}) + "\n" for n in values)
    cli("logstore", "create", "shop/raw", "--shards=1")
    cli("write", "shop/raw", stdin=records)
    with bystander(jobs=jobs) as server:
        call = console(server, new_key("--admin=shop/*"))
        for name, first in [("alone", []), ("after", ["copy"])]:
            job = f"shop/api-{name}"
            table = {"name": job, "logstore": "shop/raw", "target": f"{job}-out"}
            table |= {"on_failure": "dead_letter", "dead_letter": f"{job}-dead", "max_retries": 0}
            table |= {"function": [*first, {"vrl": program}, {"template": "mask"}]}
            answer = call("submit-job", kind="etl", table=table | {"interval": "1s"}, save=True)
            assert answer.status_code == 200, answer.text

        def results(job):
            wait_until(lambda: '"done"' in cli("tasks", job, "--json"))
            letters = [letter | {"__job__": ""} for letter in read(f"{job}-dead")]
            log = [line["message"] for line in json.loads(cli("logs", job, "--json"))]
            return read(f"{job}-out"), letters, log

        for name in ["alone", "after"]:
            output, letters, log = results(f"shop/api-{name}")
            assert (numbers(output), len(letters)) == ([1, 3, 3, 4], 1)
            assert "info: x" in log
            assert (output, letters, log) == results(f"shop/file-{name}")
