// The tab in which a shipping job's bucket is checked, as `logferry verify` does.

import { h } from "../dom.js";
import { clock, count, counted, size } from "../format.js";
import * as parts from "../parts.js";
import { confirmVerify } from "../remedies.js";

const LINES_SHOWN = 200;

function verdict({ state, time, error, result }) {
  if (state === "not_run")
    return "A check reads every object, and compares it with what was shipped.";
  if (state === "running") return "Reading the bucket…";
  if (error) return h("span.problem", `At ${clock(time)} it failed: `, parts.prose(error));
  const left = result.faults.filter((fault) => !fault.repaired).length;
  const found = `${counted(result.rows, "row")} in ${counted(result.objects, "object")}`;
  return `At ${clock(time)}: ${found} (${size(result.bytes)}), ${left ? counted(left, "fault") : "no faults"}.`;
}

function findings({ changes, faults, notes }) {
  const line =
    (tone, label) =>
    ({ object, shard, message, repaired }) =>
      h(
        "li",
        h("span", h(`span.badge.${repaired ? "good" : tone}`, repaired ? "Repaired" : label)),
        h(
          "span.what",
          parts.prose(`${object ?? (shard === null ? "" : `shard ${shard}:`)} ${message}`),
        ),
      );
  const lines = [...faults.map(line("bad", "Fault")), ...changes.map(line("calm", "Changed"))];
  return [
    lines.length > 0 &&
      h("ol.lines", { tabindex: 0, "aria-label": "Findings" }, lines.slice(0, LINES_SHOWN)),
    lines.length > LINES_SHOWN && h("p.footnote", `And ${count(lines.length - LINES_SHOWN)} more.`),
    notes.map((note) => h("div.footnote", parts.sentence(note))),
  ];
}

export function bucketCheck({ job: name, version, may_manage: mayManage }, run, { act }) {
  const button = (mode, label) => {
    const start = async () =>
      (await confirmVerify(name, mode)) && act("start-verify", { name, version, mode });
    return parts.action(label, start, { disabled: run.state === "running" });
  };
  const hasFaults = run.result?.faults.some((fault) => !fault.repaired);
  return [
    h(
      "div.padded.spread",
      h("p", { "aria-live": "polite" }, verdict(run)),
      mayManage &&
        h(
          "div.tools",
          button("check", "Check"),
          hasFaults && [button("repair", "Repair"), button("adopt", "Adopt")],
        ),
    ),
    run.result && findings(run.result),
  ];
}
