// The tabs of a job's page. Each says which kinds of job have it, what it loads and how it looks.

import { h } from "../dom.js";
import * as health from "../health.js";
import * as parts from "../parts.js";
import { call } from "../server.js";
import { clock, count, counted, legible, size, took } from "../format.js";
import { deadLetters } from "./dead-letters.js";
import { bucketCheck } from "./verify.js";

const { empty, table, twoLines } = parts;
const KEYS_OF_A_TASK_SHOWN = 5;

const footnote = (text) => h("p.footnote", parts.prose(text));
const amount = (records, bytes) => twoLines(count(records), size(bytes));

function shards({ shards }, _, { shortTable }) {
  const columns = [
    ["Shard", (shard) => shard.shard],
    [
      "State",
      (shard) => h("div.state", health.badge(shard), h("span", parts.prose(health.cause(shard)))),
      "wide",
    ],
    ["Cursor", (shard) => `${count(shard.cursor)} of ${count(shard.end_cursor)}`, "number"],
    ["Lag", (shard) => parts.lag(shard.lag), "number"],
  ];
  return shortTable(columns, health.byHealth(shards), (shard) => shard.shard);
}

/** What the ledger has, once compaction or a rewrite has replaced objects that tasks wrote. */
function tableContents(job, { objects, rows, bytes, latest }) {
  if (!objects) return empty("The table has no objects.");
  const columns = [
    ["Key", ({ key }) => h("code", legible(key)), "wide"],
    ["How", (object) => object.origin],
    ["Records", (object) => count(object.rows), "number"],
    ["Size", (object) => size(object.bytes), "number"],
  ];
  return [
    table(columns, latest, (object) => object.key),
    footnote(
      `The latest objects in ${job.to}, which has ${counted(rows, "row")} in ` +
        `${counted(objects, "object")} (${size(bytes)}).`,
    ),
  ];
}

function objects(job, { tasks, contents }) {
  if (contents) return tableContents(job, contents);
  const rows = tasks.filter((task) => task.objects.length).reverse();
  if (!rows.length) return empty("No object has been written lately.");
  const keys = ({ objects }) => [
    objects.slice(0, KEYS_OF_A_TASK_SHOWN).map((key) => h("div", h("code", legible(key)))),
    objects.length > KEYS_OF_A_TASK_SHOWN &&
      h("div.faint", `and ${count(objects.length - KEYS_OF_A_TASK_SHOWN)} more`),
  ];
  const records = ({ records_out: records, objects }) =>
    twoLines(count(records), objects.length > 1 && `in these ${count(objects.length)} objects`);
  const columns = [
    ["Written", (task) => clock(task.time), "time"],
    ["Keys", keys, "wide"],
    ["Records", records, "number"],
    ["Size", (task) => size(task.bytes_out), "number"],
  ];
  return [
    table(columns, rows, (task) => task.task_id),
    footnote(
      `The latest tasks' objects in ${job.to}. A task writes one for each partition. ` +
        "Times within keys are in the job's time zone.",
    ),
  ];
}

function tasks(job, tasks, { asked, choose }) {
  const states = { done: ["good", "Done"], failing: ["bad", "Failing"], open: ["calm", "Open"] };
  const result = ({ state, attempts, error, dead_letters: letters }) => {
    const [tone, label] = states[state];
    const notes = [
      attempts > 1 && counted(attempts, "attempt"),
      letters && counted(letters, "dead letter"),
      error && (state === "done" ? `earlier: ${error}` : error),
    ];
    const words = parts.prose(notes.filter(Boolean).join("; "));
    return h("div.state", h(`span.badge.${tone}`, label), h("span", words));
  };
  const columns = [
    ["Time", (task) => clock(task.time), "time"],
    ["Shard", (task) => task.shard],
    ["Cursors", (task) => `${task.begin_cursor} to ${task.end_cursor}`, "time"],
    ["Result", result, "wide"],
    ["Took", (task) => task.attempts > 0 && took(task.duration_ms), "number"],
    ["Read", (task) => amount(task.records_in, task.bytes_in), "number"],
    ["Written", (task) => amount(task.records_out, task.bytes_out), "number"],
  ];
  const filters = [
    [false, "All"],
    [true, "With failures"],
  ];
  return [
    h("div.padded", parts.switcher("Which tasks", filters, asked.failed, choose("failed"))),
    tasks.length
      ? table(columns, tasks.toReversed(), (task) => task.task_id)
      : empty("No such tasks."),
    footnote(`The latest 50. \`logferry tasks ${job.job}\` has more.`),
  ];
}

function logs(job, lines) {
  if (!lines.length) return empty("The function has logged nothing, and no attempt has failed.");
  // An attempt's lines stay in their order, so that a traceback can be read.
  const attempts = Map.groupBy(lines, (line) => `${line.task_id} ${line.attempt}`);
  const entry = ([key, own]) =>
    h(
      "li",
      { key },
      h(
        "span.when",
        { title: `Task ${own[0].task_id}, attempt ${own[0].attempt}` },
        `${clock(own[0].time)} · shard ${own[0].shard}`,
      ),
      h("span.what", own.map((line) => legible(line.message)).join("\n")),
    );
  return [
    h("ol.lines", { tabindex: 0, "aria-label": "Log lines" }, [...attempts].reverse().map(entry)),
    footnote(`The latest 200 lines, newest attempt first. \`logferry logs ${job.job}\` has more.`),
  ];
}

function masking({ totals: { rules } }) {
  if (!rules) return empty("No step that masks or drops fields has seen a record.");
  const columns = [
    ["Rule", (it) => [it.rule, it.field && [" ", h("code", legible(it.field))]], "lead"],
    ["Step", (it) => it.step, "number"],
    ["Records", (it) => count(it.records), "number"],
    ["Hits", (it) => count(it.hits), "number"],
    ["Names that nearly matched", (it) => count(it.near_misses), "number"],
  ];
  return table(columns, rules);
}

function statistics({ stats, kind }, _, { shortTable }) {
  if (!stats) return empty("There are none.");
  const rows = [
    ["Last 5 minutes", stats.last_5_minutes],
    ["Last hour", stats.last_hour],
    ["Last day", stats.last_day],
    ...stats.shards.map((it) => [`Shard ${it.shard}, last day`, it.last_day]),
  ];
  const number = (title, of) => [title, ([, totals]) => of(totals), "number"];
  const percentile = (key) => number(key, (it) => it.duration_ms && took(it.duration_ms[key]));
  const columns = [
    ["Period", ([label]) => label, "lead"],
    number("Tasks", (it) => count(it.tasks)),
    number("Read", (it) => amount(it.records_in, it.bytes_in)),
    number("Written", (it) => amount(it.records_out, it.bytes_out)),
    kind === "ship"
      ? number("Objects", (it) => count(it.objects))
      : number("Dead letters", (it) => count(it.dead_letters)),
    number("Failures", (it) => count(it.failures)),
    number("Retries", (it) => count(it.retries)),
    ...["p50", "p90", "p99"].map(percentile),
  ];
  return shortTable(columns, rows);
}

const settings = ({ toml, hidden }) => [
  h("div.padded", parts.snippet(toml)),
  hidden.length > 0 && footnote(`This key may not see the others: ${hidden.join(", ")}.`),
];

const BOTH = ["ship", "etl"];
export const TABS = [
  { id: "shards", title: "Shards", kinds: BOTH, view: shards },
  {
    id: "objects",
    title: "Objects",
    kinds: ["ship"],
    view: objects,
    load: (name) => call("objects", { name }),
  },
  {
    id: "tasks",
    title: "Tasks",
    kinds: BOTH,
    view: tasks,
    load: (name, { failed }) => call("tasks", { name, failed }),
  },
  {
    id: "logs",
    title: "Function log",
    kinds: ["etl"],
    view: logs,
    load: (name) => call("logs", { name }),
  },
  {
    id: "letters",
    title: "Dead letters",
    kinds: ["etl"],
    view: deadLetters,
    load: (name) => call("dead-letters", { name }),
  },
  {
    id: "verify",
    title: "Bucket check",
    kinds: ["ship"],
    view: bucketCheck,
    load: (name) => call("verify", { name }),
  },
  { id: "masking", title: "Masking", kinds: ["etl"], view: masking },
  { id: "statistics", title: "Statistics", kinds: BOTH, view: statistics },
  { id: "settings", title: "Settings", kinds: [...BOTH, "ingest"], view: settings },
];
