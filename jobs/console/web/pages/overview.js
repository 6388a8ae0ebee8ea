// The whole pipeline: a sentence on its health, a graph of it, and the same as lists.

import { sparkline } from "../charts.js";
import { h } from "../dom.js";
import { pipelineGraph } from "../graph.js";
import * as health from "../health.js";
import * as parts from "../parts.js";
import { remedies } from "../remedies.js";
import { call } from "../server.js";
import { KINDS, ago, compact, count, counted, perSecond, size, span } from "../format.js";
import { welcome } from "./welcome.js";

const { card, table, twoLines } = parts;
const { received, written } = health;

function healthSummary(data, context) {
  const { tone, title, text, job } = health.summarise(data);
  return h(
    `div.health-summary.${tone}`,
    h("h2", { "aria-live": "polite" }, title),
    h("p", job && [h("a", { href: parts.jobUrl(job.job) }, job.job), ": "], parts.prose(text)),
    job && h("div", { key: job.job }, remedies(job, context)),
    !data.sees_all &&
      h("p.faint", "This covers only the logstores and jobs that this key may see."),
  );
}

function jobTable(jobs, now, context) {
  const name = (job) =>
    twoLines(
      [
        h("a.name", { href: parts.jobUrl(job.job) }, job.job),
        job.file && [" ", h("span.tag.faint", { title: `From ${job.file}` }, "file")],
      ],
      `${KINDS[job.kind]} from ${job.from}`,
    );
  const state = (job) => [
    h(
      "div.state",
      health.badge(job),
      h("span", { class: !health.isUnhealthy(job) && "faint" }, parts.prose(health.cause(job))),
    ),
    health.remarks(job).map((remark) => h("div.remark", parts.prose(remark))),
    remedies(job, context),
  ];
  const recent = (job) =>
    job.stats
      ? twoLines(counted(written(job), "record"), size(job.stats.last_5_minutes.bytes_out))
      : h("span.faint", `${compact(job.totals.records_out)} in all`);
  const trend = ({ stats }) =>
    stats && sparkline("Records written in each minute", stats.minutes, 30, (it) => it.records_out);
  const last = (job) => (job.last_success ? ago(job.last_success, now) : h("span.faint", "never"));
  const columns = [
    ["Job", name, "lead"],
    ["State", state, "wide"],
    ["Lag", (job) => parts.lag(job.lag), "number"],
    ["Written, 5 min", recent, "number"],
    ["Last 30 min", trend],
    ["Last success", last, "number"],
  ];
  return table(columns, health.byHealth(jobs), (job) => job.job);
}

function logstoreTable(logstores) {
  const readable = (cell) => (it) => (it.error ? null : cell(it));
  const name = (it) => [
    h("a.name", { href: parts.logstoreUrl(it.logstore) }, it.logstore),
    health.faultOf(it) && h("div.problem", parts.prose(health.faultOf(it))),
  ];
  const rate = (it) =>
    received(it, "records")
      ? `${perSecond(received(it, "records"))} records/s, ${size(received(it, "bytes") / 60)}/s`
      : h("span.faint", "none");
  const shards = (it) => it.shards.filter((shard) => shard.status === "readwrite").length;
  const columns = [
    ["Logstore", name, "lead"],
    ["Write rate, 1 min", readable(rate), "number"],
    ["Records", readable((it) => count(it.records)), "number"],
    ["Stored", readable((it) => size(it.stored_bytes)), "number"],
    ["Shards", readable(shards), "number"],
    [
      "Expiry",
      readable((it) => (it.ttl_seconds ? span(it.ttl_seconds) : h("span.faint", "none"))),
      "number",
    ],
  ];
  return table(columns, logstores, (it) => it.logstore);
}

const button = (href, text) => h("a.button", { href }, text);

export function overviewPage(context) {
  const graph = pipelineGraph(context.redraw);
  let filter = "";
  const filterBox = () =>
    h("input", {
      type: "search",
      placeholder: "Find by name",
      "aria-label": "Find a job, logstore or bucket",
      value: filter,
      oninput: ({ target }) => {
        filter = target.value;
        context.redraw();
      },
    });

  function view(data) {
    const { now, may_create: mayCreate } = data;
    const title = h("h1.unseen", "Overview");
    if (!data.jobs.length && !data.logstores.length) return [title, welcome(data, context.key)];
    const matches = (...names) =>
      names.some((name) => name?.toLowerCase().includes(filter.trim().toLowerCase()));
    const jobs = data.jobs.filter((it) => matches(it.job, it.from, it.to, it.bucket));
    const logstores = data.logstores.filter((it) => matches(it.logstore));
    const noJobs = mayCreate
      ? "No jobs yet. A shipping job fills a bucket, and an ETL job another logstore."
      : "No jobs that this key may see.";
    const noMatch = "Nothing here has that in its name.";
    return [
      title,
      healthSummary(data, context),
      h("div.pipeline", card("Pipeline", filterBox(), graph({ now, jobs, logstores }, data))),
      card(
        "Jobs",
        mayCreate && [
          button("#/form/etl", "New ETL job"),
          button("#/form/ship", "New shipping job"),
        ],
        jobs.length
          ? jobTable(jobs, now, context)
          : parts.empty(data.jobs.length ? noMatch : noJobs),
      ),
      card(
        "Logstores",
        mayCreate && button("#/form/logstore", "New logstore"),
        logstores.length ? logstoreTable(logstores) : parts.empty(noMatch),
      ),
    ];
  }
  return { title: "Overview", load: () => call("overview"), view };
}
