"""The form for a shipping job offers an Iceberg table."""

from pathlib import Path

from edits import edit, save_form, settings
from playwright.sync_api import expect
from servers import LAKE, Server, cli, main, wait_until


def iceberg() -> None:
    with Server(LAKE).root() as user:
        cli("logstore", "create", "web")
        user.send("web", [{"n": 1}])
        user.go("/form/ship?logstore=web")
        user.field("Directory").fill("logs")
        expect(user.field("Table")).to_have_count(0)
        user.field("Format").select_option("parquet")
        user.field("Table").select_option("iceberg")
        user.field("Keep snapshots for").fill("2h")
        user.field("Shipping time").fill("1s")
        user.click("Create shipping job")
        expect(user.control("Delete")).to_be_visible()
        wait_until(lambda: list(Path().rglob("logs/metadata/snap-*.avro")))

        edit(user, "ship", "web-archive")
        user.field("Table").select_option("")
        user.sees_beside("Table", "no longer get its rows")
        user.field("Table").select_option("iceberg")
        save_form(user)
        stored = settings(user, "web-archive")
        assert (stored["table"], stored["keep_snapshots"]) == ("iceberg", "2h")


if __name__ == "__main__":
    main(iceberg)
