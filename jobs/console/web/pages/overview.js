// Whether data is flowing and, if not, why: one sentence, then the jobs with the unhealthy first.

import { sparkline } from "../charts.js";
import { h } from "../dom.js";
import * as parts from "../parts.js";
import { call } from "../server.js";
import { KINDS, ago, compact, count, counted, perSecond, size, span, sum } from "../format.js";

const { card, table, twoLines } = parts;

const delivered = (job) => job.stats?.last_5_minutes.records_out ?? 0;
const received = (logstore, unit) => sum(logstore.shards ?? [], (shard) => shard.last_minute[unit]);

function healthSummary({ jobs, logstores }) {
  const unhealthy = parts.byHealth(jobs).filter(parts.isUnhealthy);
  const arrived = sum(logstores, (logstore) => received(logstore, "records"));
  const [written, waiting] = [sum(jobs, delivered), sum(jobs, (job) => job.lag.records)];
  const arrivals = `${counted(arrived, "record")} received in the last minute.`;
  const traffic = `${arrivals} Jobs wrote ${count(written)} in the last five.`;
  const say = (tone, title, ...below) =>
    h(`div.health-summary.${tone}`, h("h2", { "aria-live": "polite" }, title), h("p", below));

  if (unhealthy.length) {
    const [worst] = unhealthy;
    const title = jobs.length > 1 ? `${unhealthy.length} of ${jobs.length} jobs` : "The job";
    const link = h("a", { href: parts.jobUrl(worst.job) }, worst.job);
    const verb = unhealthy.length === 1 ? "needs" : "need";
    return say(
      parts.toneOf(worst),
      `${title} ${verb} attention`,
      link,
      ": ",
      parts.prose(parts.cause(worst)),
    );
  }
  if (logstores.some((logstore) => logstore.error)) {
    return say("bad", "A logstore cannot be read", traffic);
  }
  if (!jobs.length) return say("calm", "No job is delivering anything", arrivals);
  if (written) return say("good", "Data is flowing", traffic);
  if (waiting) {
    return say(
      "good",
      "Data is on its way",
      `${arrivals} ${counted(waiting, "record")} yet to be delivered.`,
    );
  }
  if (arrived) return say("calm", "Data is arriving, and no job has written any", arrivals);
  return say("calm", "No data is arriving", "The jobs are healthy, and have nothing to do.");
}

function jobTable(jobs, now) {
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
      parts.badge(job),
      h("span", { class: !parts.isUnhealthy(job) && "faint" }, parts.prose(parts.cause(job))),
    ),
    parts.remarks(job).map((remark) => h("div.remark", remark)),
  ];
  const recent = (job) =>
    job.stats
      ? twoLines(counted(delivered(job), "record"), size(job.stats.last_5_minutes.bytes_out))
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
  return table(columns, parts.byHealth(jobs), (job) => job.job);
}

function logstoreTable(logstores) {
  const readable = (cell) => (it) => (it.error ? null : cell(it));
  const name = (it) => [
    h("a.name", { href: parts.logstoreUrl(it.logstore) }, it.logstore),
    it.error && h("div.problem", parts.prose(it.error)),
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

function welcome(key, mayCreate) {
  const step = (title, ...content) => h("li", h("h3", title), content);
  return card(
    "Send your first log",
    mayCreate && button("#/form/logstore", "New logstore"),
    h(
      "ol.steps",
      step(
        "Send a record",
        h(
          "p",
          parts.prose("With your key's secret in `SECRET`, this also creates the logstore `web`:"),
        ),
        parts.sampleRequest("web", key),
        h("p", "Or, on the server, append a file:"),
        parts.snippet("logferry write web access.log --format access"),
      ),
      step("Watch it arrive", h("p", "The logstore appears on this page within seconds.")),
      step("Ship it", h("p", "A shipping job writes it to a bucket as JSON, CSV, Parquet or ORC.")),
    ),
  );
}

export function overviewPage({ key }) {
  function view(data) {
    const { jobs, logstores, now, may_create: mayCreate } = data;
    const title = h("h1.unseen", "Overview");
    if (!jobs.length && !logstores.length) return [title, welcome(key, mayCreate)];
    const none = "No jobs yet. A shipping job fills a bucket, and an ETL job another logstore.";
    return [
      title,
      healthSummary(data),
      card(
        "Jobs",
        mayCreate && [
          button("#/form/etl", "New ETL job"),
          button("#/form/ship", "New shipping job"),
        ],
        jobs.length
          ? jobTable(jobs, now)
          : parts.empty(mayCreate ? none : "No jobs that this key may see."),
      ),
      card(
        "Logstores",
        mayCreate && button("#/form/logstore", "New logstore"),
        logstoreTable(logstores),
      ),
    ];
  }
  return { title: "Overview", load: () => call("overview"), view };
}
