// One field with its label, and below it its error, or else its warning or its hint.

import { h } from "../dom.js";
import { prose, sentence } from "../parts.js";

function note({ hint }, error, warning) {
  if (error) {
    return h("div.problem", error.includes("\n") ? h("pre.diagram", error) : sentence(error));
  }
  return warning ? h("div.remark", sentence(warning)) : hint && h("p.faint", prose(hint));
}

export function fieldView(field, { value, set, error, warning, ...more }) {
  const { key, label, placeholder, suggestions } = field;
  const attributes = {
    id: key,
    placeholder,
    list: suggestions && `${key}-list`,
    "aria-invalid": Boolean(error),
    "aria-describedby": `${key}-note`,
    ...more,
  };
  const input = field.input(attributes, value, set, field);
  const caption = h("label", { for: key }, label);
  return h(
    "div.field",
    { key: field.id ?? key, class: field.isWide && "wide" },
    field.isFlag ? h("div.flag", input, caption) : [caption, input],
    suggestions &&
      h(
        "datalist",
        { id: `${key}-list` },
        suggestions.map((value) => h("option", { value })),
      ),
    h("div", { id: `${key}-note`, "aria-live": "polite" }, note(field, error, warning)),
  );
}
