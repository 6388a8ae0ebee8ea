"""What users do at the console. It runs in the server's folder.

Usage: scenarios.py SCENARIO URL LOGFERRY CHROMIUM
"""

import json
import re
import sys
import threading
import tomllib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pyarrow.parquet
from browser import ROOT, user_at
from playwright.sync_api import expect

MARKUP = '<img src=x onerror="alert(1)"><script>alert(2)</script>'


def check_markup_is_text(user, within):
    user.sees(MARKUP[:10], within)
    expect(user.page.locator("main img, main script")).to_have_count(0)


def shipping(user):
    page = user.page
    user.sign_in({**ROOT, "secret": "wrong"})
    user.sees("its secret is wrong")
    page.reload()
    user.sign_in(ROOT)
    user.sees("Send your first log")
    user.sees(f"curl {user.url}/ingest/web")
    user.check_fits_a_phone()

    user.press("New logstore")
    user.field("Name").fill("web")
    user.field("Shards").fill("0")
    user.sees_beside("Shards", "out of range")
    user.field("Shards").fill("1")
    user.field("Keep records for").fill("30d")
    user.sees('ttl = "30d"', "aside")
    user.press("Create logstore")
    user.sees("No records yet")
    user.send("web", [{"n": n, "text": MARKUP, MARKUP: 1} for n in range(3)])
    expect(page.locator(".lines li")).to_have_count(3)
    user.sees(f"text={MARKUP}", ".lines")
    check_markup_is_text(user, ".lines")
    user.press("Split shard 0")
    user.confirm("Split")
    user.click("Merge shards 1 and 2")
    user.confirm("Merge")
    user.sees("from 1 and 2")
    assert len(user.json("logstore", "show", "web")["shards"]) == 4
    user.send("web", [{"n": 3, "text": "fourth"}])
    expect(page.locator(".lines li")).to_have_count(4)
    user.sees("text=fourth", ".lines li:first-child")
    user.check_fits_a_phone()

    user.press("New shipping job")
    user.field("Directory").fill("../up")
    user.sees_beside("Directory", "..")
    user.field("Directory").fill("logs")
    user.field("Partition format").fill("year=%Y/part")
    user.field("Format").select_option("parquet")
    user.field("Compression").select_option("zstd")
    user.field("Shipping time").fill("1s")
    for number, (name, kind) in enumerate([("n", "int32"), ("text", "string")], 1):
        user.click("Add a column")
        page.keyboard.type(name)
        user.field(f"Type of column {number}").select_option(kind)
    user.sees(re.compile(r"logs/year=\d{4}/part_\d+_\d+\.zstd\.parquet"), "aside")
    user.sees("int32", "aside table")
    check_markup_is_text(user, "aside table")
    user.check_fits_a_phone()
    user.click("TOML")
    user.sees('"text"]', "aside pre")
    toml = page.locator("aside pre").inner_text()
    assert tomllib.loads(toml)["ship"][0]["columns"] == [{"name": "n", "type": "int32"}, "text"]
    Path("copied.toml").write_text(toml)
    user.cli("check", "--offline", "jobs.toml", "copied.toml")
    assert (
        str(Path("disk/lake").resolve()) in user.cli("check", "--offline", "copied.toml").decode()
    )
    user.press("Create shipping job")

    user.press("Objects")
    keys = page.get_by_role("region", name="Objects").locator("td code")
    expect(keys).to_have_count(2)
    tables = [pyarrow.parquet.read_table(f"disk/lake/{key}") for key in keys.all_inner_texts()]
    assert sorted(n for table in tables for n in table["n"].to_pylist()) == [0, 1, 2, 3]
    user.sees("4 records", ".figures")
    expect(page.locator(".chart canvas")).to_have_count(2)
    user.check_fits_a_phone()
    user.click("Overview")
    user.sees("Data is flowing")

    # A file where the bucket was stops root too, which permissions would not.
    Path("disk/lake").rename("disk/away")
    Path("disk/lake").touch()
    user.send("web", [{"n": 4}])
    Path("a.toml").write_text("[[ship]]\nname = 'a'\nlogstore = 'quiet'\nbucket = 'other'")
    user.cli("run", "a.toml", "--drain")
    user.sees("1 of 2 jobs needs attention", ".health-summary")
    user.sees(
        re.compile("web-archive: .*disk/lake: cannot create .* in the way"), ".health-summary"
    )
    rows = page.get_by_role("region", name="Jobs").locator("tbody tr")
    expect(rows).to_have_text([re.compile("^web-archive.*Failing"), re.compile("^a.*file.*Idle")])
    user.check_fits_a_phone()
    Path("disk/lake").unlink()
    Path("disk/away").rename("disk/lake")
    user.sees("5 shipped", ".health-summary")

    user.click("a")
    user.sees("It comes from the file")
    expect(user.control("Edit")).to_have_count(0)
    user.go("/job?name=web-archive")
    user.click("Edit")
    expect(user.field("Logstore")).to_be_disabled()
    user.field("Type of column 1").select_option("boolean")
    user.sees_beside("Columns", "int32")
    user.field("Type of column 1").select_option("int32")
    user.field("Shipping time").fill("2s")
    user.click("Save")
    user.click("Settings")
    user.sees("[[ship]]")
    assert page.locator("pre").inner_text() == toml.replace('"1s"', '"2s"')
    user.press("Stop")
    user.sees("Stopped", ".title")
    assert user.json("status", "web-archive")["state"] == "stopped"
    user.press("Start")
    user.sees("Idle", ".title")
    user.click("Delete")
    user.confirm("Delete")
    expect(rows).to_have_count(1)
    assert [job["job"] for job in user.json("job", "list")] == ["a"]

    light = page.evaluate("getComputedStyle(document.body).backgroundColor")
    page.emulate_media(color_scheme="dark")
    expect(page.locator("body")).not_to_have_css("background-color", light)


def etl(user):
    page = user.page
    user.send("raw", [{"v": "1", "to": "bob@example.com"}, {"v": MARKUP}, {"v": "3"}])
    user.go("/form/etl")
    page.reload()
    user.sign_in(ROOT)
    user.field("Target logstore").fill("clean")
    user.field("Function").select_option("mask")
    user.sees('"to":"[email]"', "aside")
    user.field("Also hide these patterns").fill("(")
    user.sees_beside("Also hide these patterns", "unclosed")
    user.field("Function").select_option("filter")
    user.field("Keep if").fill("{")
    user.sees_beside("Keep if", "not JSON")
    user.field("Function").select_option("vrl")
    user.field("Program").fill(".v = to_int(.v)")
    user.sees_beside("Program", "fallible")
    user.field("Program").fill("log(.v)\n.v = to_int!(.v)")
    user.field("Parameters").fill('{"a": "${HOME}"}')
    user.sees_beside("Parameters", "a job file can name a variable")
    user.field("Parameters").fill("")
    user.sees("2 came out and 1 failed", "aside")
    check_markup_is_text(user, "aside")
    user.check_fits_a_phone()
    user.field("Interval").fill("100ms")
    user.field("A record that keeps failing").select_option("dead_letter")
    user.field("Logstore for dead letters").fill("dead")
    user.click("Create ETL job")

    user.click("Tasks")
    user.sees("1 dead letter", ".tabbed")
    user.click("Function log")
    check_markup_is_text(user, ".lines")
    user.click("Statistics")
    user.sees("Shard 1, last day")
    user.check_fits_a_phone()
    user.click("Dead letters")
    user.sees("Waiting", ".lines")
    user.sees("to_int", ".lines")
    check_markup_is_text(user, ".lines")

    user.click("Edit")
    expect(user.field("Program")).to_have_value("log(.v)\n.v = to_int!(.v)")
    user.field("Program").fill(".v = to_int(.v) ?? 2")
    user.click("Save")
    user.click("Dead letters")
    for written in ["1 record,", "0 records"]:
        user.press("Replay")
        user.sees(f"The last replay wrote {written}")
    user.sees("Replayed", ".lines")
    # The server's own run of the job goes on after a replay.
    user.send("raw", [{"v": "4"}])
    user.go("/logstore?name=clean")
    expect(page.locator(".lines li .pair", has_text=re.compile("^v="))).to_have_count(4)
    records = map(json.loads, user.cli("read", "clean").splitlines())
    assert sorted(record["v"] for record in records) == [1, 2, 3, 4]

    user.send("clean", [{"n": n, "long": "x" * 5000} for n in range(250)])
    expect(page.locator(".lines li:not(.gap)")).to_have_count(104)
    user.sees("n=249", ".lines li:first-child")
    user.sees("(3000 more bytes)", ".lines li:first-child")
    user.click("Delete")
    user.confirm("Delete")
    user.sees("is in use by job raw-etl")


class OtherSite(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Type", "text/html")
        self.end_headers()

    def log_message(self, *_):
        pass


def check_other_sites_are_refused(user):
    """Another port is another origin but the same site, so the browser does send the cookie."""
    site = ThreadingHTTPServer(("127.0.0.1", 0), OtherSite)
    threading.Thread(target=site.serve_forever, daemon=True).start()
    other = user.page.context.new_page()
    other.goto(f"http://127.0.0.1:{site.server_port}/")
    stop = {"name": "shop/archive", "action": "stop"}
    other.evaluate(
        """([url, body]) => Promise.allSettled(
             [{ mode: "no-cors" }, { headers: { "X-Logferry-Console": "1" } }].map((more) =>
               fetch(url, { method: "POST", credentials: "include", body, ...more })))""",
        [f"{user.url}/console/api/change-job", json.dumps(stop)],
    )
    other.close()
    own = {"X-Logferry-Console": "1"}
    for headers in [{}, {**own, "Sec-Fetch-Site": "same-site"}, {**own, "Origin": "null"}]:
        assert user.call("change-job", headers, **stop).status == 403
        assert user.call("sign-in", headers, **ROOT).status == 403
    assert user.json("status", "shop/archive")["state"] != "stopped"
    policy = user.page.request.get(f"{user.url}/console").headers["content-security-policy"]
    assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy
    assert "unsafe" not in policy


def rights(user):
    page = user.page
    assert user.call("overview").status == 401
    user.sign_in(ROOT)
    user.sees("bank/vault")
    [cookie] = page.context.cookies()
    assert cookie["httpOnly"] and cookie["sameSite"] == "Strict"
    check_other_sites_are_refused(user)

    def submit(kind, editing=None, **table):
        return user.call("submit-job", kind=kind, table=table, editing=editing, save=True)

    ship = {"name": "shop/new", "logstore": "shop/web", "bucket": "lake", "prefix": "new"}
    etl = {"name": "shop/new", "logstore": "shop/web", "function": {"vrl": "."}}
    for kind, table, key in [
        ("ship", {**ship, "bucket": "elsewhere"}, "bucket"),
        ("ship", {**ship, "name": "shop/archive"}, "name"),
        ("etl", {**etl, "function": {"command": ["true"]}}, "function.command"),
    ]:
        assert submit(kind, **table).json()["key"] == key
    assert "comes from a file" in submit("ship", "shop/archive", **ship).text()
    assert user.call("overview", padding="x" * 300_000).status == 400
    user.click("Sign out")
    expect(user.field("Secret")).to_be_visible()
    page.context.add_cookies([cookie])
    assert user.call("overview").status == 401

    reader = user.json("key", "create", "--read", "shop/web", "--write", "shop/dead")
    user.sign_in(reader)
    user.sees("shop/archive")
    expect(page.locator("main")).not_to_contain_text(re.compile("bank|New "))
    user.click("shop/hash")
    user.click("Dead letters")
    user.sees("which this key may not read")
    user.click("Settings")
    user.sees("This key may not see the others")
    expect(user.control("Stop")).to_have_count(0)
    shown = [user.call("job", name=f"shop/{job}", minutes=1) for job in ("hash", "archive")]
    for reply in [*shown, user.call("overview")]:
        assert reply.ok and not re.search(f"pepper|bank|{Path.cwd().name}", reply.text())
    version = {"version": shown[0].json()["version"]}
    for call in ["job", "tasks", "logs", "dead-letters", "replay", "verify", "start-verify"]:
        reply = user.call(call, name="bank/vault", minutes=1, mode="check", **version)
        assert reply.status == 404, call
    for call, body in [
        ("logstore", {"name": "bank/web"}),
        ("tail", {"name": "shop/dead"}),
        ("change-logstore", {"name": "shop/web", "action": {"split": 0}}),
        ("change-job", {"name": "shop/archive", "action": "delete", **version}),
        ("replay", {"name": "shop/hash", **version}),
        ("start-verify", {"name": "shop/archive", "mode": "adopt", **version}),
        *[(it, {}) for it in ("keys", "create-key", "revoke-key", "doctor", "start-doctor")],
        ("choices", {}),
        ("submit-logstore", {"table": {"name": "shop/more"}, "save": True}),
        ("submit-job", {"kind": "ship", "table": ship, "save": False}),
    ]:
        assert user.call(call, **body).status == 403, call
    user.cli("key", "revoke", reader["id"])
    user.sees("unknown or revoked", ".sign-in")

    user.sign_in(user.json("key", "create", "--admin", "shop/*"))
    expect(user.control("Stop")).to_be_visible()
    assert submit("ship", **{**ship, "logstore": "bank/web"}).status == 403
    assert submit("etl", **etl, target="bank/web").status == 403
    assert submit("ship", "bank/vault", **ship).status == 404

    # An empty suffix is not the default one, though both leave the input empty.
    assert submit("ship", **ship, suffix="").ok
    user.go("/form/ship?edit=shop/new")
    user.field("Shipping time").fill("7s")
    user.click("Save")
    user.click("Settings")
    user.sees('suffix = ""')
    user.sees('interval = "7s"')


if __name__ == "__main__":
    scenario, *arguments = sys.argv[1:]
    with user_at(*arguments) as user:
        {"shipping": shipping, "etl": etl, "rights": rights}[scenario](user)
