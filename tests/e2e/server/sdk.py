"""The official Python SDK against projects, logstores, shards and consumer groups."""

import base64
import os
import time

from aliyun.log import LogItem, PutLogsRequest
from aliyun.log.auth import AUTH_VERSION_4
from aliyun.log.compress import CompressType
from aliyun.log.consumer import ConsumerProcessorBase, ConsumerWorker, CursorPosition, LogHubConfig
from harness import (
    ROOT,
    Server,
    cli,
    code_of,
    logstore_client,
    new_key,
    put,
    read,
    refused,
    wait_until,
)


def shop(server, shards=1, **options):
    client = server.sdk()
    client.create_project("shop", "the shop")
    client.create_logstore("shop", "web", shard_count=shards, **options)
    return client


def cursor(number):
    return base64.b64encode(str(number).encode()).decode()


def pulled(client, shard):
    begin = client.get_begin_cursor("shop", "web", shard).get_cursor()
    logs = client.pull_logs("shop", "web", shard, begin).get_flatten_logs_json()
    return [int(log["n"]) for log in logs]


def projects_and_logstores_are_managed():
    server = Server()
    client = shop(server, 3, ttl=7, append_meta=True)
    with refused("ProjectAlreadyExist"):
        client.create_project("shop", "")
    with refused("LogStoreAlreadyExist"):
        client.create_logstore("shop", "web")
    with refused("ProjectNotExist"):
        client.create_logstore("other", "web")
    with refused("LogStoreNotExist"):
        client.get_logstore("shop", "other")
    assert client.get_project("shop").get_description() == "the shop"
    assert [it["projectName"] for it in client.list_project().get_projects()] == ["default", "shop"]
    assert client.list_logstore("shop").get_logstores() == ["web"]
    store = client.get_logstore("shop", "web")
    assert (store.get_ttl(), store.get_shard_count(), store.append_meta) == (7, 3, True)
    client.update_logstore("shop", "web", ttl=3650)
    assert client.get_logstore("shop", "web").get_ttl() == 3650

    put(client, "shop", "web", [1])
    [record] = read("shop/web", "--tags")
    assert record["__tag__:__client_ip__"] == "127.0.0.1"
    assert int(record["__tag__:__receive_time__"]) > 0

    with refused("NotSupported"):
        client.list_dashboard("shop")
    # As the Node client sends it.
    listed = server.ok("GET", "/logstores?logstoreName=&offset=&size=", project="shop")
    assert listed == {"count": 1, "total": 1, "logstores": ["web"]}
    empty = server.call("PUT", "/logstores/web", project="shop", json={"ttl": 1})
    assert (empty.status_code, empty.headers.get("content-type")) == (200, None)
    assert len(empty.headers["x-log-requestid"]) == 24

    client.create_logstore("shop", "old")
    client.delete_logstore("shop", "old")
    client.delete_project("shop")
    with refused("ProjectNotExist"):
        client.get_project("shop")
    assert cli("logstore", "list", "--json").strip() == "[]"


def writes_come_back_under_both_signatures_and_every_codec():
    server = Server()
    shop(server)
    contents = [("b", "杭州\n"), ("a", ""), ("b", "again")]
    written = 0
    for signing in [{}, {"auth_version": AUTH_VERSION_4, "region": "local"}]:
        client = server.sdk(securityToken="token", **signing)
        for codec in [CompressType.UNCOMPRESSED, CompressType.LZ4, CompressType.ZSTD]:
            item = LogItem(timestamp=1700000000, time_nano_part=5, contents=contents)
            options = {"compress": codec != CompressType.UNCOMPRESSED, "compress_type": codec}
            tags = [("host", "a")]
            client.put_logs(
                PutLogsRequest("shop", "web", "t", "s", [item], logtags=tags, **options)
            )
            for accepted in [{"compress": False}, {}, {"accept_compress_type": "zstd"}]:
                reply = client.pull_logs("shop", "web", 0, cursor(written), **accepted)
                [group] = reply.get_loggroup_list().LogGroups
                [log] = group.Logs
                assert (group.Topic, group.Source) == ("t", "s")
                assert [(tag.Key, tag.Value) for tag in group.LogTags] == tags
                assert (log.Time, log.Time_ns) == (1700000000, 5)
                assert [(it.Key, it.Value) for it in log.Contents] == contents
                end = client.pull_logs("shop", "web", 0, reply.get_next_cursor(), **accepted)
                assert (end.get_loggroup_count(), end.get_next_cursor()) == (0, cursor(written + 1))
            written += 1
        with refused("SignatureNotMatch"):
            put(server.sdk((ROOT[0], "wrong"), **signing), "shop", "web", [0])
        with refused("Unauthorized"):
            put(server.sdk(("unknown", "wrong"), **signing), "shop", "web", [0])
    assert len(read("shop/web")) == written

    # The server as the client's proxy, where no name is resolved.
    os.environ["http_proxy"] = server.url
    assert logstore_client("sls.test").list_logstore("shop").get_logstores() == ["web"]


def cursors_count_groups_and_pulls_are_capped():
    server = Server()
    client = shop(server)
    began = int(time.time())
    put(client, "shop", "web", [0, 1])
    # One batch of three groups.
    topics = "".join(f'{{"n":{n},"__topic__":"t{n}"}}\n' for n in [2, 3, 4])
    cli("write", "shop/web", stdin=topics)
    assert client.get_end_cursor("shop", "web", 0).get_cursor() == cursor(4)
    assert client.get_cursor("shop", "web", 0, began).get_cursor() == cursor(0)
    assert client.get_cursor("shop", "web", 0, began + 9999).get_cursor() == cursor(4)
    for at in [0, 2, 4]:
        received = client.get_cursor_time("shop", "web", 0, cursor(at)).get_cursor_time()
        assert began <= received <= time.time()
    assert client.get_previous_cursor_time("shop", "web", 0, cursor(0)).get_cursor_time() >= began
    for options in [{"count": 1}, {"end_cursor": cursor(3)}]:
        reply = client.pull_logs("shop", "web", 0, cursor(2), **options)
        assert [log["n"] for log in reply.get_flatten_logs_json()] == ["3"]
        assert reply.get_next_cursor() == cursor(3)
    for wrong in ["!", cursor(5)]:
        with refused("InvalidCursor"):
            client.pull_logs("shop", "web", 0, wrong)
    with refused("ShardNotExist"):
        client.pull_logs("shop", "web", 9, cursor(0))
    with refused("NotSupported"):
        client.pull_logs("shop", "web", 0, cursor(0), query="* | where n = '1'")

    for _ in range(3):
        put(client, "shop", "web", ["x" * (1 << 20)] * 3)
    replies = client.pull_log("shop", "web", 0, "begin", "end")
    assert [it.get_loggroup_count() for it in replies if it.get_loggroup_count()] == [6, 1]

    cli("logstore", "create", "brief", "--shards=1", "--ttl=1h")
    cli("write", "brief", "--receive-time=2020-01-01", stdin='{"n":0}\n')
    cli("write", "brief", stdin='{"n":1}\n')
    reply = client.pull_logs("default", "brief", 0, cursor(0))
    assert [log["n"] for log in reply.get_flatten_logs_json()] == ["1"]


def hash_keys_follow_splits_and_merges():
    server = Server()
    client = shop(server, 2)
    put(client, "shop", "web", [0], hashKey="5F")
    put(client, "shop", "web", [1], hashKey="8" + "0" * 31)
    shards = client.split_shard("shop", "web", 0, "4" + "0" * 31).get_shards_info()
    states = [(it["shardID"], it["status"]) for it in shards]
    assert states == [(0, "readonly"), (2, "readwrite"), (3, "readwrite")]
    put(client, "shop", "web", [2], hashKey="5F")
    merged = client.merge_shard("shop", "web", 3).get_shards_info()
    assert [it["shardID"] for it in merged] == [4, 3, 1]
    assert merged[0]["exclusiveEndKey"] == "f" * 32
    put(client, "shop", "web", [3], hashKey="5F")
    assert [pulled(client, shard) for shard in range(5)] == [[0], [1], [], [2], [3]]
    with refused("ParameterInvalid"):
        client.merge_shard("shop", "web", 4)
    with refused("ParameterInvalid"):
        client.split_shard("shop", "web", 2, "f")

    for n in range(4, 40):
        put(client, "shop", "web", [n])
    assert pulled(client, 2) and sorted(pulled(client, 2) + pulled(client, 4)) == [*range(3, 40)]
    thirds = server.ok("POST", "/logstores/web/shards/2?action=split&shardCount=3", project="shop")
    assert [it["shardID"] for it in thirds] == [2, 5, 6, 7]
    assert len(client.list_shards("shop", "web").get_shards_info()) == 8


def a_consumer_group_keeps_order_through_a_split():
    server = Server()
    client = shop(server)
    seen = []

    class Processor(ConsumerProcessorBase):
        def process(self, groups, tracker):
            logs = [log for group in groups.LogGroups for log in group.Logs]
            seen.extend(int(log.Contents[0].Value) for log in logs)
            self.save_checkpoint(tracker, force=True)

    def worker(name):
        place = (server.endpoint, *new_key("--read=shop/web"), "shop", "web", "readers", name)
        pace = {"heartbeat_interval": 1, "data_fetch_interval": 0.1, "in_order": True}
        config = LogHubConfig(*place, CursorPosition.BEGIN_CURSOR, **pace)
        config.consumer_group_time_out = 60
        started = ConsumerWorker(Processor, config)
        started.start()
        return started

    put(client, "shop", "web", range(10), hashKey="1")
    workers = [worker("a"), worker("b")]
    wait_until(lambda: len(seen) >= 10)
    put(client, "shop", "web", range(10, 20), hashKey="1")
    client.split_shard("shop", "web", 0, "8")
    put(client, "shop", "web", range(20, 30), hashKey="1")
    wait_until(lambda: len(seen) >= 30)
    put(client, "shop", "web", range(30, 40), hashKey="9")
    wait_until(lambda: len(seen) >= 40)
    for it in workers:
        it.shutdown()
    for it in workers:
        it.join()
    assert seen == [*range(40)]

    server.kill()
    client = Server().sdk()
    saved = client.get_check_point("shop", "web", "readers").consumer_group_check_poins
    assert [it["checkpoint"] for it in saved] == [cursor(2), cursor(1), cursor(1)]
    assert {it["consumer"] for it in saved[1:]} == {"a", "b"}


def consumer_groups_give_the_services_errors():
    server = Server()
    client = shop(server, 2)
    group = ("shop", "web", "readers")
    with refused("ConsumerGroupNotExist"):
        client.heart_beat(*group, "a")
    client.create_consumer_group(*group, 600)
    with refused("ConsumerGroupAlreadyExist"):
        client.create_consumer_group(*group, 600)
    client.update_consumer_group(*group, in_order=True)
    path = "/logstores/web/consumergroups"
    assert server.ok("GET", path, project="shop") == [
        {"name": "readers", "timeout": 600, "order": True}
    ]
    with refused("NotExistConsumerWithBody"):
        client.heart_beat(*group, "a", [0])
    assert client.heart_beat(*group, "a").get_shards() == [0, 1]
    assert client.heart_beat(*group, "b").get_shards() == []
    client.update_check_point(*group, 0, cursor(0), "a", force_success=False)
    for consumer, code in [("b", "ConsumerNotMatch"), ("c", "ConsumerNotExist")]:
        with refused(code):
            client.update_check_point(*group, 0, cursor(0), consumer, force_success=False)
    with refused("InvalidShardCheckPoint"):
        client.update_check_point(*group, 0, cursor(1))
    with refused("ShardNotExist"):
        client.update_check_point(*group, 9, cursor(0))
    [unset] = client.get_check_point(*group, 1).consumer_group_check_poins
    assert unset["checkpoint"] == ""
    assert server.ok("GET", f"{path}/readers?shard=9", project="shop") == []
    client.delete_consumer_group(*group)
    gone = server.call("GET", f"{path}/readers", project="shop")
    assert code_of(gone) == (404, "ConsumerGroupNotExist")
