// Checking and repairing the home, as `logferry doctor` does.

import { h } from "../dom.js";
import { clock, counted } from "../format.js";
import * as parts from "../parts.js";
import { call } from "../server.js";

const REMEDIES = {
  correct: ["A repair corrects it", "Corrected"],
  set_aside: ["A repair sets it aside", "Set aside"],
  none: ["It cannot be repaired; restore a backup"],
};

function loss({ records, logstore, shard, begin_cursor: begin, end_cursor: end }) {
  const place = `logstore ${logstore}, shard ${shard}`;
  const where = Number.isInteger(end)
    ? `in ${place}, cursors ${begin} to ${end}`
    : `on the way to ${place}`;
  return `${counted(records, "record")} ${where}`;
}

function report({ state, time, error, result }) {
  if (state === "not_run") return parts.empty("This server has not checked the home yet.");
  if (state === "running") return parts.empty("Reading the home…");
  if (error) return h("p.empty.problem", `At ${clock(time)} it failed: `, parts.prose(error));
  const { damage, records, warnings, lost_earlier: earlier } = result;
  const left = damage.filter((it) => !it.repaired).length;
  const found = damage.length ? `${counted(damage.length, "fault")}, ${left} left` : "no damage";
  const columns = [
    ["Where", (it) => it.subject, "lead"],
    ["Problem", (it) => parts.prose(it.problem), "wide"],
    ["Remedy", (it) => REMEDIES[it.remedy][Number(it.repaired)]],
    ["Lost", (it) => it.lost && loss(it.lost)],
  ];
  return [
    h(
      "div.padded",
      h("p", `At ${clock(time)} it checked ${counted(records, "record")}: ${found}.`),
      warnings.map((warning) => h("p.remark", parts.prose(warning))),
      earlier.map((it) => h("p.remark", `Set aside earlier: ${loss(it)}`)),
    ),
    damage.length > 0 && parts.table(columns, damage),
  ];
}

export function doctorPage({ act }) {
  async function repair() {
    const consequence =
      "What can be corrected is corrected. The rest is set aside, so that readers and jobs go on " +
      "without the records that are listed as lost. Nothing is deleted.";
    if (await parts.confirmed("Repair the home?", consequence, "Repair", "danger")) {
      act("start-doctor", { repair: true });
    }
  }

  function view(run) {
    const canRepair = run.result?.damage.some((it) => !it.repaired && it.remedy !== "none");
    const check = () => act("start-doctor", { repair: false });
    return [
      parts.heading("Doctor", null, "A check reads everything in the home, while jobs go on."),
      parts.card(
        "Latest check",
        [
          parts.action("Check", check, { class: "primary", disabled: run.state === "running" }),
          canRepair && parts.action("Repair", repair, { class: "risky" }),
        ],
        h("div", { "aria-live": "polite" }, report(run)),
      ),
    ];
  }

  return { title: "Doctor", load: () => call("doctor"), view };
}
