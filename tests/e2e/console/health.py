"""What the console says about health is true, and a stuck job has a way out."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from itertools import combinations
from pathlib import Path

from browser import ROOT, User
from playwright.sync_api import expect
from servers import LAKE, Server, cli, main, records, save, switch_key, wait_until

SUMMARY = ".health-summary"
NOISY = "[[function]]\nname = 'noisy'\ncommand = ['sh', '-c', 'cat noise >&2']\n"


def ship(name: str, logstore: str, more: str = "") -> str:
    return (
        f"[[ship]]\nname = '{name}'\nlogstore = '{logstore}'\nbucket = 'lake'\n"
        f"prefix = '{name}'\ninterval = '1s'\n{more}\n"
    )


def write_at(offset: str, logstore: str) -> None:
    """Appends a record with a clock that is off by `offset`."""
    library = f"{os.environ['LOGFERRY_TEST_PROGRAMS']}/lib/faketime/libfaketimeMT.so.1"
    env = os.environ | {"LD_PRELOAD": library, "FAKETIME": offset, "DONT_FAKE_MONOTONIC": "1"}
    subprocess.run([sys.argv[2], "write", logstore], input=b'{"n":0}\n', env=env, check=True)


def check_welcome(user: User) -> None:
    switch_key(user, user.json("key", "create", "--read", "web"))
    user.sees("It may not write")
    switch_key(user, user.json("key", "create", "--write", "shop/*"))
    user.sees("/ingest/shop/web")
    expect(user.page.locator("main")).not_to_contain_text(re.compile("logferry write|Ship it"))
    switch_key(user, ROOT)
    command = shlex.split(user.page.locator("pre", has_text="logferry write").inner_text())
    Path("elsewhere").mkdir()
    line = '10.0.0.1 - - [01/Mar/2026:08:00:00 +0000] "GET / HTTP/1.1" 200 5\n'
    Path("elsewhere/access.log").write_text(line)
    subprocess.run([sys.argv[2], *command[1:]], cwd="elsewhere", check=True)
    user.sees("No job is delivering anything", SUMMARY)
    cli("logstore", "delete", "web")


def check_dead_letters(user: User) -> None:
    etl = {"on_failure": "dead_letter", "dead_letter": "dead", "max_dead_letters": 1000}
    etl |= {"interval": "100ms", "max_retries": 0}
    program = ".n = to_int!(.n)"
    for name in ["few", "many"]:
        cli("logstore", "create", name, "--shards", "1")
        save(user, "etl", name=name, logstore=name, target="out", function={"vrl": program}, **etl)
    user.send("few", [{"n": "alone"}])
    wait_until(lambda: records("dead"))
    user.send("many", [{"n": "x"}] * 155)
    user.go("/")
    user.sees("2 of 2 jobs need attention", f"{SUMMARY}.bad")
    wait_until(lambda: len(records("dead")) == 156)
    user.go("/job?name=few&tab=letters")
    user.sees("n=alone", ".lines")
    save(user, "etl", "few", dead_letter="dead2")
    user.sees("1 dead letter waits in logstore dead, which the job no longer uses")
    user.sees("n=alone", ".lines")
    for name in ["few", "many"]:
        save(user, "etl", name, dead_letter="dead", function={"vrl": ".n = 0"})
        user.go(f"/job?name={name}")
        user.click("Replay the dead letters")
        user.sees("and 0 failed again")
    assert len(records("out")) == 156


def check_function_log(user: User) -> None:
    Path("noise").write_text("first \x1b[31mred\nsecond \u202e\n", encoding="utf-8")
    save(user, "etl", name="noisy", logstore="unread", function="noisy", interval="100ms")
    user.go("/job?name=noisy&tab=logs")
    user.sees(re.compile(r"first red\ssecond \\u202e"), ".lines")


def sentences() -> None:
    server = Server(LAKE)
    with server.root() as user:
        page = user.page
        check_welcome(user)
        write_at("-2m", "web")
        save(user, "ship", name="archive", logstore="web", bucket="lake", interval="1s")
        user.sees(re.compile("No data is arriving.*0 records received.* 1 shipped"), SUMMARY)
        user.send("unread", [{"n": 1}])
        user.sees("Data is arriving, and no job reads it", SUMMARY)
        save(user, "etl", name="copy", logstore="web", target="copy", function={"vrl": "."})
        user.send("web", [{"n": 1}] * 5)
        user.sees("Data is flowing", SUMMARY)
        save(user, "etl", "copy", interval="100ms")
        user.sees("6 written by ETL jobs", SUMMARY)
        # The five in the logstore `copy` are not counted again. The first may be a minute old.
        assert int(re.findall(r"(\d+) records? received", page.inner_text(SUMMARY))[0]) <= 6

        switch_key(user, user.json("key", "create", "--write", "web"))
        user.sees(re.compile("This key sees no job that delivers.*covers only"), SUMMARY)
        switch_key(user, ROOT)
        user.go("/job?name=archive")
        user.sees("Shipping job from")
        with server.frozen():
            user.sees("What you see is from")
            expect(page.locator("main.stale")).to_be_visible()
        expect(page.get_by_role("alert")).to_have_count(0)
        server.stop()
        user.click("Stop")
        expect(page.get_by_role("alert")).to_have_count(2)
        server.start(LAKE + NOISY)
        user.sees("got no answer")
        expect(page.get_by_role("alert")).to_have_count(0)

        for job in ["archive", "copy"]:
            cli("job", "delete", job)
        check_dead_letters(user)
        check_function_log(user)


def remedies() -> None:
    # One object gets a record from before the backup and one from after it.
    Path("restored.toml").write_text(LAKE + ship("restored", "old").replace("'1s'", "'1h'"))
    for logstore in ["old", "hurt", "early"]:
        cli("logstore", "create", logstore, "--shards", "1")
    cli("run", "restored.toml", "--drain")
    cli("write", "old", lines='{"n":0}\n')
    cli("backup", "backup")
    cli("write", "old", lines='{"n":1}\n')
    cli("run", "restored.toml", "--drain")
    shutil.rmtree(".logferry")
    Path("backup").rename(".logferry")

    for line in ['{"n":0}', '{"mark":"qzjxvkwp"}', '{"n":2}']:
        cli("write", "hurt", lines=f"{line}\n")
    [segment] = [
        it for it in Path(".logferry").rglob("*.segment") if b"qzjxvkwp" in it.read_bytes()
    ]
    segment.write_bytes(segment.read_bytes().replace(b"qzjxvkwp", b"qzjxvkwq"))
    write_at("+365d", "early")

    jobs = LAKE + ship("restored", "old") + ship("damaged", "hurt") + ship("ahead", "early")
    with Server(jobs).root() as user:
        switch_key(user, user.json("key", "create", "--read", "*"))
        user.go("/job?name=damaged")
        user.sees("This key may not do that")
        expect(user.control("Skip these records")).to_have_count(0)
        switch_key(user, ROOT)
        user.press("Skip these records")
        user.confirm("Skip")
        user.sees("Job damaged skips 1 damaged record")
        user.sees("Idle", ".title")
        user.click("Doctor")
        user.click("Check")
        user.sees("1 fault, 1 left")
        user.click("Repair")
        user.confirm("Repair")
        user.sees(re.compile("Set aside.*1 record in logstore hurt"))
        user.check_fits_a_phone()

        user.go("/job?name=ahead")
        user.click("Reset the logstore's time")
        user.confirm("Reset")
        user.sees("Idle", ".title")

        user.go("/")
        user.sees("1 of 3 jobs needs attention", SUMMARY)
        user.click("Adopt the bucket")
        user.confirm("Adopt")
        user.sees("2 rows in 1 object")
        user.sees("Idle", ".title")
        [shipped] = [it for it in Path("lake/restored").rglob("*") if it.is_file()]
        shipped.unlink()
        user.click("Check")
        user.sees("Fault", ".lines")
        expect(user.control("Repair")).to_be_visible()


def s3() -> None:
    def bucket(folder: str, more: str = "") -> str:
        return f"[[bucket]]\nname = 'lake'\nurl = '{os.environ['BUCKET_URL']}/{folder}'\n{more}"

    keys = '{"Version": 1, "AccessKeyId": "testkey", "SecretAccessKey": "wrong"}'
    server = Server(bucket("wrong", f"credentials = {{ command = ['echo', '{keys}'] }}"))
    with server.root() as user:
        user.send("web", [{"n": 1}])
        save(user, "ship", name="archive", logstore="web", bucket="lake", interval="1s")
        user.sees(re.compile("needs attention.*SignatureDoesNotMatch"), f"{SUMMARY}.bad")
        user.sees("Failing", ".node.job")
        server.restart(bucket("right"))
        user.click("Replan")
        user.confirm("Replan")
        user.sees("1 shipped", SUMMARY)
        user.go("/job?name=archive&tab=verify")
        user.click("Check")
        user.sees(re.compile("1 row in 1 object.*no faults"))


def graph() -> None:
    Path("app.log").write_text('{"n":1}\n{"n":2}\n')
    jobs = LAKE + "[[ingest]]\nname = 'files'\nlogstore = 'raw'\npaths = ['app.log']\n"
    jobs += "[[etl]]\nname = 'mask'\nlogstore = 'raw'\ntarget = 'clean'\ninterval = '1s'\n"
    jobs += "function = { template = 'mask' }\n"
    jobs += "".join(ship(f"copy-{n:02}", "clean") for n in range(58))
    jobs += "".join(ship(f"team-{n:02}", f"team-{n:02}") for n in range(40))
    with Server(jobs, "--no-jobs").root() as user:
        page = user.page

        def check_no_overlap() -> None:
            boxes = page.locator(".node").evaluate_all(
                "all => all.map((it) => it.getBoundingClientRect().toJSON())"
            )
            for a, b in combinations(boxes, 2):
                is_beside = a["right"] <= b["left"] or b["right"] <= a["left"]
                assert is_beside or a["bottom"] <= b["top"] or b["bottom"] <= a["top"]
            assert min(box["width"] for box in boxes) > 120

        expect(page.locator(".node.job")).to_have_count(100)
        check_no_overlap()
        Server(jobs)
        cli("job", "stop", "copy-57")
        cli("job", "stop", "team-39")
        user.sees("2 of 100 jobs are stopped", SUMMARY)
        expect(page.locator(".node.warn b")).to_have_text(["copy-57", "team-39"])
        assert page.locator(".node.job").count() < 20
        check_no_overlap()
        page.locator(".node.more").click()
        page.get_by_role("button", name="more healthy pipelines").click()
        expect(page.locator(".node.job")).to_have_count(100)
        user.field("Find a job, logstore or bucket").fill("team-07")
        expect(page.locator(".node b")).to_have_text(["lake", "team-07", "team-07", "Senders"])
        user.check_fits_a_phone()

        user.field("Find a job, logstore or bucket").fill("files")
        user.press("files")
        expect(page.locator(".chart canvas")).to_have_count(2)
        minutes = user.call("job", name="files", minutes=30).json()["arrivals"]
        assert sum(minute["records"] for minute in minutes) == 2


if __name__ == "__main__":
    main(sentences, remedies, s3, graph)
