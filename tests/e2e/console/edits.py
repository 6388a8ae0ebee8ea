"""A change does what was shown and confirmed, and nothing else."""

import json
import re
import tomllib
from pathlib import Path

from browser import ROOT, User
from playwright.sync_api import expect
from servers import LAKE, Json, Server, cli, main, records, save, switch_key, wait_until


def settings(user: User, job: str) -> Json:
    tables = tomllib.loads(user.call("job", name=job, minutes=1).json()["toml"])
    return (tables.get("ship") or tables["etl"])[0]


def edit(user: User, kind: str, job: str) -> None:
    user.go(f"/form/{kind}?edit={job}")
    user.sees(f"Edit {job}", "h1")


def save_form(user: User) -> None:
    user.click("Save")
    expect(user.control("Delete")).to_be_visible()


def named(folder: str, replacement: str, function: str = "hide") -> str:
    return (
        f"[[bucket]]\nname = 'lake'\nurl = '{folder}'\n"
        f"[[bucket]]\nname = 'twin'\nurl = '{folder}2'\n"
        f"[[function]]\nname = '{function}'\ncommand = ['sed', 's/secret/{replacement}/']\n"
    )


def names() -> None:
    server = Server(named("first", "one"))
    with server.root() as user:

        def passes_as(text: str, folder: str) -> None:
            before = len(records("clean"))
            user.send("raw", [{"n": before, "text": "secret"}])
            wait_until(lambda: len(records("clean")) > before)
            assert {it["n"]: it["text"] for it in records("clean")}[before] == text
            objects = lambda: "".join(it.read_text() for it in Path(folder).rglob("*.json"))  # noqa: E731
            wait_until(lambda: f'"n":{before},' in objects())

        cli("logstore", "create", "raw")
        save(
            user, "etl", name="mask", logstore="raw", target="clean", function="hide", interval="1s"
        )
        ship = {"logstore": "clean", "interval": "1s", "compression": "none", "suffix": ".json"}
        save(user, "ship", name="archive", bucket="lake", **ship)
        save(user, "ship", name="second", bucket="twin", **ship)
        passes_as("one", "first")

        server.restart(named("moved", "two"))
        passes_as("two", "moved")
        switch_key(user, owner := user.json("key", "create", "--admin", "default/*"))
        edit(user, "etl", "mask")
        expect(user.field("Its name")).to_have_value("hide")
        user.field("Interval").fill("100ms")
        save_form(user)
        passes_as("two", "moved")
        edit(user, "ship", "archive")
        expect(user.field("Bucket")).to_have_value("lake")
        user.go("/job?name=second")
        user.sees("Shipping job from clean to twin")

        # The name is gone, so the job goes on as it was, and its form chooses nothing by itself.
        server.restart(named("moved", "three", function="conceal"))
        passes_as("two", "moved")
        for key in [owner, ROOT]:
            switch_key(user, key)
            user.go("/job?name=mask")
            user.sees("an earlier form of the function hide")
            user.click("Choose its function")
            user.sees("the form cannot show it")
            user.field("Interval").fill("200ms")
            user.click("Save")
            user.sees_beside("Function", "This is needed")
            assert settings(user, "mask")["interval"] == "100ms"
        user.field("Function").select_option("named")
        save_form(user)
        passes_as("three", "moved")

        user.click("Settings")
        user.sees("[[function]]")
        Path("copied.toml").write_text(user.page.locator("pre").inner_text())
        cli("check", "--offline", "copied.toml")


def versions() -> None:
    with Server(LAKE).root() as user:
        page = user.page
        cli("logstore", "create", "web", "--shards", "4")
        save(user, "ship", name="archive", logstore="web", bucket="lake")
        edit(user, "ship", "archive")
        user.field("Shipping time").fill("7s")
        user.click("TOML")
        user.sees('interval = "7s"', "aside")
        save(user, "ship", "archive", size="5MiB")
        user.click("Save")
        user.sees(re.compile('has been changed.*Shipping size"256MiB""5MiB"'))
        assert settings(user, "archive")["interval"] != "7s"
        user.press("Keep my edits on top of that")
        user.sees('size = "5MiB"', "aside")
        save_form(user)
        assert settings(user, "archive").items() >= {"interval": "7s", "size": "5MiB"}.items()

        # The second click comes when the button has become Start.
        user.click("Stop")
        expect(user.control("Start")).to_be_visible()
        user.control("Start").dispatch_event("click", {"detail": 2})
        user.click("Delete")
        page.go_back()
        expect(page.get_by_role("dialog")).to_have_count(0)
        assert user.json("status", "archive")["state"] == "stopped"

        user.go("/job?name=archive")
        user.click("Delete")
        cli("job", "delete", "archive")
        save(user, "ship", name="archive", logstore="web", bucket="lake", prefix="new")
        user.confirm("Delete")
        user.sees("has been changed since it was shown")
        user.click("Dismiss")
        expect(page.get_by_role("alert")).to_have_count(0)
        cli("job", "delete", "archive")

        user.go("/logstore?name=web")
        user.click("Merge shards 2 and 3")
        cli("logstore", "split", "web", "3")
        user.confirm("Merge")
        user.sees("has changed since it was shown")
        assert len(user.json("logstore", "show", "web")["shards"]) == 6
        user.click("Merge shards 2 and 4")
        user.confirm("Merge")
        user.sees("from 2 and 4")
        expect(page.get_by_role("alert")).to_have_count(0)
        expect(page.get_by_role("region", name="Shards")).to_be_focused()

        user.send("web", [{"n": 1}])
        user.sees("1", ".figures > div:nth-child(2) dd:first-of-type")
        user.click("Delete")
        user.sees("creates it again, with the default shards and no expiry", "dialog")
        user.go("/logstore")
        expect(page).to_have_title("Overview · logferry")
        assert page.request.get(user.url, headers={"Accept": "text/html"}).url.endswith("/console")


def check_errors_and_drafts(user: User) -> None:
    page = user.page
    user.go("/form/logstore")
    user.field("Name").fill("kept")
    user.field("Shards").fill("two")
    user.field("Keep records for").fill("forever")
    user.field("Most stored data").fill("1GiB")
    user.sees_beside("Shards", "Give a whole number")
    user.sees_beside("Keep records for", "This is needed")
    user.click("Cancel")

    user.go("/form/ship")
    user.sees("second", "aside table")
    user.field("Shipping time").fill("soon")
    user.field("Shipping size").fill("1B")
    user.field("Directory").fill("../up")
    for label, text in [("Shipping time", "soon"), ("Shipping size", "range"), ("Directory", "..")]:
        user.sees_beside(label, text)
    for label in ["Shipping time", "Shipping size", "Directory"]:
        user.field(label).fill("")
    user.field("Object suffix").fill("json")
    user.sees("was .json meant?", "form")
    user.field("Object suffix").press("Enter")
    user.click("Add a column")
    page.keyboard.type("n ")
    page.keyboard.press("Enter")
    expect(user.field("Name of column 2")).to_be_focused()
    user.sees("ends with a space", "form")

    user.click("Overview")
    user.sees("No job is delivering anything")
    page.go_back()
    expect(user.field("Name of column 1")).to_have_value("n ")
    user.field("Directory").fill("typed")
    page.context.clear_cookies()
    # Any call finds that the session has ended. An edit makes one, unless another came first.
    page.evaluate("window.prefix?.dispatchEvent(new Event('input', { bubbles: true }))")
    user.sign_in(ROOT)
    expect(user.field("Directory")).to_have_value("typed")
    user.click("Discard it")
    expect(user.field("Directory")).to_have_value("")
    assert user.json("job", "list") == []


def forms() -> None:
    uid = 1234567890123456789
    with Server(LAKE).root() as user:
        cli("logstore", "create", "raw", "--shards", "1")
        user.send("raw", [{"uid": uid, "which": "first"}])
        user.send("raw", [{"uid": uid + 11, "which": "second"}] * 12)
        check_errors_and_drafts(user)

        user.go("/form/etl")
        user.field("Function").select_option("filter")
        user.field("Keep if").fill(f'{{"uid": {uid}000}}')
        user.sees_beside("Keep if", "would be rounded")
        user.field("Keep if").fill(f'{{"uid": {uid}}}')
        user.sees("Of 13 sample records, 1 came out", "aside")
        user.field("A record that keeps failing").select_option("dead_letter")
        user.sees_beside("Logstore for dead letters", "This is needed")
        user.field("Logstore for dead letters").fill("dead")
        user.click("Create ETL job")
        user.click("Edit")
        expect(user.field("Keep if")).to_have_value(f'{{"uid":{uid}}}')
        user.field("Interval").fill("5s")
        save_form(user)
        assert settings(user, "raw-etl")["parameter"] == {"keep_if": {"uid": uid}}

        user.go("/form/etl?logstore=raw")
        user.field("Name").fill("few")
        user.field("Function").select_option("mask")
        user.field("Interval").fill("100ms")
        user.field("Only records that match").fill("which:(")
        expect(user.field("Only records that match")).to_have_attribute("aria-invalid", "true")
        user.field("Only records that match").fill("which:first")
        user.click("Create ETL job")
        user.sees("12 records left out by its filter")
        user.click("Masking")
        user.sees("email", ".tabbed table")

        # The form has fields for CSV's options only while the format is CSV.
        save(user, "ship", name="odd", logstore="raw", bucket="lake", csv={"delimiter": ";"})
        save(user, "ship", "odd", where="which:first")
        before = settings(user, "odd")
        edit(user, "ship", "odd")
        expect(user.field("Only records that match")).to_have_value("which:first")
        user.sees("Other settings")
        user.field("Shipping time").fill("7s")
        save_form(user)
        assert settings(user, "odd") == before | {"interval": "7s"}


def sessions() -> None:
    server = Server(LAKE)
    with server.root() as user:
        server.restart(LAKE)
        user.press("Keys")
        user.field("What it is for").fill("agent")
        user.field("May write").fill("web, no good!")
        user.field("Expires after").fill("later")
        user.click("Create key")
        user.sees_beside("May write", "good!")
        user.sees_beside("Expires after", "later")
        user.field("May write").fill("web")
        user.field("Expires after").fill("1d")
        user.click("Create key")
        key = user.page.locator("#made pre").inner_text()
        user.sees("write web", "table")
        user.check_fits_a_phone()

        other = Server(LAKE, "--no-jobs")
        [cookie] = user.page.context.cookies()
        own = {"Cookie": f"logferry-{other.url.split(':')[-1]}={cookie['value']}"}

        def post(path: str, headers: Json) -> int:
            headers = headers | {"X-Logferry-Console": "1"}
            body = json.dumps({"n": 1})
            return user.page.request.post(other.url + path, headers=headers, data=body).status

        assert post("/ingest/web", {"Authorization": f"Bearer {key}"}) == 200
        user.click(f"Revoke {key.split(':')[0]}")
        user.confirm("Revoke")
        user.sees("no stored keys")
        assert post("/ingest/web", {"Authorization": f"Bearer {key}"}) == 401

        assert post("/console/api/overview", own) == 200
        user.click("Sign out")
        expect(user.field("Secret")).to_be_visible()
        assert post("/console/api/overview", own) == 401
        cli("doctor")


def compacted() -> None:
    with Server(LAKE).root() as user:
        cli("logstore", "create", "raw")
        ship = {"logstore": "raw", "bucket": "lake", "partition": "part", "interval": "1s"}
        save(user, "ship", name="archive", compression="none", **ship)
        user.go("/job?name=archive&tab=objects")
        keys = user.page.get_by_role("region", name="Objects").locator("td code")
        for n in range(2):
            user.send("raw", [{"n": n}])
            expect(keys).to_have_count(n + 1)
        cli("compact", "archive")
        user.sees("which has 2 rows in 1 object")
        user.sees("compacted", "td[data-label=How]")
        assert [Path("lake", it) for it in keys.all_inner_texts()] == [*Path("lake").glob("part*")]


if __name__ == "__main__":
    main(names, versions, forms, sessions, compacted)
