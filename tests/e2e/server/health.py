"""A job that cannot make progress never looks healthy.

Each check brings a real server into one state. It then asks `status`, the console and /metrics, and
has promtool evaluate the shipped alert rules on what was scraped.
"""

import json
import os
import subprocess
import time
from pathlib import Path

import requests
from harness import BINARY, ROOT, Server, cli, lines, new_key, wait_until
from prometheus_client.parser import text_string_to_metric_families

from jobs import SHIP, export

PROGRAMS = Path(os.environ["LOGFERRY_TEST_PROGRAMS"])
RULES = Path(__file__).parents[3] / "jobs/packaging/prometheus/alerts.yml"
INGEST = '[[ingest]]\nname = "files"\nlogstore = "web"\npaths = ["in/*.log"]\n'
ETL = (
    '[[etl]]\nname = "clean"\nlogstore = "web"\ntarget = "clean"\ninterval = "1s"\n'
    'on_failure = "dead_letter"\ndead_letter = "dead"\nfunction = { vrl = "assert!(.n != 1)" }\n'
)


def scrape(server):
    text = server.call("GET", "/metrics").text
    return dict(line.rsplit(" ", 1) for line in text.splitlines() if not line.startswith("#"))


def fires(samples, alerts):
    """Whether exactly `alerts` fire after half an hour of these samples."""
    series = [{"series": name, "values": f"{value}+0x30"} for name, value in samples.items()]
    firing = {
        "expr": 'group by (alertname) (ALERTS{alertstate="firing"})',
        "eval_time": "30m",
        "exp_samples": [{"labels": f'{{alertname="Logferry{it}"}}', "value": 1} for it in alerts],
    }
    test = {"interval": "1m", "input_series": series, "promql_expr_test": [firing]}
    Path("test.json").write_text(json.dumps({"rule_files": [str(RULES)], "tests": [test]}))
    done = subprocess.run([PROGRAMS / "bin/promtool", "test", "rules", "test.json"], text=True)
    return done.returncode == 0


def console(server, call, **arguments):
    with requests.Session() as browser:
        headers = {"x-logferry-console": "1"}
        api = f"{server.url}/console/api"
        key = {"id": ROOT[0], "secret": ROOT[1]}
        browser.post(f"{api}/sign-in", json=key, headers=headers).raise_for_status()
        reply = browser.post(f"{api}/{call}", json=arguments, headers=headers)
        assert reply.ok, reply.text
        return reply.json()


def console_job(server, name):
    return console(server, "job", name=name, minutes=5)


def shows(server, name, problem, words, *alerts):
    """Waits until every view has the job's `problem`, and returns the metrics."""

    def sample():
        found = scrape(server)
        wanted = (f'logferry_job_problem{{name="{name}",', f'problem="{problem}"}}')
        return any(it.startswith(wanted[0]) and it.endswith(wanted[1]) for it in found) and found

    samples = wait_until(sample)
    assert fires(samples, alerts), samples
    assert name in cli("status", "--check", code=1)
    for shown in [json.loads(cli("status", name, "--json")), console_job(server, name)]:
        messages = {it["kind"]: it["message"] for it in shown["problems"]}
        assert shown["needs_attention"] and words in messages[problem], shown
    return samples


def recovers(server):
    wait_until(lambda: subprocess.run([BINARY, "status", "--check"]).returncode == 0)
    wait_until(lambda: fires(scrape(server), []))


def a_healthy_server_fires_no_alert_and_a_missing_process_does():
    subprocess.run([PROGRAMS / "bin/promtool", "check", "rules", RULES], check=True)
    cli("status", "--check", code=1)
    server = Server(jobs=SHIP)
    server.ok("POST", "/ingest/web", data=lines(range(3)))
    wait_until(
        lambda: scrape(server)['logferry_job_objects_total{name="archive",kind="ship"}'] > "0"
    )
    recovers(server)
    server.stop()
    server = Server("--no-jobs")
    shows(server, "archive", "not_running", "no process", "JobNotRunning")
    # Nobody expects a process after a drain, until more data waits.
    cli("run", "jobs.toml", "--drain")
    recovers(server)
    server.ok("POST", "/ingest/web", data=lines([3]))
    shows(server, "archive", "not_running", "no process", "JobNotRunning")


def a_failing_export_says_why_in_the_api():
    Path("secret-place").write_text("a file where the bucket should be")
    server = Server(jobs='[[bucket]]\nname = "lake"\nurl = "secret-place/out"\n')
    server.ok("POST", "/ingest/web", data=lines(range(3)))
    server.ok("POST", "/ossexports", json=export())
    shows(server, "archive", "failing", "secret-place", "JobFailing")
    shown = server.ok("GET", "/ossexports/archive", key=new_key("--admin", "default/*"))
    assert shown["status"] == "FAILED" and "move what is in the way" in shown["errorMessage"], shown
    assert "secret-place" not in shown["errorMessage"], shown
    Path("secret-place").unlink()
    recovers(server)
    shown = server.ok("GET", "/ossexports/archive")
    assert shown["status"] == "RUNNING" and "errorMessage" not in shown


def dead_letters_are_counted_until_they_are_replayed():
    server = Server(jobs=ETL)
    server.ok("POST", "/ingest/web", data=lines([1, 1, 1]))
    alerts = ("DeadLettersWaiting", "JobFailing")
    samples = shows(server, "clean", "dead_letters", "every record", *alerts)
    assert samples['logferry_job_dead_letters_waiting{name="clean",kind="etl"}'] == "3"
    server.ok("POST", "/ingest/web", data=lines([1, 2]))
    wait_until(lambda: fires(scrape(server), ["DeadLettersWaiting"]))
    shows(server, "clean", "dead_letters", "4 dead letters wait", "DeadLettersWaiting")
    Path("fixed.toml").write_text(ETL.replace("!= 1", "!= 0"))
    cli("run", "fixed.toml", "--drain")
    cli("replay", "clean")
    recovers(server)


def the_hits_of_a_sandboxed_rule_are_metrics() -> None:
    server = Server()
    server.ok("POST", "/ingest/web", data='{"m":"a@b.io c@d.io","Pin":1}\n')
    table = {
        "name": "clean",
        "logstore": "web",
        "target": "clean",
        "interval": "1s",
        "function": [{"template": "fields"}, {"template": "mask"}],
        "parameter": {"drop": ["pin", 'a"\\\n']},
    }
    console(server, "submit-job", kind="etl", table=table, save=True)
    labels = '{name="clean",kind="etl",step="%d",rule="%s",field="%s"}'
    emails = "logferry_job_rule_hits_total" + labels % (2, "email", "")
    samples = wait_until(lambda: (found := scrape(server)).get(emails) == "2" and found)
    assert samples["logferry_job_rule_near_misses_total" + labels % (1, "drop", "pin")] == "1"
    families = text_string_to_metric_families(server.call("GET", "/metrics").text)
    assert 'a"\\\n' in {it.labels.get("field") for family in families for it in family.samples}


def an_end_before_all_the_data_is_no_success():
    cli("write", "web", stdin=lines(range(3)))
    server = Server(jobs=SHIP + "end_at = 2020-01-01\n")
    shows(server, "archive", "nothing_in_range", "end_at is before", "JobHasNoInput")


def a_job_that_falls_behind_says_so():
    cli("write", "web", "--receive-time", str(int(time.time()) - 3600), stdin=lines(range(3)))
    slow = ETL.replace('vrl = "assert!(.n != 1)"', 'command = ["sleep", "100"]')
    server = Server(jobs=slow + 'timeout = "10m"\n')
    shows(server, "clean", "behind", "has waited 1h", "JobBehind")
    server.stop()


def a_clock_that_was_ahead_shows_until_it_is_reset():
    server = Server(jobs=SHIP)
    faked = {"LD_PRELOAD": str(PROGRAMS / "lib/faketime/libfaketimeMT.so.1"), "FAKETIME": "+365d"}
    faked |= {"DONT_FAKE_MONOTONIC": "1"}
    subprocess.run([BINARY, "write", "web"], input=b'{"n":1}\n', env=os.environ | faked, check=True)
    shows(server, "archive", "clock_ahead", "reset-time web", "ClockAhead", "JobFailing")
    cli("logstore", "reset-time", "web")
    recovers(server)


def expired_records_show_until_they_are_skipped():
    cli("logstore", "create", "web", "--shards=1", "--ttl=1h")
    Path("ended.toml").write_text(SHIP + "end_at = 2026-01-02\n")
    cli("run", "ended.toml", "--drain")
    for day in ("2026-01-01", "2026-01-03"):
        cli("write", "web", "--receive-time", day, stdin=lines(range(3)))
    cli("run", "ended.toml", "--drain")
    Path("ended.toml").write_text(SHIP)
    server = Server("ended.toml")
    shows(server, "archive", "expired", "job skip archive", "JobFailing")
    cli("job", "skip", "archive")
    recovers(server)


def a_damaged_batch_shows_until_it_is_skipped():
    cli("write", "web", stdin='{"mark":"qzjxvkwp"}\n')
    for segment in Path(".logferry").rglob("*.segment"):
        segment.write_bytes(segment.read_bytes().replace(b"qzjxvkwp", b"qzjxvkwq"))
    server = Server(jobs=SHIP)
    shows(server, "archive", "failing", "job skip archive", "JobFailing")
    cli("job", "skip", "archive")
    recovers(server)


def a_full_logstore_refuses_requests_and_shows_it():
    cli("logstore", "create", "clean", "--ttl=1h", "--max-size=1KiB")
    cli("write", "clean", stdin=lines(range(5000)))
    server = Server(jobs=ETL)
    assert server.call("POST", "/ingest/clean", data=lines([2])).status_code == 503
    server.ok("POST", "/ingest/web", data=lines([2]))
    shows(server, "clean", "failing", "max_size", "JobFailing", "LogstoreFull")


def a_full_disk_shows_on_the_jobs():
    server = Server("--min-free=1000000GiB", jobs=SHIP)
    assert server.call("POST", "/ingest/web", data=lines([1])).status_code == 503
    shows(server, "archive", "home_full", "free", "HomeFull")


def an_ingest_job_shows_missing_unread_and_unparsed_input():
    def metric(name):
        return int(scrape(server)[f'logferry_job_{name}{{name="files",kind="ingest"}}'])

    cli("logstore", "create", "web", "--ttl=1h", "--max-size=1KiB")
    server = Server(jobs=INGEST)
    shows(server, "files", "no_input", "no file matches", "JobHasNoInput")
    Path("in").mkdir()
    first, second = lines(range(5000)) + "not JSON\n", lines(range(1000))
    Path("in/a.log").write_text(first)
    wait_until(lambda: metric("bytes_in_total") == len(first))
    assert (metric("unparsed_total"), metric("lag_bytes"), metric("needs_attention")) == (1, 0, 0)

    with open("in/a.log", "a") as file:
        file.write(second)
    shows(server, "files", "failing", "max_size", "JobFailing", "LogstoreFull")
    wait_until(lambda: metric("lag_bytes") == len(second) and metric("lag_seconds") > 0)
