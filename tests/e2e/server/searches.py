"""GetLogs, GetHistograms and the index calls, through the official Python SDK."""

import json
import random

from aliyun.log import (
    GetHistogramsRequest,
    IndexConfig,
    IndexKeyConfig,
    IndexLineConfig,
    LogItem,
    PutLogsRequest,
)
from harness import Server, cli, code_of, new_key, refused

STORE = ("shop", "web")
FIRST = 1700000000
RANGE = (FIRST, FIRST + 600)


def write(records):
    text = "".join(json.dumps({"__time__": FIRST} | record) + "\n" for record in records)
    cli("write", "shop/web", stdin=text)


def found(*pages):
    assert all(page.is_completed() for page in pages)
    return [int(log.get_contents()["n"]) for page in pages for log in page.get_logs()]


def both_versions(server):
    old = server.sdk()
    old._get_logs_v2_enabled = False
    return [server.sdk(), old]


def pages_neither_miss_nor_repeat_a_record():
    server, chance = Server("--no-jobs"), random.Random(1)
    cli("logstore", "create", "shop/web", "--shards=3")
    # Out of order, with many in each second, on shards that are split on the way.
    times = {n: FIRST + chance.randrange(-2, 12) for n in range(1200)}
    for first in range(0, 1200, 40):
        if first == 600:
            cli("logstore", "split", "shop/web", "1")
        items = [
            LogItem(times[n], [("n", str(n)), ("status", "503" if n % 3 else "200")], 1)
            for n in range(first, first + 40)
        ]
        server.sdk().put_logs(PutLogsRequest(*STORE, logitems=items))
    expected = [n for n in times if n % 3 and FIRST <= times[n] < FIRST + 10]
    assert len(expected) > 500

    search = (*STORE, FIRST, FIRST + 10, None, "status >= 500")
    for client in both_versions(server):
        forwards = found(*client.get_log_all(*search))
        assert sorted(forwards) == expected
        assert [times[n] for n in forwards] == sorted(times[n] for n in expected)
        assert found(*client.get_log_all_v2(*search, reverse=True)) == forwards[::-1]
        assert found(client.get_log(*search, size=-1)) == forwards
        assert found(client.get_log(*search, offset=95, size=7)) == forwards[95:102]

    counts = server.sdk().get_histograms(GetHistogramsRequest(*search[:4], query=search[-1]))
    assert counts.is_completed() and counts.get_total_count() == len(expected)
    assert [(it.get_from(), it.get_to(), it.get_count()) for it in counts.get_histograms()] == [
        (time, time + 1, sum(times[n] == time for n in expected))
        for time in range(FIRST, FIRST + 10)
    ]


def replies_have_the_services_form():
    server = Server("--no-jobs")
    write([{"n": 0, "user": {"id": 7}, "ok": True}, {"n": 1, "__time__": FIRST + 599}])
    item = LogItem(FIRST + 1, [("n", "2"), ("city", "杭州")], time_nano_part=5)
    server.sdk().put_logs(PutLogsRequest(*STORE, "pay", "host-1", [item], logtags=[("a", "b")]))
    for client in both_versions(server):
        [log] = client.get_log(*STORE, *RANGE, query="user.id = 7").get_logs()
        assert log.get_contents() == {"n": "0", "user": '{"id": 7}', "ok": "true", "__topic__": ""}
        [log] = client.get_log(*STORE, *RANGE, topic="pay", query="杭州").get_logs()
        assert (log.get_time(), log.get_source()) == (FIRST + 1, "host-1")
        metadata = {"__topic__": "pay", "__tag__:a": "b", "__time_ns_part__": "5"}
        assert log.get_contents() == {"n": "2", "city": "杭州"} | metadata
        for nanos, expected in [(5, [0]), (6, [0, 2])]:
            page = client.get_log(*STORE, FIRST, FIRST + 1, to_time_nano_part=nanos)
            assert found(page) == expected

    # As Go sends it: every member is set, and its HTTP library asks for gzip.
    body = {"from": 0, "to": 9999999999, "topic": "", "line": 0, "query": "n:2", "reverse": None}
    options = {"project": "shop", "json": body, "headers": {"Accept-Encoding": "gzip"}}
    answer = server.call("POST", "/logstores/web/logs", **options)
    assert "x-log-bodyrawsize" not in answer.headers
    meta = answer.json()["meta"]
    assert (meta["count"], meta["keys"]) == (1, ["n", "city", "__tag__:a"])
    assert meta["terms"] == [{"key": "n", "term": "2"}]

    path = f"/logstores/web?type=histogram&from={FIRST}&to={FIRST + 600}&interval="
    assert len(server.ok("GET", f"{path}0", project="shop")) == 60
    answer = server.call("GET", f"{path}250", project="shop")
    periods = [(it["to"] - it["from"], it["count"]) for it in answer.json()]
    assert (periods, answer.headers["x-log-count"]) == ([(250, 2), (250, 0), (100, 1)], "3")


def a_wrong_search_is_refused_with_the_services_code():
    server = Server("--no-jobs")
    write([{"n": 0}])

    def search(**members):
        body = {"from": RANGE[0], "to": RANGE[1]} | members
        return server.call("POST", "/logstores/web/logs", project="shop", json=body)

    for members, code, hint in [
        ({"query": "a and (b"}, "InvalidQueryString", "position"),
        ({"query": " or ".join(["a"] * 129)}, "InvalidQueryString", "129 terms"),
        ({"query": "* | select count(*)"}, "ParameterInvalid", "--count"),
        ({"query": "status:500 | select 1"}, "ParameterInvalid", "logferry ddl"),
        ({"to": RANGE[0]}, "InvalidTimeRange", "before"),
        ({"from": None}, "InvalidTimeRange", "`from`"),
        ({"to": RANGE[1] * 1000}, "InvalidTimeRange", "seconds"),
        ({"offset": -1}, "InvalidOffset", "400000"),
        ({"line": 1001}, "InvalidLine", "1000"),
        ({"reverse": "back"}, "InvalidReverse", "true or false"),
        ({"shard": 9}, "ShardNotExist", "9"),
    ]:
        answer = search(**members)
        assert code_of(answer) == (400, code) and hint in answer.text, (members, answer.text)
    assert search(offset=400_000).json()["meta"]["progress"] == "Complete"
    for path, code in [
        ("/logstores/web?type=histogram&from=0&to=99999&interval=1", "ParameterInvalid"),
        ("/logstores/web?type=context_log", "NotSupported"),
        ("/logs?query=select+1", "NotSupported"),
    ]:
        assert code_of(server.call("GET", path, project="shop")) == (400, code), path
    with refused("Unauthorized"):
        server.sdk(new_key("--write=shop/web")).get_log(*STORE, *RANGE)
    assert found(server.sdk(new_key("--read=shop/web")).get_log(*STORE, *RANGE)) == [0]


def a_result_that_is_cut_off_says_so():
    write({"n": n, "bulk": "x" * (6 << 20)} for n in range(3))
    path = f"/logstores/web?from={RANGE[0]}&to={RANGE[1]}&type="

    def outcome(server, rest):
        answer = server.call("GET", path + rest, project="shop")
        progress = answer.headers["x-log-progress"], answer.headers.get("x-logferry-cut-off")
        return progress, [row.get("n", row.get("progress")) for row in answer.json()]

    server = Server("--no-jobs")
    assert outcome(server, "log") == (("Incomplete", "memory"), ["0", "1"])
    assert outcome(server, "log&offset=2") == (("Complete", None), ["2"])

    server = Server("--no-jobs", "--search-timeout=0s")
    assert outcome(server, "log") == (("Incomplete", "time"), [])
    assert outcome(server, "histogram") == (("Incomplete", "time"), ["Incomplete"] * 60)
    assert not server.sdk().get_log(*STORE, *RANGE).is_completed()


def an_index_sets_delimiters_and_case():
    server = Server("--no-jobs")
    client = server.sdk()
    write([{"n": 0, "id": "Ab-12", "path": "/Cart/pay", "ms": 1.5}, {"n": 1, "ms": 5.1}])

    def matches():
        queries = ["12", "id:ab-12", "path:cart", 'path:"/cart/PAY"', "ms:1.5"]
        return [found(client.get_log(*STORE, *RANGE, query=query)) for query in queries]

    without_index = [[], [0], [0], [0], [0]]
    assert matches() == without_index
    keys = {"path": IndexKeyConfig([], False), "ms": IndexKeyConfig(index_type="double")}
    index = IndexConfig(line_config=IndexLineConfig(["-", "."], True), key_config_list=keys)
    with refused("ParameterInvalid"):
        client.update_index(*STORE, index)
    client.create_index(*STORE, index)
    with refused("IndexAlreadyExist"):
        client.create_index(*STORE, index)
    server.kill()
    server = Server("--no-jobs")
    client = server.sdk()
    assert matches() == [[0], [], [], [0], [0]]
    assert json.loads(cli("search", "shop/web", "12"))["n"] == 0
    shown = client.get_index_config(*STORE).get_body()
    assert shown.pop("lastModifyTime") > FIRST and shown == index.to_json()

    client.update_index(*STORE, IndexConfig(line_config=IndexLineConfig(["-", "/"], False)))
    assert matches() == [[0]] * 5
    for body, code in [
        ({"line": {"token": ["ab"]}}, "IndexInfoInvalid"),
        ({"keys": {"n": {"type": "date"}}}, "IndexInfoInvalid"),
        ({"note": "x" * (256 << 10)}, "IndexInfoInvalid"),
        ({"line": {"token": [], "exclude_keys": ["id"]}}, "NotSupported"),
    ]:
        answer = server.call("PUT", "/logstores/web/index", project="shop", json=body)
        assert code_of(answer) == (400, code), body
    cli("doctor")

    client.delete_index(*STORE)
    assert matches() == without_index
    client.create_index(*STORE, index)
    client.delete_logstore(*STORE)
    write([{"n": 0}])
    with refused("IndexConfigNotExist"):
        client.get_index_config(*STORE)
