// One job: its state and cause, charts, controls, and the details under tabs.

import { DECIMAL_STEPS, chart } from "../charts.js";
import { h } from "../dom.js";
import * as health from "../health.js";
import * as parts from "../parts.js";
import { remedies } from "../remedies.js";
import { call } from "../server.js";
import { KINDS, ago, clock, compact, count, counted, size, span, took } from "../format.js";
import { TABS } from "./job-tabs.js";

const RANGES = [
  [30, "30 min"],
  [180, "3 hours"],
  [1440, "Day"],
];
const UNITS = [
  ["records", "Records"],
  ["bytes", "Bytes"],
];
const BINARY_STEPS = [...Array(50).keys()].map((power) => 2 ** power);
const TIME_STEPS = [1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 7200, 21600, 43200].concat(
  DECIMAL_STEPS.map((days) => days * 86400),
);

function figuresOf(job) {
  const { stats, lag, totals, last_success: success } = job;
  if (!stats) {
    return parts.figures(
      lag.bytes ? ["Lag", span(lag.seconds), `${size(lag.bytes)} unread`] : ["Lag", "none"],
      ["Read", count(totals.records_in), `lines, ${count(job.input?.unparsed ?? 0)} unparsed`],
      ["Written", count(totals.records_out), "records"],
      ["Last success", success ? clock(success) : "never"],
    );
  }
  const { last_5_minutes: recent, last_hour: hour, time } = stats;
  const failures = `${counted(hour.failures, "failure")} in the last hour`;
  const took99 = hour.duration_ms && `${took(hour.duration_ms.p99)} at the 99th percentile`;
  return parts.figures(
    lag.records
      ? ["Lag", span(lag.seconds), `${counted(lag.records, "record")}, ${size(lag.bytes)}`]
      : ["Lag", "none", "nothing is waiting"],
    ["Written, 5 min", counted(recent.records_out, "record"), size(recent.bytes_out)],
    ["Last success", success ? ago(success, time) : "never", failures],
    ["Median task, 1 hour", hour.duration_ms ? took(hour.duration_ms.p50) : "none", took99],
  );
}

/** What never reached the job's output, though no setting asked for that. */
const losses = ({ totals }) => [
  ...Object.entries(totals.misfits ?? {}).map(
    ([column, number]) =>
      `${counted(number, "value")} did not fit the type of the column ${column}`,
  ),
  ...(totals.skipped ? [`${counted(totals.skipped, "record")} skipped on request`] : []),
];

/** What the job's settings have done to its records. */
const counts = ({ totals }) =>
  [totals.filtered && `${counted(totals.filtered, "record")} left out by its filter`].filter(
    Boolean,
  );

export function jobPage(context) {
  const { query, act, refresh, redraw } = context;
  const shortTable = parts.shortTable(redraw);
  const { name } = query;
  const shown = { minutes: 30, unit: "records", tab: query.tab, failed: false };
  const choose = (setting) => (value) => {
    shown[setting] = value;
    history.replaceState(null, "", `${parts.jobUrl(name)}${shown.tab ? `&tab=${shown.tab}` : ""}`);
    refresh();
  };

  async function load() {
    const asked = { ...shown };
    const job = await call("job", { name, minutes: asked.minutes });
    const tabs = TABS.filter((tab) => tab.kinds.includes(job.kind));
    const tab = tabs.find((it) => it.id === asked.tab) ?? tabs[0];
    // A damaged journal must not hide the state, which says what is wrong.
    const detail = await tab.load?.(name, asked).catch((error) => error);
    return { job, tabs, tab, detail, asked };
  }

  async function remove({ file, version }) {
    const consequence = [
      "Its progress and history are forgotten. What it has delivered stays.",
      file && ` If ${file} is run again, the job starts afresh and delivers everything again.`,
    ];
    if (await parts.confirmed(`Delete job ${name}?`, consequence, "Delete", "danger")) {
      act("change-job", { name, version, action: "delete" }, "#/");
    }
  }

  function heading(job) {
    const { version, stopped } = job;
    const toggle = () => act("change-job", { name, version, action: stopped ? "start" : "stop" });
    const controls = [
      parts.action(stopped ? "Start" : "Stop", toggle, { class: stopped && "primary" }),
      !job.file && h("a.button", { href: parts.editUrl(job) }, "Edit"),
      parts.action("Delete", () => remove(job), { class: "risky" }),
    ];
    const route = [
      `${KINDS[job.kind]} job from `,
      job.kind === "ingest" ? h("code", job.from) : parts.logstoreLink(job.from),
      job.to && [" to ", job.kind === "ship" ? h("code", job.to) : parts.logstoreLink(job.to)],
      job.file && [h("br"), "It comes from the file ", h("code", job.file), ", so edit it there."],
    ];
    return parts.heading(name, health.badge(job), route, job.may_manage && controls);
  }

  function charts({ minutes }, { minutes: length, unit }) {
    const inBytes = unit === "bytes";
    const throughput = chart({
      key: unit,
      label: `The ${unit} that were read and written in each minute`,
      minutes,
      length,
      series: [
        { label: "Written", of: (it) => it[`${unit}_out`], tone: "chart" },
        { label: "Read", of: (it) => it[`${unit}_in`], tone: "text", isLine: true },
      ],
      format: inBytes ? size : compact,
      steps: inBytes ? BINARY_STEPS : DECIMAL_STEPS,
      least: 4,
    });
    const lag = chart({
      label: "The greatest age of an undelivered record in each minute",
      minutes,
      length,
      series: [{ label: "Peak lag", of: (it) => it.lag_seconds, tone: "lag", isLine: true }],
      format: span,
      steps: TIME_STEPS,
      least: 10,
    });
    return h(
      "div.pair-of-cards",
      parts.card(
        "Throughput per minute",
        parts.switcher("Unit", UNITS, unit, choose("unit")),
        throughput,
      ),
      parts.card(
        "Lag",
        parts.switcher("Period of both charts", RANGES, length, choose("minutes")),
        lag,
      ),
    );
  }

  /** An ingest job has no tasks, so these show its logstore, which others may write to as well. */
  function ingestCharts({ arrivals: minutes, to }, { minutes: length }) {
    const of = (unit, format, steps) =>
      chart({
        label: `The ${unit} that logstore ${to} received in each minute`,
        minutes,
        length,
        series: [{ label: `Received by ${to}`, of: (it) => it[unit], tone: "chart" }],
        format,
        steps,
        least: 4,
      });
    return h(
      "div.pair-of-cards",
      parts.card("Records per minute", null, of("records", compact, DECIMAL_STEPS)),
      parts.card(
        "Bytes per minute",
        parts.switcher("Period of both charts", RANGES, length, choose("minutes")),
        of("bytes", size, BINARY_STEPS),
      ),
    );
  }

  function view({ job, tabs, tab, detail, asked }) {
    const content =
      detail instanceof Error
        ? h("p.empty.problem", parts.prose(detail.message))
        : tab.view(job, detail, { act, asked, choose, shortTable });
    return [
      heading(job),
      h(
        `div.notice.${health.toneOf(job)}`,
        parts.sentence(health.cause(job)),
        [...health.remarks(job), ...losses(job)].map((it) => h("p.remark", parts.prose(it))),
        counts(job).map((it) => h("p.faint", it)),
        !job.stopped && remedies(job, context),
      ),
      figuresOf(job),
      job.stats ? charts(job.stats, asked) : job.arrivals && ingestCharts(job, asked),
      h(
        "section.card.tabbed",
        { "aria-label": tab.title, tabindex: -1 },
        parts.switcher(
          "Details",
          tabs.map((it) => [it.id, it.title]),
          tab.id,
          choose("tab"),
        ),
        h("div", { key: tab.id }, content),
      ),
    ];
  }

  return { title: name, load, view };
}
