// The tab of an ETL job's dead letters, in each logstore that it has used for them.

import { h } from "../dom.js";
import { count, counted, legible } from "../format.js";
import * as parts from "../parts.js";
import { recordLine, recordOpener } from "../record.js";

function replayStatus(replay) {
  if (replay.state === "not_run") {
    return "Fix the function first: a replay runs the present one, once for each letter.";
  }
  if (replay.state === "running") return "Replaying…";
  const { records_out: written = 0, dead_letters: again = 0, errors = [] } = replay.result ?? {};
  const problems = [replay.error, ...errors].filter(Boolean).join("; ");
  const counts = `The last replay wrote ${counted(written, "record")}, and ${count(again)} failed again.`;
  return [
    replay.result && counts,
    problems && h("span.problem", " It gave up: ", parts.prose(problems)),
  ];
}

/** A letter's last four fields are its error and where it came from. */
const line = (logstore, badge) => (record) => {
  const [, error] = record.fields.at(-4) ?? [];
  const state = h("div.state", badge, h("span", legible(error ?? "")));
  const own = { ...record, fields: record.fields.slice(0, -4) };
  return recordLine(own, recordOpener(logstore), { before: state });
};

function placeView({ logstore, waiting, replayed, has_more: hasMore, is_present: isPresent }) {
  if (!waiting) {
    const which = isPresent ? "They are" : "Earlier ones are";
    return parts.empty(`${which} in the logstore ${logstore}, which this key may not read.`);
  }
  if (!isPresent && !waiting.length && !hasMore) return null;
  const lines = [
    ...waiting.map(line(logstore, h("span.badge.warn", "Waiting"))),
    ...(isPresent ? replayed : []).map(line(logstore, h("span.badge.calm", "Replayed"))),
  ];
  return h(
    "div",
    { key: logstore },
    lines.length > 0 &&
      h("ol.lines", { tabindex: 0, "aria-label": `Dead letters in ${logstore}` }, lines),
    !lines.length && !hasMore && parts.empty("No dead letters wait."),
    h(
      "p.footnote",
      "This job's letters in ",
      parts.logstoreLink(logstore),
      ", oldest first. They are not masked.",
      hasMore && " More may wait there than are shown.",
      !isPresent && " The job no longer uses this logstore; choose it again to replay them.",
    ),
  );
}

export function deadLetters(job, { places, replay }, { act }) {
  const start = () => act("replay", { name: job.job, version: job.version });
  const isRunning = replay?.state === "running";
  return [
    !places.some((place) => place.is_present) &&
      parts.empty("This job sets no record aside: one that fails holds its shard."),
    replay &&
      h(
        "div.padded.spread",
        h("p", { "aria-live": "polite" }, replayStatus(replay)),
        job.may_manage && parts.action("Replay", start, { class: "primary", disabled: isRunning }),
      ),
    places.map(placeView),
  ];
}
