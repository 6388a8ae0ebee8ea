// The kinds of field. Each turns a setting into what its input holds (`show`) and back (`read`).
// `read` throws for what cannot be sent as it was typed. All other checks are the server's.
//
// The server describes each setting, and the form adds that to its field: `initial` (the default),
// `options` and `isFixed`. A template's parameters are not described, so their fields give these.

import { h } from "../dom.js";
import { parseExact } from "../server.js";

const orNothing = (text) => (text === "" ? undefined : text);
const asText = (value) => (typeof value === "object" ? JSON.stringify(value) : String(value ?? ""));
const listOf = (value) => [value ?? []].flat();

/** The digits that a stored number holds. */
const [WHOLE_MAX, FRACTION_DIGITS_MAX] = [2n ** 63n - 1n, 17];

const straySpaces = (names) =>
  names.some((name) => name.trim() && name.trim() !== name) &&
  "it begins or ends with a space, which counts as a part of it";

/** Typing the default that an empty field shows is the same as leaving it empty. */
const readWord = (typed, { placeholder }) =>
  typed.trim().toLowerCase() === placeholder?.toLowerCase() ? undefined : orNothing(typed.trim());

function readJson(text) {
  let value;
  try {
    value = parseExact(text);
  } catch (error) {
    throw error instanceof SyntaxError ? new Error(`this is not JSON: ${error.message}`) : error;
  }
  // Text in quotes is matched first, so that digits within it do not count.
  for (const [, sign, digits, fraction] of text.matchAll(/"(?:\\.|[^"])*"|(-?)(\d+)(\.\d+)?/g)) {
    const isTooLong = fraction
      ? `${digits}${fraction.slice(1)}`.replace(/^0+|0+$/g, "").length > FRACTION_DIGITS_MAX
      : digits && BigInt(digits) > WHOLE_MAX;
    if (isTooLong) {
      throw new Error(
        `the number ${sign}${digits}${fraction ?? ""} would be rounded; put it in quotes`,
      );
    }
  }
  return value;
}

const box = (tag, more) => (attributes, value, set) =>
  h(tag, {
    ...attributes,
    ...more,
    value,
    spellcheck: "false",
    autocomplete: "off",
    oninput: ({ target }) => set(target.value),
  });

const menu = (options, labels) => (attributes, value, set) =>
  h(
    "select",
    { ...attributes, value, onchange: ({ target }) => set(target.value) },
    options.map((value) =>
      h("option", { value }, Object.hasOwn(labels, value) ? labels[value] : value || "Choose…"),
    ),
  );

/**
 * `key` is the setting's path in the table. `more` may have a `hint`, a `placeholder`, `suggestions`,
 * and `isWide`. `show`, `read` and `input` each get the whole field as their last argument.
 */
const kind = (own) => (key, label, more) => ({ key, label, show: asText, ...own, ...more });

export const text = kind({
  input: box("input"),
  read: orNothing,
  warning: (it) => straySpaces([it]),
});

/** A name or a quantity, in which spaces at either end are dropped. */
export const word = kind({ input: box("input"), read: readWord });

/** Text for which being empty means something, so its default is filled in. */
export const literal = kind({
  input: box("input"),
  show: (value, { initial }) => value ?? initial,
  read: (it) => it,
  placeholder: undefined,
});

export const whole = kind({
  input: box("input", { inputmode: "numeric" }),
  read(typed, field) {
    const word = readWord(typed, field);
    if (word && !/^-?\d{1,15}$/.test(word)) throw new Error("give a whole number, in digits");
    return word && Number(word);
  },
});

export const code = kind({
  input: box("textarea.code", { rows: 8 }),
  read: (it) => it,
  isWide: true,
});

export const lines = kind({
  input: box("textarea.code", { rows: 3, placeholder: "one a line" }),
  show: (value) => listOf(value).join("\n"),
  read: (it) => (it.trim() ? it.split("\n").filter(Boolean) : undefined),
  warning: (it) => straySpaces(it.split("\n")),
});

export const json = kind({
  input: box("textarea.code", { rows: 3 }),
  show: (value) => (value === undefined ? "" : JSON.stringify(value)),
  read: (it) => (it.trim() ? readJson(it) : undefined),
  isWide: true,
});

/**
 * One of `options`, each shown by its entry in `labels` if it has one. If the stored value
 * `isUnshown`, none is chosen for the user.
 */
export const choice = kind({
  input(attributes, value, set, { options, labels = {}, offers = () => true }) {
    const offered = new Set([...options.filter(offers), value]);
    return menu([...offered], labels)(attributes, value, set);
  },
  show: (value, { initial, options, isUnshown }) =>
    value ?? (isUnshown ? "" : (initial ?? options[0] ?? "")),
  read: orNothing,
  placeholder: undefined,
});

/** A choice that the server does not describe. `labels` has the options as its keys. */
export const choiceOf = (key, label, labels, more) =>
  choice(key, label, { options: Object.keys(labels), labels, ...more });

export const flag = kind({
  isFlag: true,
  show: (value, { initial }) => value ?? Boolean(initial),
  read: (it, { initial }) => (it === Boolean(initial) ? undefined : it),
  input: (attributes, checked, set) =>
    h("input", { ...attributes, type: "checkbox", checked, onchange: () => set(!checked) }),
  placeholder: undefined,
});

function columnRows({ id, ...attributes }, rows, set, { options: types }) {
  const focus = (selector) => document.getElementById(id).querySelector(selector).focus();
  const row = (column, index) => {
    const label = (what) => ({ "aria-label": `${what} of column ${index + 1}` });
    const change = (part) => (value) => set(rows.with(index, { ...column, [part]: value }));
    const remove = () => {
      set(rows.toSpliced(index, 1));
      focus(":scope > button");
    };
    const onkeydown = (event) => {
      if (event.key !== "Enter" || event.isComposing) return;
      event.preventDefault();
      add();
    };
    return h(
      "div.column",
      box("input", { onkeydown })(label("Name"), column.name, change("name")),
      menu(types, {})(label("Type"), column.type, change("type")),
      h(
        "button",
        { type: "button", "aria-label": `Remove column ${index + 1}`, onclick: remove },
        "✕",
      ),
    );
  };
  const add = () => {
    set([...rows, { name: "", type: "string" }]);
    focus(".column:last-of-type input");
  };
  return h(
    "div.columns",
    { ...attributes, id, role: "group", tabindex: -1, "aria-label": "Columns" },
    rows.map(row),
    h("button.small", { key: "add", type: "button", onclick: add }, "Add a column"),
  );
}

export const columns = kind({
  input: columnRows,
  warning: (rows) => straySpaces(rows.map((row) => row.name)),
  show: (value) => listOf(value).map((it) => (it.name ? it : { name: it, type: "string" })),
  placeholder: undefined,
  read: (rows) => (rows.some((row) => row.name) ? rows.filter((row) => row.name) : undefined),
  isWide: true,
});
