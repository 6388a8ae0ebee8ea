// The official Log Service SDK for Node. Usage: node node_sdk.cjs PORT KEY_ID SECRET
const assert = require("node:assert/strict");
const dns = require("node:dns");
const Client = require("@alicloud/log");

// The SDK puts the project into the host name.
const lookup = dns.lookup;
dns.lookup = (_name, ...rest) => lookup("127.0.0.1", ...rest);

const [port, accessKeyId, accessKeySecret] = process.argv.slice(2);
const client = new Client({ endpoint: `http://localhost:${port}`, accessKeyId, accessKeySecret });
const options = { timeout: 60_000 };
const store = ["shop", "web"];
const first = 1_700_000_000;
const range = [new Date(first * 1000), new Date((first + 60) * 1000)];

async function main() {
  await client.createProject("shop", { description: "the shop" }, options);
  await client.createLogStore(...store, { ttl: 7, shardCount: 2 }, options);
  assert.deepEqual((await client.listLogStore("shop", {}, options)).logstores, ["web"]);

  const logs = ["GET /cart", "POST /cart", "GET 杭州+1"].map((line, n) => ({
    timestamp: first + n,
    content: { n: String(n), line },
  }));
  await client.postLogStoreLogs(...store, { logs, topic: "t", tags: [{ host: "a" }] }, options);
  const find = async (query) => {
    const rows = await client.getLogs(...store, ...range, { query, reverse: true }, options);
    return rows.map((row) => row.n);
  };
  assert.deepEqual(await find("line:get and __tag__:host:a"), ["2", "0"]);
  assert.deepEqual(await find('line = "GET 杭州+1"'), ["2"]);
  await assert.rejects(find("(get"), { code: "InvalidQueryString" });
  const periods = await client.getHistograms(...store, ...range, { query: "cart" }, options);
  assert.deepEqual(periods.slice(0, 3).map((period) => period.count), [1, 1, 0]);

  await assert.rejects(client.getIndexConfig(...store, options), { code: "IndexConfigNotExist" });
  const line = { token: [" "], caseSensitive: true };
  await client.createIndex(...store, { line }, options);
  assert.deepEqual((await client.getIndexConfig(...store, options)).line, line);
  assert.deepEqual([await find("get"), await find("GET")], [[], ["2", "0"]]);
  await client.deleteIndex(...store, options);
  await client.updateLogStore(...store, { ttl: 9 }, options);
  assert.equal((await client.getLogStore(...store, options)).ttl, 9);
}

main();
