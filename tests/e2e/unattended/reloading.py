"""SIGHUP, and `--all-jobs`."""

import ctypes
import json
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import requests
from harness import (
    BINARY,
    BUCKET,
    PR_SET_PDEATHSIG,
    TIMEOUT,
    Server,
    cli,
    lines,
    numbers,
    read,
    shipped,
    wait_until,
)
from tenants import export

RELOADED, NOT_RELOADED = "reloaded the job files", "the old jobs go on"
INGEST = '[[ingest]]\nname = "tail"\nlogstore = "lines"\npaths = ["app.jsonl"]\n'


def ship(name, bucket=None):
    table = f'name = "{name}"\nlogstore = "web"\nbucket = "{bucket or name}"\ninterval = "1s"'
    return f"[[ship]]\n{table}\n"


def start(*words, log="server.log"):
    """A command that ends with this process."""
    with open(log, "a") as file:
        return subprocess.Popen(
            [BINARY, *words],
            stdout=subprocess.DEVNULL,
            stderr=file,
            preexec_fn=lambda: ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL),
        )


def stop(process):
    assert process.poll() is None
    process.terminate()
    assert process.wait(TIMEOUT) == 0


def reload(process, jobs, expected=RELOADED):
    """Sends SIGHUP with `jobs` in the file, and returns what is logged up to `expected`."""
    Path("jobs.toml").write_text(jobs)
    before = len(Path("server.log").read_text())
    process.send_signal(signal.SIGHUP)
    wait_until(lambda: expected in Path("server.log").read_text()[before:])
    return Path("server.log").read_text()[before:]


def pids(job):
    processes = json.loads(cli("status", job, "--json"))["processes"]
    return {int(process.rsplit(":", 1)[1]) for process in processes}


def wait_for(folder, expected):
    wait_until(lambda: numbers(shipped(folder)) == list(expected))


def write(number):
    cli("write", "web", stdin=lines([number]))


def adds_edits_and_drops_jobs(process, count):
    """`process` reloads for `count` processes, which have been started on `ship("a")`."""
    wait_until(lambda: "running 1 job" in Path("server.log").read_text())
    running = wait_until(lambda: len(found := pids("a")) == count and found)
    write(0)
    wait_for("a", [0])
    for bad, cause in [(ship("b") + "sise = 1\n", "jobs.toml:6"), ("", "no job")]:
        assert cause in reload(process, bad, NOT_RELOADED)
    write(1)
    wait_for("a", [0, 1])

    Path("app.jsonl").write_text(lines([7]))
    reload(process, ship("a", "moved") + ship("b") + INGEST)
    wait_for("b", [0, 1])
    wait_until(lambda: numbers(read("lines")) == [7])
    wait_until(lambda: pids("b") == running)
    write(2)
    wait_for("moved", [2])

    assert "job delete a" in reload(process, ship("b"))
    wait_until(lambda: pids("a") == pids("tail") == set())
    # The workers follow within a fraction of a window, and may still take the first of these.
    for number in [3, 4]:
        write(number)
        wait_for("b", range(number + 1))
    with open("app.jsonl", "a") as file:
        file.write(lines([8]))
    for number in [5, 6]:
        write(number)
        wait_for("b", range(number + 1))
    assert (max(numbers(shipped("moved"))) < 5, numbers(read("lines"))) == (True, [7])

    reload(process, ship("a", "moved") + ship("b") + INGEST)
    wait_for("moved", range(2, 7))
    wait_until(lambda: numbers(read("lines")) == [7, 8])
    wait_until(lambda: pids("a") == running)
    return running


def make_certificate(name):
    subject = "-subj /CN=localhost -addext subjectAltName=IP:127.0.0.1"
    request = f"req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes {subject}"
    words = f"openssl {request} -keyout tls.key -out tls.pem".split()
    subprocess.run(words, check=True, capture_output=True)
    Path(name).write_text(Path("tls.pem").read_text())


def serve_reloads_job_files_and_certificates():
    def is_trusted_by(certificate):
        try:
            return server.call("GET", "/healthz", verify=certificate).ok
        except requests.exceptions.SSLError:
            return False

    make_certificate("old.pem")
    server = Server("--tls-cert=tls.pem", "--tls-key=tls.key", jobs=ship("a"))
    write(0)
    assert server.call("POST", "/jobs", json=export("api"), verify="old.pem").status_code == 400

    # Each of the two is reloaded even if the other is bad.
    make_certificate("new.pem")
    assert "jobs.toml:1" in reload(server.process, "[[ship\n", NOT_RELOADED)
    assert (is_trusted_by("old.pem"), is_trusted_by("new.pem")) == (False, True)
    write(1)
    wait_for("a", [0, 1])

    Path("tls.key").write_text("cut short")
    said = reload(server.process, BUCKET + ship("b"))
    assert "the old one stays" in said
    assert "still in the home, so it goes on" in said
    server.ok("POST", "/jobs", json=export("api"), verify="new.pem")
    write(2)
    for folder in ["a", "b", "out/api"]:
        wait_for(folder, [0, 1, 2])
    server.stop()


def run_adds_edits_and_drops_jobs():
    Path("jobs.toml").write_text(ship("a"))
    process = start("run", "-w2", "jobs.toml")
    adds_edits_and_drops_jobs(process, 1)
    for job in ["a", "b", "tail"]:
        cli("job", "delete", job)
    assert process.wait(TIMEOUT) == 0


def a_cluster_started_by_hand_follows_its_first_process():
    Path("jobs.toml").write_text(ship("a"))
    with socket.create_server(("127.0.0.1", 0)) as a, socket.create_server(("127.0.0.1", 0)) as b:
        Path("hosts").write_text("".join(f"127.0.0.1:{it.getsockname()[1]}\n" for it in [a, b]))
    words = "run", "jobs.toml", "-w1", "-n2", "--hostfile=hosts"
    first, second = (start(*words, f"-p{index}") for index in [0, 1])
    adds_edits_and_drops_jobs(first, 2)
    assert "process 0" in reload(second, ship("b", "edited"))
    write(7)
    wait_for("moved", range(2, 8))
    wait_until(lambda: sorted(numbers(shipped("b") + shipped("edited"))) == list(range(8)))
    assert second.poll() is None
    stop(first)


def a_supervised_cluster_reloads_and_restarts_despite_a_bad_file():
    Path("jobs.toml").write_text(ship("a"))
    cluster = start("cluster", "-n2", "-w1", "jobs.toml")
    running = adds_edits_and_drops_jobs(cluster, 2)
    for pid in running:
        os.kill(pid, signal.SIGHUP)
    reload(cluster, "[[ship\n", NOT_RELOADED)
    write(7)
    wait_for("b", range(8))
    assert "restarting" not in Path("server.log").read_text()

    os.kill(min(running), signal.SIGKILL)
    wait_until(lambda: len(pids("b") - running) == 2)
    write(8)
    wait_for("b", range(9))
    stop(cluster)


def a_cluster_runs_the_jobs_made_through_the_api():
    os.environ["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    Path("greeter.py").write_text("def handler(event, context):\n    print('called')\n")
    function = '[[function]]\nname = "greet"\npython = "greeter.handler"\n'
    server = Server("--no-jobs", jobs=BUCKET + function)
    cluster = start("cluster", "-n2", "-w1", "--all-jobs", log="cluster.log")
    wait_until(lambda: "running 0 jobs" in Path("cluster.log").read_text())
    server.ok("POST", "/ingest/web", data=lines([0]))
    server.ok("POST", "/jobs", json=export("api"))
    trigger = {"startingPosition": "at-unixtime", "startingUnixtime": 1, "triggerInterval": 1}
    source, called = {"logstoreName": "web"}, {"functionName": "greet"}
    job = {"sourceConfig": source, "triggerConfig": trigger, "functionConfig": called}
    server.ok("POST", "/etljobs", json=job | {"etlJobName": "greeter"})
    wait_for("out/api", [0])
    wait_until(lambda: "called" in cli("logs", "greeter"))
    running = wait_until(lambda: len(found := pids("api")) == 2 and found)
    assert server.process.pid not in running
    assert "already run by" not in Path("cluster.log").read_text()

    second = Server()
    assert "give `serve` the flag --no-jobs" in Path("server.log").read_text()
    second.stop()
    server.ok("DELETE", "/etljobs/greeter")
    stop(cluster)
    write(1)
    summary = json.loads(cli("cluster", "-n2", "-w1", "--all-jobs", "--drain", "--json"))
    assert [(job["job"], job["records_out"]) for job in summary["jobs"]] == [("api", 1)]
    write(2)
    cli("run", "--all-jobs", "--drain")
    assert numbers(shipped("out/api")) == [0, 1, 2]
    assert "FILE" in cli("run", code=2)
