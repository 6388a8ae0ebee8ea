// Components that several pages share.

import { h, render } from "./dom.js";
import { count, counted, legible, size, span } from "./format.js";

const SHORT_TABLE_ROWS = 20;

export const jobUrl = (name) => `#/job?${new URLSearchParams({ name })}`;
export const editUrl = ({ kind, job }) => `#/form/${kind}?${new URLSearchParams({ edit: job })}`;
export const logstoreUrl = (name) => `#/logstore?${new URLSearchParams({ name })}`;
/** Of the logstore `name`, with the query `q`, a time range, and perhaps a `record` to open. */
export const searchUrl = (search) =>
  `#/search?${new URLSearchParams(Object.entries(search).filter(([, value]) => value))}`;
export const logstoreLink = (name) => h("a", { href: logstoreUrl(name) }, name);

/** A message of the server, which puts commands and keys between backticks. */
export function prose(message) {
  const parts = legible(message).split(/`([^`]+)`/);
  return parts.map((part, index) => (index % 2 ? h("code", part) : part));
}

/** The same as a paragraph. A path, a URL or a key at its start keeps its case. */
export const sentence = (message) =>
  h("p", prose(message.replace(/^[a-z](?=[a-z]* )/, (letter) => letter.toUpperCase())));

export const notice = (tone, ...content) =>
  h(`div.notice.${tone}`, { role: tone === "bad" && "alert" }, content);

export const empty = (...content) => h("p.empty", content);

export const twoLines = (first, second) => [h("div", first), h("div.faint", second)];

export const card = (title, tools, ...content) =>
  h(
    "section.card",
    { "aria-label": title, tabindex: -1 },
    h("header", h("h2", title), h("div.tools", tools)),
    content,
  );

export const heading = (title, beside, below, ...actions) =>
  h(
    "div.heading",
    h("div", h("div.title", h("h1", title), beside), h("p.faint", below)),
    h("div.tools", actions),
  );

export const figures = (...all) =>
  h(
    "dl.figures",
    all.map(([label, value, below]) =>
      h("div", h("dt", label), h("dd", value), h("dd.faint", below)),
    ),
  );

/** A column is `[title, cell of a row, class]`. In a narrow window each row becomes a block. */
export function table(columns, rows, keyOf) {
  const cell =
    (row) =>
    ([title, contentOf, kind]) => {
      const content = contentOf(row) ?? false;
      return h("td", { class: kind, "data-label": content !== false && title }, h("div", content));
    };
  return h(
    "table.stacking",
    h(
      "thead",
      h(
        "tr",
        columns.map(([title, , kind]) => h("th", { class: kind }, title)),
      ),
    ),
    h(
      "tbody",
      rows.map((row) => h("tr", { key: keyOf?.(row) }, columns.map(cell(row)))),
    ),
  );
}

/** Gives a function like `table` that shows only the first rows, until all are asked for. */
export function shortTable(redraw) {
  let showsAll = false;
  const showAll = () => {
    showsAll = true;
    redraw();
  };
  return (columns, rows, keyOf) => [
    table(columns, showsAll ? rows : rows.slice(0, SHORT_TABLE_ROWS), keyOf),
    !showsAll &&
      rows.length > SHORT_TABLE_ROWS &&
      h("p.footnote", h("button.small", { onclick: showAll }, `Show all ${count(rows.length)}`)),
  ];
}

/** A button that changes something. It ignores the second click of a double click. */
export const action = (text, run, attributes) =>
  h(
    "button",
    { type: "button", ...attributes, onclick: ({ detail }) => detail < 2 && run() },
    text,
  );

/** Buttons of which one is pressed. An option is `[value, label]`. */
export const switcher = (label, options, chosen, choose) =>
  h(
    "div.switcher",
    { role: "group", "aria-label": label },
    options.map(([value, text]) =>
      h(
        "button",
        { type: "button", "aria-pressed": String(value === chosen), onclick: () => choose(value) },
        text,
      ),
    ),
  );

export const lag = ({ records, bytes, seconds }) =>
  records
    ? twoLines(span(seconds), `${counted(records, "record")}, ${size(bytes)}`)
    : bytes
      ? twoLines(span(seconds), size(bytes))
      : h("span.faint", "none");

/** Text to copy. Browsers keep the clipboard from pages that are neither HTTPS nor local. */
export function snippet(text) {
  const copy = ({ target }) => {
    getSelection().selectAllChildren(target.previousSibling);
    navigator.clipboard?.writeText(text);
  };
  return h(
    "div.snippet",
    h("pre", text),
    h("button.small", { type: "button", onclick: copy }, "Copy"),
  );
}

export function sampleRequest(logstore, key) {
  return snippet(
    `curl ${location.origin}/ingest/${logstore} \\\n` +
      `  -H "Authorization: Bearer ${key}:$SECRET" \\\n` +
      `  --data-binary '{"level":"info","message":"hello"}'`,
  );
}

/** Resolves to whether the user went ahead. */
export function confirmed(title, consequence, verb, tone = "primary") {
  const dialog = document.body.appendChild(document.createElement("dialog"));
  const button = (kind, text) => action(text, () => dialog.close(text), { class: kind });
  dialog.setAttribute("aria-label", title);
  render(dialog, [
    h("h2", title),
    h("p", consequence),
    h("div.tools", button(null, "Cancel"), button(tone, verb)),
  ]);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => {
      dialog.remove();
      resolve(dialog.returnValue === verb);
    };
  });
}
