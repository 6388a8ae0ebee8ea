// What all forms do: turn their fields into a job file's table, have the server check it after each
// edit, put its refusal beside the field that it names, and show its preview or its TOML.

import { h } from "../dom.js";
import * as parts from "../parts.js";
import { ApiError, call } from "../server.js";
import { choice, word } from "./fields.js";

const CHECK_DELAY_MS = 250;

const at = (table, key) => key.split(".").reduce((inner, part) => inner?.[part], table);

function put(table, key, value) {
  const [last, ...outer] = key.split(".").reverse();
  if (value !== undefined)
    outer.reduceRight((inner, part) => (inner[part] ??= {}), table)[last] = value;
}

/** The fields that every job begins with. Without a name, it gets the one that is suggested. */
export function jobFields({ valueOf, choices }, ending) {
  const logstore = choice("logstore", "Logstore", { options: choices.sources });
  const placeholder = `${valueOf(logstore)}-${ending}`;
  const name = word("name", "Name", { placeholder, read: (it) => it.trim() || placeholder });
  return [name, logstore];
}

export const startField = word("start_at", "Start at", {
  suggestions: ["begin", "end"],
  hint: "`begin`, `end`, or a receive time",
});

export const needsLogstore = ({ sources }) =>
  !sources.length && [
    h("p", "A job reads a logstore, and this key administers none yet."),
    h("a.button", { href: "#/form/logstore" }, "New logstore"),
  ];

/**
 * `sections(form)` gives `{ title, fields, isFolded }` for what applies to the present values.
 * `obstacle(choices)` says why the form is of no use yet. `unpack` and `pack` convert between the
 * table and the fields' keys, where those differ.
 */
export function formPage(
  context,
  { kind, noun, sections, preview, obstacle, unpack, pack, urlOf },
) {
  const { query, redraw } = context;
  const editing = query.edit;
  const title = editing ? `Edit ${editing}` : `New ${noun}`;
  const edits = new Map();
  const state = { turn: 0, showsToml: false };

  const stored = (field) => (field.isFresh ? undefined : at(state.initial, field.key));
  /** The field with the server's description of its setting. */
  function described(field) {
    const setting = state.choices.settings[kind][field.key];
    return { placeholder: setting?.initial?.toString(), ...setting, ...field };
  }
  const valueOf = (field) =>
    edits.get(field.id ?? field.key) ?? field.show(stored(field), described(field));
  const present = () => sections({ valueOf, choices: state.choices, editing });
  const fields = () =>
    present()
      .flatMap((section) => section.fields)
      .filter(Boolean);

  function set(key, value) {
    edits.set(key, value);
    state.turn++;
    clearTimeout(state.timer);
    state.timer = setTimeout(() => submit(false), CHECK_DELAY_MS);
    redraw();
  }

  function table() {
    const table = {};
    for (const field of fields()) {
      try {
        // An input cannot hold every value, so one that was left alone goes back as it came.
        const isKept = !edits.has(field.id ?? field.key) && stored(field) !== undefined;
        put(table, field.key, isKept ? stored(field) : field.read(valueOf(field), described(field)));
      } catch (error) {
        throw new ApiError(`this is not JSON: ${error.message}`, 400, field.key);
      }
    }
    return pack?.(table) ?? table;
  }

  /** The field with the key that the error names, or else one within that key or around it. */
  function invalidField() {
    const key = state.refusal?.key;
    const claims = [
      (field) => field.key === key,
      (field) => key?.startsWith(`${field.key}.`),
      (field) => field.key.startsWith(`${key}.`),
      (field) => field.answersFor?.includes(key?.split(".")[0]),
    ];
    return claims.map((claim) => fields().find(claim)).find(Boolean);
  }

  async function submit(save) {
    if (state.isSaving) return;
    clearTimeout(state.timer);
    const turn = ++state.turn;
    state.isSaving = save;
    try {
      const body = { kind, table: table(), editing, save };
      const answer = await call(kind === "logstore" ? "submit-logstore" : "submit-job", body);
      if (save) location.hash = urlOf(answer.name);
      else if (turn === state.turn) Object.assign(state, { answer, refusal: null });
    } catch (refusal) {
      if (save || turn === state.turn) Object.assign(state, { refusal, isSaving: false });
    }
    redraw();
    const invalid = invalidField();
    const input = invalid && document.getElementById(invalid.key);
    input?.closest("details")?.setAttribute("open", "");
    if (save) input?.focus();
  }

  function fieldView(field, invalid) {
    const { key, label, hint, placeholder, suggestions } = field;
    const error = invalid?.key === key && state.refusal.message;
    const attributes = {
      id: key,
      placeholder,
      autofocus: key === "name" && !editing,
      disabled: Boolean(editing && field.isFixed),
      list: suggestions && `${key}-list`,
      "aria-invalid": Boolean(error),
      "aria-describedby": `${key}-note`,
    };
    const change = (value) => set(field.id ?? key, value);
    const input = field.input(attributes, valueOf(field), change, field);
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
      h(
        "div",
        { id: `${key}-note`, "aria-live": "polite" },
        error
          ? h("div.problem", error.includes("\n") ? h("pre.diagram", error) : parts.sentence(error))
          : hint && h("p.faint", parts.prose(hint)),
      ),
    );
  }

  function aside(invalid) {
    const { answer, refusal, showsToml } = state;
    const choose = (showsToml) => {
      state.showsToml = showsToml;
      redraw();
    };
    const switcher = parts.switcher(
      "Show",
      [
        [false, "Preview"],
        [true, "TOML"],
      ],
      showsToml,
      choose,
    );
    const { problem, notes = [] } = answer?.preview ?? {};
    const remarks = [...(answer?.warnings ?? []), ...notes, problem].filter(Boolean);
    const content = answer && [
      remarks.map((remark) => parts.notice("warn", parts.sentence(remark))),
      h(
        "div",
        { key: "shown" },
        showsToml || !preview
          ? parts.snippet(answer.toml)
          : !problem && preview(answer.preview, set),
      ),
    ];
    const hint = invalid ? `Fix “${invalid.label}” to see this.` : "Fill in the form to see this.";
    return h(
      "aside",
      parts.card(
        preview ? "What it will do" : "As TOML",
        preview && switcher,
        h(
          "div.padded",
          (refusal || !answer) && h("p.faint", hint),
          h("div", { class: refusal && "outdated" }, content),
        ),
      ),
    );
  }

  async function load() {
    if (state.choices) return state;
    const choices = await call("choices", { editing });
    const initial = choices.table ?? { logstore: query.logstore };
    Object.assign(state, { choices, initial: unpack?.(initial) ?? initial });
    if (preview && !obstacle(choices)) await submit(false);
    return state;
  }

  function view() {
    const fixed = "Changes apply from the next task. Greyed settings cannot be edited.";
    const heading = parts.heading(
      title,
      null,
      editing ? fixed : "An empty field takes the default that it shows.",
    );
    const reason = obstacle?.(state.choices);
    if (reason) return [heading, h("div.card.padded", reason)];

    const invalid = invalidField();
    const section = ({ title, fields, isFolded }) => {
      const grid = h(
        "div.fields",
        fields.filter(Boolean).map((field) => fieldView(described(field), invalid)),
      );
      return isFolded
        ? h("details.card", { key: title }, h("summary", title), grid)
        : parts.card(title, null, grid);
    };
    const onsubmit = (event) => {
      event.preventDefault();
      submit(true);
    };
    const { refusal } = state;
    const form = h(
      "form",
      { onsubmit, novalidate: true },
      present().map(section),
      refusal &&
        !invalid &&
        parts.notice(
          "bad",
          h("p", refusal.key && `${refusal.key}: `, parts.prose(refusal.message)),
        ),
      h(
        "div.tools",
        h("button.primary", editing ? "Save" : `Create ${noun}`),
        h("a.button", { href: editing ? urlOf(editing) : "#/" }, "Cancel"),
      ),
    );
    return [heading, h("div.form-and-preview", form, aside(invalid))];
  }

  return { title, isStatic: true, load, view };
}
