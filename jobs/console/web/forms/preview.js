// The card beside a form: what the job would do, or its table as TOML.

import { h } from "../dom.js";
import * as parts from "../parts.js";

const VIEWS = [
  [false, "Preview"],
  [true, "TOML"],
];

/** `preview` draws the answer's preview, if this kind of form has one. `isOld` if the form is wrong. */
export function previewCard({ answer, isOld, invalid, remarks, preview, showsToml, choose }) {
  const { problem, notes = [] } = answer?.preview ?? {};
  const content = answer && [
    [...remarks, ...notes, problem]
      .filter(Boolean)
      .map((remark) => parts.notice("warn", parts.sentence(remark))),
    h(
      "div",
      { key: "shown" },
      showsToml || !preview ? parts.snippet(answer.toml) : !problem && preview(answer.preview),
    ),
  ];
  const labels = new Intl.ListFormat("en").format(invalid.map((field) => `“${field.label}”`));
  const hint = labels ? `Fix ${labels} to see this.` : "Fill in the form to see this.";
  return h(
    "aside",
    parts.card(
      preview ? "What it will do" : "As TOML",
      preview && parts.switcher("Show", VIEWS, showsToml, choose),
      h(
        "div.padded",
        (isOld || !answer) && h("p.faint", hint),
        h("div", { class: isOld && "outdated" }, content),
      ),
    ),
  );
}
