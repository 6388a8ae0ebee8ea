// The buttons beside a job's cause: one for each command that the server's messages name.
//
// A message can quote a record, so it only decides which buttons appear. What they act on comes
// from the job.

import { h } from "./dom.js";
import { isUnhealthy } from "./health.js";
import { action, confirmed, editUrl, jobUrl } from "./parts.js";

export const doctorLink = () => h("a.button.small", { href: "#/doctor" }, "Check the home");

/** Resolves to whether the user accepts what `mode` does. */
export const confirmVerify = (name, mode) =>
  ({
    check: async () => true,
    repair: () =>
      confirmed(
        `Repair the bucket of ${name}?`,
        "Missing and damaged objects and markers are written again as they were shipped. That " +
          "brings back rows that were removed on purpose.",
        "Repair",
        "danger",
      ),
    adopt: () =>
      confirmed(
        `Adopt the bucket of ${name}?`,
        "The job accepts the bucket as it is: it takes in objects that were written after a " +
          "backup, moved or edited, and forgets missing ones. No object is deleted.",
        "Adopt",
        "danger",
      ),
  })[mode]();

function offers(job, { act }) {
  const { job: name, version, from } = job;
  const change = (action) => act("change-job", { name, version, action });
  return [
    { command: `job start ${name}`, label: "Start", run: () => change("start") },
    {
      command: `job replan ${name}`,
      label: "Replan",
      ask: () =>
        confirmed(
          `Replan job ${name}?`,
          "Windows that keep failing are shipped with the job's present settings. If an earlier " +
            "attempt did reach the old place, its rows are then in both.",
          "Replan",
        ),
      run: () => change("replan"),
    },
    {
      command: `job skip ${name}`,
      label: "Skip these records",
      ask: () =>
        confirmed(
          `Skip the records that hold job ${name}?`,
          "The job goes on without its expired and damaged records, and never delivers them. To " +
            "keep them, restore the home from a backup instead.",
          "Skip",
          "danger",
        ),
      run: () => change("skip"),
    },
    {
      command: `logstore reset-time ${from}`,
      label: "Reset the logstore's time",
      ask: () =>
        confirmed(
          `Reset the time of logstore ${from}?`,
          "Do this only if the server's clock is right. The shards turn read-only and get " +
            "successors that start from the present. Records stamped in the future are delivered " +
            "at once.",
          "Reset",
        ),
      run: () => act("change-logstore", { name: from, action: "reset_time" }),
    },
    {
      command: `replay ${name}`,
      label: "Replay the dead letters",
      run: () => act("replay", { name, version }, `${jobUrl(name)}&tab=letters`),
    },
    {
      command: `verify ${name} --adopt`,
      label: "Adopt the bucket",
      ask: () => confirmVerify(name, "adopt"),
      run: () =>
        act("start-verify", { name, version, mode: "adopt" }, `${jobUrl(name)}&tab=verify`),
    },
  ];
}

export function remedies(job, context) {
  if (!isUnhealthy(job)) return null;
  const causes = [job, ...job.shards].map((it) => it.reason);
  const messages = [...causes, ...job.problems.map((it) => it.message)];
  const names = (command) => messages.some((it) => it.includes(`\`logferry ${command}\``));
  const named = offers(job, context).filter(({ command }) => names(command));
  const needsDoctor = names("doctor") || names("doctor --repair");
  const button = ({ label, ask, run }) =>
    action(label, async () => (!ask || (await ask())) && run(), { key: label, class: "small" });
  const buttons = [
    needsDoctor && context.isRoot && doctorLink(),
    ...(job.may_manage ? named.map(button) : []),
    job.may_manage &&
      job.unresolved.length > 0 &&
      !job.file &&
      h("a.button.small", { href: editUrl(job) }, `Choose its ${job.unresolved[0].key}`),
  ].filter(Boolean);
  const lacksRight = (named.length > 0 && !job.may_manage) || (needsDoctor && !context.isRoot);
  return [
    buttons.length > 0 && h("div.tools", buttons),
    lacksRight && h("p.faint", "This key may not do that; ask an administrator."),
  ];
}
