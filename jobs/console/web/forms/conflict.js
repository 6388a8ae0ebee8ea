// The notice in a form whose job someone else has changed since the form was opened.

import { h } from "../dom.js";
import { action, notice, table } from "../parts.js";
import { fieldFor } from "./errors.js";
import { differences } from "./table.js";

export function conflictNotice({ before, after, fields, isEdited, keepEdits, discardEdits }) {
  const value = (json) => (json === undefined ? h("span.faint", "not set") : h("code", json));
  const setting = ([key]) => {
    const field = fieldFor(fields, key);
    return [
      field?.key === key ? field.label : key,
      field && isEdited(field) && h("div.remark", "You have edited this too"),
    ];
  };
  const columns = [
    ["Setting", setting, "lead"],
    ["Was", ([, was]) => value(was)],
    ["Is now", ([, , is]) => value(is)],
  ];
  const changes = differences(before, after);
  return notice(
    "bad",
    h("p", "This job has been changed since you opened it, so nothing of yours was saved."),
    changes.length > 0 && table(columns, changes),
    h(
      "div.tools",
      action("Keep my edits on top of that", keepEdits, { id: "conflict" }),
      action("Discard my edits", discardEdits),
    ),
  );
}
