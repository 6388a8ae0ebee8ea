"""Someone on call searches a logstore, and watches its live tail."""

import re
from pathlib import Path
from urllib.parse import parse_qsl

from browser import User
from playwright.sync_api import Locator, expect
from servers import Server, main, switch_key

MARKUP = '<img src=x onerror="alert(1)">'
HOSTS = ["web-1", 'web "2"', MARKUP]
# 2026-01-05T10:00:00Z
START = 1_767_607_200


def address(user: User) -> dict[str, str]:
    return dict(parse_qsl(user.page.url.split("?", 1)[1]))


def lines(user: User) -> Locator:
    return user.page.locator("main .lines li")


def numbers(found: Locator) -> list[int]:
    return [int(n) for text in found.all_inner_texts() for n in re.findall(r"\bn=(\d+)", text)]


def submit(user: User, label: str, query: str) -> None:
    user.field(label).fill(query)
    user.field(label).press("Enter")


def has_total(user: User, total: str) -> None:
    expect(user.page.get_by_role("heading", name=total, exact=True)).to_be_visible()


def request(n: int) -> dict[str, object]:
    status = 503 if n % 10 == 0 else 200
    return {"__time__": START + n, "n": n, "host": HOSTS[n % 3], "status": status}


def search() -> None:
    with Server("").root() as user:
        narrowing(user)
        whole_record(user)
        top_values(user)
        rights(user)
    with Server("", "--search-timeout=0s").root() as user:
        user.go("/search?name=web&since=all")
        user.sees("ran out of time")
        expect(user.page.locator("main")).not_to_contain_text("No record")
        user.go("/logstore?name=web")
        submit(user, "Filter", "needle")
        user.sees("ran out of time")


def narrowing(user: User) -> None:
    page = user.page
    # Arrival is not in order of time.
    user.send("web", [request(n) for n in range(300, 600)])
    user.send("web", [request(n) for n in range(300)])
    user.go("/logstore?name=web")
    user.click("Search")
    user.sees("No record matches in this time range")
    user.click("Search all time")
    has_total(user, "600 records")

    submit(user, "Query", "status = 200 or n < 5")
    has_total(user, "541 records")
    for shown in (100, 200, 300, 400, 500):
        expect(lines(user)).to_have_count(shown)
        user.click("Show older")
    user.sees("no older matches")
    assert numbers(lines(user)) == [n for n in range(599, -1, -1) if n % 10 or n < 5]

    user.click('host = "web \\"2\\""')
    has_total(user, "180 records")
    assert address(user)["q"] == '(status = 200 or n < 5) and host = "web \\"2\\""'
    page.go_back()
    has_total(user, "541 records")
    user.click('not host = "web-1"')
    has_total(user, "360 records")
    user.sees(MARKUP)
    expect(page.locator("main img")).to_have_count(0)

    submit(user, "Query", "status >= 500")
    has_total(user, "60 records")
    expect(lines(user).locator("mark")).to_have_text(["503"] * 60)
    box = page.locator(".histogram .u-over").bounding_box()
    assert box
    page.mouse.move(box["x"] + box["width"] * 0.26, box["y"] + 20)
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] * 0.49, box["y"] + 20, steps=5)
    page.mouse.up()
    has_total(user, "15 records")
    range_ = {"from": "2026-01-05T10:02:30Z", "to": "2026-01-05T10:05:00Z"}
    assert address(user) == {"name": "web", "q": "status >= 500", **range_}
    page.reload()
    has_total(user, "15 records")
    assert numbers(lines(user)) == list(range(290, 149, -10))
    user.check_fits_a_phone()
    earlier = user.field("From").input_value().replace("2026", "2025")
    user.field("From").fill(earlier)
    user.click("Search")
    has_total(user, "30 records")

    submit(user, "Query", "错误 and (status")
    user.sees_beside("Query", "position 8")
    expect(page.locator("#query-problem mark")).to_have_text("(")
    user.go("/search?name=web&from=yesterday")
    user.sees("write it as")
    user.go("/search?name=web&from=2026-02-01&to=2026-01-01")
    user.sees("must end after it begins")


def whole_record(user: User) -> None:
    page, dialog = user.page, user.page.get_by_role("dialog")
    long = "错" * 2000 + " needle " + "误" * 2000 + " the end"
    wide = {f"f{n}": n for n in range(150)}
    nested = {"user": "张三", "id": 1234567890123456789}
    odd = {"n": 1000, "long": long, "nested": nested, "turned": "a\u202eb", **wide}
    user.send("web", [*({"n": n} for n in range(980, 1000)), odd, {"n": 1001}])
    user.go("/search?name=web&q=needle")
    has_total(user, "1 record")
    expect(lines(user).locator("mark")).to_have_text("needle")
    for text in ("张三", "more bytes", "and 54 more", "a\\u202eb"):
        user.sees(text, ".matches")
    expect(lines(user)).not_to_contain_text("\ufffd")

    lines(user).get_by_role("button").click()
    for text in (long, '"user": "张三"', "1234567890123456789", "f120"):
        user.sees(text, ".record-fields")
    neighbours = dialog.locator(".lines li")
    assert numbers(neighbours) == list(range(990, 1002))
    user.check_fits_a_phone()
    neighbours.first.get_by_role("button").click()
    expect(neighbours.first).to_contain_text("n=980")
    user.click("Link")
    page.wait_for_url(re.compile("record="))
    page.reload()
    dialog.get_by_role("button", name='not n = "990"').click()
    expect(dialog).to_have_count(0)
    expect(user.field("Query")).to_have_value('needle and not n = "990"')


def top_values(user: User) -> None:
    """Each value's filter finds as many records as the list says."""
    values = ["", "a\\b*", "A\\B*", "two\nlines", True, 1.5, {"k": "错"}, [1, 2]]
    user.send("odd", [{"a b": it} for it in values[:4]] + [{"or": it} for it in values[4:]])
    fields = user.call("search-counts", name="odd").json()["fields"]
    listed = [value for field in fields for value in field["values"]]
    assert len(listed) == len(values), listed
    for value in listed:
        found = user.call("search", name="odd", query=value["term"]).json()["records"]
        assert len(found) == value["count"], value


def rights(user: User) -> None:
    record = user.call("search", name="web").json()["records"][0]["id"]
    assert user.call("record", name="web", id=record).ok
    assert user.call("record", name="web", id=f"{record}9999").status == 404
    switch_key(user, user.json("key", "create", "--write", "web"))
    user.sees("lacks the read right")
    for call in ("search", "search-counts", "record", "tail"):
        assert user.call(call, name="web", id=record).status == 403, call


def tail() -> None:
    with Server("").root() as user:
        busy_tail(user)
        damage(user)


def busy_tail(user: User) -> None:
    page = user.page
    user.send("web", [{"n": n, "id": f"r{n}"} for n in range(5000)])
    user.go("/logstore?name=web")
    expect(lines(user)).to_have_count(100)
    user.send("web", [{"n": n} for n in range(5000, 5250)])
    user.sees("150 records skipped here")

    page.get_by_label("Records", exact=True).evaluate("list => list.scrollTo(0, 200)")
    stays_until_resumed(user, 5250)
    lines(user).nth(2).locator(".what").select_text()
    stays_until_resumed(user, 5251)

    submit(user, "Filter", "r3 or level:error")
    expect(lines(user)).to_have_text([re.compile(r"n=3 ")])
    levels = ["error"] + ["info"] * 99
    user.send("web", [{"n": n, "level": levels[n % 100]} for n in range(6000, 8600)])
    expect(lines(user)).to_have_count(27)
    assert numbers(lines(user)) == [*range(8500, 5999, -100), 3]
    user.send("web", [{"n": n, "level": "error"} for n in range(9000, 9130)])
    user.sees("30 matching records skipped here")
    submit(user, "Filter", "level >")
    user.sees_beside("Filter", "position")
    user.check_fits_a_phone()


def stays_until_resumed(user: User, n: int) -> None:
    user.sees("Paused while you read")
    user.send("web", [{"n": n}])
    for _ in range(2):
        with user.page.expect_response("**/api/logstore"):
            pass
    assert numbers(lines(user).first) == [n - 1]
    user.click("Resume")
    expect(lines(user).first).to_contain_text(f"n={n}")


def damage(user: User) -> None:
    word = b"wxqzjkvbyp"
    for text in ("before", word.decode(), "after"):
        user.send("broken", [{"text": text}])
    [file] = [it for it in Path(".logferry").rglob("*") if it.is_file() and word in it.read_bytes()]
    offset = file.read_bytes().index(word)

    def set_byte(byte: bytes) -> None:
        with file.open("r+b") as stored:
            stored.seek(offset)
            stored.write(byte)

    set_byte(b"?")
    user.go("/logstore?name=broken")
    for text in ("text=before", "text=after", "some are damaged", "Writable"):
        user.sees(text)
    submit(user, "Filter", "later")
    expect(lines(user)).to_have_text([re.compile("some are damaged")])
    user.send("broken", [{"text": "later"}])
    user.sees("text=later")
    set_byte(b"w")


if __name__ == "__main__":
    main(search, tail)
