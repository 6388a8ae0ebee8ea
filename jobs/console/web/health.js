// What the pages say about health. The server decides whether a job has problems; this puts that in
// words, and claims nothing about logstores or jobs that the key cannot see.

import { h } from "./dom.js";
import { count, counted, sum } from "./format.js";

const STATES = {
  failing: ["Failing", "bad"],
  not_running: ["Not running", "bad"],
  behind: ["Behind", "warn"],
  attention: ["Needs attention", "warn"],
  stopped: ["Stopped", "warn"],
  working: ["Working", "good"],
  waiting: ["Waiting", "good"],
  idle: ["Idle", "calm"],
  finished: ["Finished", "calm"],
};

const problemsOf = ({ problems = [], unresolved = [] }) => [
  ...problems,
  ...unresolved.map(({ key, name }) => ({
    message: name
      ? `it goes on with an earlier form of the ${key} ${name}, since this server's files lack ` +
        "that name or give it a change that the job cannot take; the server's log says which"
      : `its ${key} is a copy that matches none in this server's files, so it follows no change`,
  })),
];

/** A state that looks healthy must not hide a problem. */
function stateOf(it) {
  const [{ state }, [problem]] = [it, problemsOf(it)];
  if (!problem || STATES[state][1] === "bad" || state === "stopped") return state;
  return problem.kind === "behind" ? "behind" : "attention";
}

/** Of a job or a shard. */
export const labelOf = (it) => STATES[stateOf(it)][0];
export const toneOf = (it) => STATES[stateOf(it)][1];
export const isUnhealthy = (it) => ["bad", "warn"].includes(toneOf(it));
export const badge = (it) => h(`span.badge.${toneOf(it)}`, labelOf(it));

/** Lower is worse. Healthy jobs change state all the time, so they all rank alike. */
export const rankOf = (it) => (isUnhealthy(it) ? Object.keys(STATES).indexOf(stateOf(it)) : 99);
export const byHealth = (all) => all.toSorted((a, b) => rankOf(a) - rankOf(b));

/** Why a job or a shard is in its state. */
export function cause(it) {
  if (it.state === "stopped") return "it keeps its place until someone starts it again";
  if (problemsOf(it).length) return problemsOf(it)[0].message;
  if (it.state === "working" && it.kind !== "ingest") return "a task is under way";
  return it.reason.replace("waiting for the interval; ", "");
}

/** Warnings about a job, whatever its state. */
export const remarks = (job) =>
  [
    ...problemsOf(job).map(({ message }) => message !== cause(job) && message),
    ...(job.warnings ?? []),
    job.holds_back_expiry && "It holds back the expiry of its logstore",
    job.stats_error && job.state !== "failing" && `No statistics: ${job.stats_error}`,
  ].filter(Boolean);

/** Why a logstore, or one of its shards, cannot be read. */
export const faultOf = ({ error, shards }) => error ?? shards.find((it) => it.error)?.error;

/** In the last minute. */
export const received = ({ shards = [] }, unit) => sum(shards, (it) => it.last_minute[unit]);

/** In the last five minutes. */
export const written = (job) => job.stats?.last_5_minutes.records_out ?? 0;

/** `{ tone, title, text }` for all that the key sees, with the `job` that the text is about. */
export function summarise({ jobs, logstores, sees_all: seesAll }) {
  const say = (tone, title, text, job) => ({ tone, title, text, job });
  const unhealthy = byHealth(jobs).filter(isUnhealthy);
  const damaged = logstores.find(faultOf);
  if (damaged && (!unhealthy.length || toneOf(unhealthy[0]) !== "bad")) {
    return say("bad", `Logstore ${damaged.logstore} cannot be read`, faultOf(damaged));
  }
  if (unhealthy.length) {
    const [worst, isOne] = [unhealthy[0], unhealthy.length === 1];
    const which = jobs.length > 1 ? `${unhealthy.length} of ${jobs.length} jobs` : "The job";
    const what = unhealthy.every((job) => job.state === "stopped")
      ? `${isOne ? "is" : "are"} stopped`
      : `${isOne ? "needs" : "need"} attention`;
    return say(toneOf(worst), `${which} ${what}`, cause(worst), worst);
  }

  const ofKind = (kind) => jobs.filter((job) => job.kind === kind);
  const recordsIn = (wanted) => sum(logstores.filter(wanted), (it) => received(it, "records"));
  // What an ETL job writes was counted when it reached the job's source.
  const derived = new Set(ofKind("etl").flatMap((job) => Object.values(job.outputs)));
  const arrived = recordsIn((it) => !derived.has(it.logstore));
  const arrivals = derived.size
    ? `${counted(arrived, "record")} received in the last minute, apart from ETL jobs' logstores.`
    : `${counted(arrived, "record")} received in the last minute.`;
  const readers = jobs.filter((job) => job.kind !== "ingest");
  if (!readers.length) {
    const title = seesAll ? "No job is delivering anything" : "This key sees no job that delivers";
    return say("calm", title, arrivals);
  }

  const fedNames = logstores.filter((it) => received(it, "records")).map((it) => it.logstore);
  const fed = readers.filter((job) => fedNames.includes(job.from));
  const waiting = sum(readers, (job) => job.lag.records);
  const wrote = [
    ["ship", "shipped"],
    ["etl", "written by ETL jobs"],
  ].flatMap(([kind, verb]) =>
    ofKind(kind).length ? `${count(sum(ofKind(kind), written))} ${verb}` : [],
  );
  const text = `${arrivals} In the last five, ${wrote.join(" and ")}.`;
  const backlog = `${text} ${counted(waiting, "record")} yet to be processed.`;
  if (fed.some(written)) return say("good", "Data is flowing", text);
  if (waiting && fed.length) return say("good", "Data is on its way", backlog);
  if (waiting) return say("calm", "No new data is arriving for the jobs", backlog);
  if (fed.length) return say("calm", "Data is arriving, and no job has written any of it", text);
  if (arrived) {
    return say("calm", `Data is arriving, and no job ${seesAll ? "" : "here "}reads it`, text);
  }
  return say("calm", "No data is arriving for the jobs", text);
}
