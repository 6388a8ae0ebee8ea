// One logstore: its shards, which can be split and merged, and a live tail.

import { h } from "../dom.js";
import { faultOf } from "../health.js";
import * as parts from "../parts.js";
import { doctorLink } from "../remedies.js";
import { call } from "../server.js";
import { liveTail } from "../tail.js";
import { clock, count, perSecond, size, span, sum } from "../format.js";

const isWritable = (shard) => shard.status === "readwrite";
const percent = (key) => (parseInt(key.slice(0, 8), 16) / 0xffffffff) * 100;

function keyRange(shard) {
  const [left, right] = [shard.begin_key, shard.end_key].map(percent);
  return h(
    "div",
    { title: `${shard.begin_key} to ${shard.end_key}` },
    h("span.keys", `${shard.begin_key.slice(0, 8)} – ${shard.end_key.slice(0, 8)}`),
    h(
      "div.range",
      { class: !isWritable(shard) && "sealed" },
      h("div", { style: { marginLeft: `${left}%`, width: `${right - left}%` } }),
    ),
  );
}

export function logstorePage({ query: { name }, key, isRoot, act, redraw }) {
  const shortTable = parts.shortTable(redraw);
  const tail = liveTail(name, key, redraw);

  async function load() {
    const logstore = await call("logstore", { name });
    tail.poll(logstore);
    return logstore;
  }

  function resharding(shard, { shards, version }) {
    if (!isWritable(shard)) return null;
    const right = shards.find((it) => isWritable(it) && it.begin_key === shard.end_key);
    const button = (verb, title, consequence) => {
      const after = "Jobs and writers move on by themselves, and no record is lost.";
      const onclick = async () =>
        (await parts.confirmed(`${title}?`, `${consequence} ${after}`, verb)) &&
        act("change-logstore", { name, version, action: { [verb.toLowerCase()]: shard.shard } });
      return parts.action(verb, onclick, { class: "small", "aria-label": title });
    };
    return h(
      "div.tools",
      button(
        "Split",
        `Split shard ${shard.shard}`,
        "It turns read-only, and two new shards halve its keys.",
      ),
      right &&
        button(
          "Merge",
          `Merge shards ${shard.shard} and ${right.shard}`,
          "Both turn read-only, and one new shard takes their keys.",
        ),
    );
  }

  function shardTable(logstore) {
    const { shards, may_manage: mayManage } = logstore;
    const status = (shard) => [
      isWritable(shard) ? h("span.badge.good", "Writable") : h("span.badge.calm", "Read-only"),
      shard.error && [" ", h("span.badge.bad", "Damaged")],
      shard.parents.length > 0 && h("span.faint", ` from ${shard.parents.join(" and ")}`),
    ];
    const columns = [
      ["Shard", (shard) => shard.shard],
      ["Status", status],
      ["Key range", keyRange],
      ["Records", (shard) => count(shard.records), "number"],
      ["Raw size", (shard) => size(shard.raw_bytes), "number"],
      ["Write rate", (shard) => `${perSecond(shard.last_minute.records)}/s`, "number"],
      [
        "Last received",
        (shard) => shard.last_receive_time && clock(shard.last_receive_time),
        "number",
      ],
      ...(mayManage ? [["Reshard", (shard) => resharding(shard, logstore)]] : []),
    ];
    const order = (a, b) => isWritable(b) - isWritable(a) || a.begin_key.localeCompare(b.begin_key);
    return shortTable(columns, shards.toSorted(order), (shard) => shard.shard);
  }

  async function remove({ shards, version }) {
    const last = shards
      .map((shard) => shard.last_receive_time ?? "")
      .sort()
      .at(-1);
    const consequence = [
      "Its records are removed for good.",
      last &&
        ` It was last written to at ${clock(last)}. Stop its senders first: the next record that ` +
          "an agent sends creates it again, with the default shards and no expiry.",
    ];
    if (await parts.confirmed(`Delete logstore ${name}?`, consequence, "Delete", "danger")) {
      act("change-logstore", { name, version, action: "delete" }, "#/");
    }
  }

  function view(logstore) {
    const lastMinute = (unit) => sum(logstore.shards, (shard) => shard.last_minute[unit]);
    const form = (kind, text) =>
      h("a.button", { href: `#/form/${kind}?${new URLSearchParams({ logstore: name })}` }, text);
    const users = logstore.jobs.map((job, index) => [
      index ? ", " : ", used by ",
      h("a", { href: parts.jobUrl(job) }, job),
    ]);
    return [
      parts.heading(
        name,
        null,
        ["Logstore", users],
        logstore.may_read && h("a.button", { href: parts.searchUrl({ name }) }, "Search"),
        logstore.may_manage && [
          form("etl", "New ETL job"),
          form("ship", "New shipping job"),
          parts.action("Delete", () => remove(logstore), { class: "risky" }),
        ],
      ),
      faultOf(logstore) &&
        parts.notice(
          "bad",
          parts.sentence(faultOf(logstore)),
          isRoot && h("div.tools", doctorLink()),
        ),
      parts.figures(
        [
          "Write rate, 1 min",
          `${perSecond(lastMinute("records"))} records/s`,
          `${size(lastMinute("bytes") / 60)}/s`,
        ],
        ["Records", count(logstore.records), `${size(logstore.raw_bytes)} raw`],
        ["Stored", size(logstore.stored_bytes), "in the home"],
        logstore.ttl_seconds
          ? ["Expiry", span(logstore.ttl_seconds), "once every job is done"]
          : ["Expiry", "none", "records are kept for ever"],
      ),
      tail.view(logstore),
      parts.card("Shards", null, shardTable(logstore)),
    ];
  }

  return { title: name, load, view };
}
