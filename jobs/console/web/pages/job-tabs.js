// The tabs of a job's page. Each says which kinds of job have it, what it loads and how it looks.

import { h } from "../dom.js";
import * as parts from "../parts.js";
import { call } from "../server.js";
import { clock, count, counted, size, took } from "../format.js";

const { empty, table, twoLines } = parts;
const OBJECTS_SHOWN = 50;

const footnote = (text) => h("p.footnote", parts.prose(text));
const amount = (records, bytes) => twoLines(count(records), size(bytes));

function shards({ shards }) {
  const columns = [
    ["Shard", (shard) => shard.shard],
    [
      "State",
      (shard) => h("div.state", parts.badge(shard), h("span", parts.prose(parts.cause(shard)))),
      "wide",
    ],
    ["Cursor", (shard) => `${count(shard.cursor)} of ${count(shard.end_cursor)}`, "number"],
    ["Lag", (shard) => parts.lag(shard.lag), "number"],
  ];
  return table(columns, shards, (shard) => shard.shard);
}

function objects(job, tasks) {
  const all = tasks.flatMap((task) => task.objects.map((key) => ({ key, task })));
  if (!all.length) return empty("No object has been written lately.");
  const ofOne =
    (cell) =>
    ({ task }) =>
      task.objects.length === 1
        ? cell(task)
        : h("span.faint", `${cell(task)} in ${task.objects.length}`);
  const columns = [
    ["Written", ({ task }) => clock(task.time), "time"],
    ["Key", ({ key }) => h("code", key), "wide"],
    ["Records", ofOne((task) => count(task.records_out)), "number"],
    ["Size", ofOne((task) => size(task.bytes_out)), "number"],
  ];
  return [
    table(columns, all.reverse().slice(0, OBJECTS_SHOWN), ({ key }) => key),
    footnote(`The latest in ${job.to}.`),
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
  const line = ({ time, shard, task_id: task, attempt, message }) =>
    h(
      "li",
      h(
        "span.when",
        { title: `Task ${task}, attempt ${attempt}` },
        clock(time),
        " · shard ",
        shard,
      ),
      h("span.what", message),
    );
  return [
    h("ol.lines", { tabindex: 0, "aria-label": "Log lines" }, lines.toReversed().map(line)),
    footnote(`The latest 200, newest first. \`logferry logs ${job.job}\` has more.`),
  ];
}

function replayStatus(replay) {
  if (!replay)
    return "Fix the function first: a replay runs the present one, once for each letter.";
  if (replay.state === "running") return "Replaying…";
  const { records_out: written = 0, dead_letters: again = 0, errors = [] } = replay.summary ?? {};
  const problems = [replay.error, ...errors].filter(Boolean).join("; ");
  const counts = `The last replay wrote ${counted(written, "record")}, and ${count(again)} failed again.`;
  return [counts, problems && h("span.problem", " It gave up: ", parts.prose(problems))];
}

function deadLetters(job, { logstore, letters, replay }, { act }) {
  if (!logstore) return empty("This job sets no record aside: one that fails holds its shard.");
  if (!letters) return empty(`They are in the logstore ${logstore}, which this key may not read.`);
  const line = ({ record, replayed }) => {
    const fields = record.fields.slice(0, -4);
    const [, error] = record.fields.at(-4) ?? [];
    const badge = replayed ? h("span.badge.calm", "Replayed") : h("span.badge.warn", "Waiting");
    return parts.recordLine({ ...record, fields }, h("div.state", badge, h("span", error)));
  };
  const onclick = () => act("replay", { name: job.job });
  return [
    h(
      "div.padded.spread",
      h("p", { "aria-live": "polite" }, replayStatus(replay)),
      job.may_manage &&
        h("button.primary", { onclick, disabled: replay?.state === "running" }, "Replay"),
    ),
    letters.length
      ? h("ol.lines", { tabindex: 0, "aria-label": "Dead letters" }, letters.map(line))
      : empty("No dead letters."),
    h(
      "p.footnote",
      "This job's, among the latest 100 in ",
      parts.logstoreLink(logstore),
      ". They are not masked.",
    ),
  ];
}

function statistics({ stats, kind }) {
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
  return table(columns, rows);
}

function settings({ toml, table }) {
  if (toml) return h("div.padded", parts.snippet(toml));
  const lines = Object.entries(table).map(([key, value]) => `${key} = ${JSON.stringify(value)}`);
  return [
    h("div.padded", h("pre", lines.join("\n"))),
    footnote("This key may not see the others."),
  ];
}

const BOTH = ["ship", "etl"];
export const TABS = [
  { id: "shards", title: "Shards", kinds: BOTH, view: shards },
  {
    id: "objects",
    title: "Objects",
    kinds: ["ship"],
    view: objects,
    load: (name) => call("tasks", { name }),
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
  { id: "statistics", title: "Statistics", kinds: BOTH, view: statistics },
  { id: "settings", title: "Settings", kinds: [...BOTH, "ingest"], view: settings },
];
