// What all forms do: turn their fields into a job file's table, have the server check it after each
// edit, and put each of its errors beside the field that it names.
//
// Every setting of a stored job goes back as it came unless it is edited. One that the form has no
// field for gets a plain field of its own, so nothing is saved that was not shown.

import { h } from "../dom.js";
import * as parts from "../parts.js";
import { call, parseExact } from "../server.js";
import { conflictNotice } from "./conflict.js";
import { draftOf } from "./draft.js";
import { placed, placedWarning } from "./errors.js";
import { fieldView } from "./field-view.js";
import { choice, json, text, word } from "./fields.js";
import { previewCard } from "./preview.js";
import { at, keysBeside, put } from "./table.js";

const CHECK_DELAY_MS = 250;
const CONFLICT = 409;

/** The fields that every job begins with. Without a name, it gets the one that is suggested. */
export function jobFields({ valueOf, choices }, ending) {
  const logstore = choice("logstore", "Logstore", { options: choices.sources });
  const placeholder = `${valueOf(logstore)}-${ending}`;
  const name = word("name", "Name", { placeholder, read: (it) => it.trim() || placeholder });
  return [name, logstore];
}

export const whereField = word("where", "Only records that match", {
  isWide: true,
  placeholder: "all records",
  hint: "A search such as `status >= 500 and not path:healthz`. Other records are left out",
});

export const startField = word("start_at", "Start at", {
  suggestions: ["begin", "end"],
  hint: "`begin`, `end`, or a receive time",
});

export const endField = word("end_at", "End at", {
  placeholder: "never",
  hint: "Such as `2026-03-01T08:00:00Z`",
});

export const needsLogstore = ({ sources }) =>
  !sources.length && [
    h("p", "A job reads a logstore, and this key administers none yet."),
    h("a.button", { href: "#/form/logstore" }, "New logstore"),
  ];

const fieldsIn = (sections) => sections.flatMap((section) => section.fields).filter(Boolean);
const idOf = (field) => field.id ?? field.key;

/**
 * `sections(form)` gives `{ title, fields, isFolded }` for what applies to the present values.
 * `obstacle(choices)` says why the form is of no use yet. `unpack` and `pack` convert between the
 * table and the fields' keys, where those differ. `keeps(key, form)` is false for a stored setting
 * with no field that an edit has made meaningless.
 */
export function formPage(context, options) {
  const { kind, noun, sections, preview, obstacle, unpack, pack, keeps, urlOf } = options;
  const { query, redraw } = context;
  const editing = query.edit;
  const title = editing ? `Edit ${editing}` : `New ${noun}`;
  const draft = draftOf(context.key);
  const state = { turn: 0, showsToml: false, errors: [], edits: new Map() };

  const stored = (field) => (field.isFresh ? undefined : at(state.initial, field.key));
  const setting = (key) => state.choices.settings[kind][key];
  /** The field with the server's description of its setting. */
  const described = (field) => ({
    placeholder: setting(field.key)?.initial?.toString(),
    ...setting(field.key),
    ...field,
  });
  const formWith = (edits) => ({
    valueOf: (field) => edits.get(idOf(field)) ?? field.show(stored(field), described(field)),
    choices: state.choices,
    stored: state.stored,
  });

  function present() {
    const form = formWith(state.edits);
    const own = sections(form);
    const known = fieldsIn(own).map((field) => field.key);
    const others = state.otherKeys
      .filter((key) => !known.includes(key) && (keeps?.(key, form) ?? true))
      .map((key) => (typeof at(state.initial, key) === "string" ? text : json)(key, key));
    return others.length ? [...own, { title: "Other settings", fields: others }] : own;
  }
  const fields = () => fieldsIn(present());

  /** Makes `edits` to the job as it was in `base` the content of the form. */
  function begin(base, edits) {
    const table = base?.table ?? { logstore: query.logstore };
    Object.assign(state, { stored: base, edits, initial: unpack?.(table) ?? table });
    Object.assign(state, { newer: null, isRestored: false, errors: [] });
    const known = fieldsIn(sections(formWith(new Map()))).map((field) => field.key);
    const isDefault = (key) => at(table, key) === setting(key)?.initial;
    state.otherKeys = base ? keysBeside(known, table).filter((key) => !isDefault(key)) : [];
    if (edits.size) draft.write(edits, base);
    else draft.discard();
  }

  function restart(base, edits) {
    begin(base, edits);
    redraw();
    submit(false);
  }

  function set(id, value) {
    state.edits.set(id, value);
    state.turn++;
    clearTimeout(state.timer);
    state.timer = setTimeout(() => submit(false), CHECK_DELAY_MS);
    redraw();
    draft.write(state.edits, state.stored);
  }

  /** The table, without the fields that cannot be read, and the errors of those. */
  function read() {
    const [table, errors, { valueOf }] = [{}, [], formWith(state.edits)];
    for (const field of fields()) {
      try {
        // An input cannot hold every value, so one that was left alone goes back as it came.
        const isKept = !state.edits.has(idOf(field)) && stored(field) !== undefined;
        put(
          table,
          field.key,
          isKept ? stored(field) : field.read(valueOf(field), described(field)),
        );
      } catch ({ message }) {
        errors.push({ key: field.key, message });
      }
    }
    return { table: pack?.(table) ?? table, errors };
  }

  /** What to add to the state. Nothing is saved unless a check of the same table finds no error. */
  async function send(save) {
    const { table, errors: own } = read();
    const name = kind === "logstore" ? "submit-logstore" : "submit-job";
    const body = { kind, table, editing, version: state.stored?.version };
    try {
      const answer = await call(name, { ...body, save: false });
      const errors = [...own, ...(answer.errors ?? [])];
      if (errors.length || !save) return errors.length ? { errors } : { errors, answer };
      return { errors, saved: await call(name, { ...body, save }) };
    } catch (error) {
      if (error.status !== CONFLICT) return { errors: [...own, error] };
      return call("choices", { editing }, { parse: parseExact }).then(
        ({ stored }) => ({ errors: own, newer: stored }),
        (error) => ({ errors: [error] }),
      );
    }
  }

  async function submit(save) {
    if (state.isSaving) return;
    clearTimeout(state.timer);
    const turn = ++state.turn;
    state.isSaving = save;
    const outcome = await send(save);
    if (outcome.saved) {
      draft.discard();
      location.hash = urlOf(outcome.saved.name);
      return;
    }
    if (!save && turn !== state.turn) return;
    Object.assign(state, outcome, { isSaving: false });
    redraw();
    const invalid = [...document.querySelectorAll("#conflict, [aria-invalid=true]")];
    invalid.forEach((input) => input.closest("details")?.setAttribute("open", ""));
    if (save) invalid[0]?.focus();
  }

  async function load() {
    if (state.choices) return state;
    const choices = await call("choices", { editing }, { parse: parseExact });
    if (editing && choices.stored.kind !== kind) {
      location.replace(parts.editUrl({ kind: choices.stored.kind, job: editing }));
      return null;
    }
    const kept = draft.read();
    state.choices = choices;
    begin(kept ? kept.stored : choices.stored, new Map(kept?.edits));
    state.isRestored = Boolean(kept);
    if ((preview || kept) && !obstacle?.(choices)) await submit(false);
    return state;
  }

  function notices() {
    const { stored, newer, edits } = state;
    const discardEdits = () => restart(newer ?? stored, new Map());
    if (newer) {
      return conflictNotice({
        before: stored.table,
        after: newer.table,
        fields: fields(),
        isEdited: (field) => edits.has(idOf(field)),
        keepEdits: () => restart(newer, edits),
        discardEdits,
      });
    }
    const unshown = ["bucket", "function"].find((key) => stored?.unshown.includes(key));
    return [
      unshown &&
        parts.notice(
          "warn",
          `This job's ${unshown} is not one that this server's files define, so the form cannot ` +
            `show it. The job goes on with it until you choose another ${unshown} and save.`,
        ),
      state.isRestored &&
        parts.notice(
          "calm",
          h(
            "div.spread",
            h("p", "This is what you typed earlier. It has not been saved."),
            parts.action("Discard it", discardEdits, { class: "small" }),
          ),
        ),
    ];
  }

  function view() {
    const heading = parts.heading(
      title,
      null,
      editing
        ? "Changes apply from the next task. Greyed settings cannot be edited."
        : "An empty field takes the default that it shows.",
    );
    const reason = obstacle?.(state.choices);
    if (reason) return [heading, h("div.card.padded", reason)];

    const [all, { valueOf }] = [fields(), formWith(state.edits)];
    const errors = state.errors.map((error) => placed(error, all));
    const warnings = (errors.length ? [] : (state.answer?.warnings ?? [])).map((warning) =>
      placedWarning(warning, all),
    );
    const about = (field, list) => list.find((it) => it.field?.key === field.key)?.message;
    const general = (list) => list.filter((it) => !it.field).map((it) => it.message);
    const input = (field) =>
      fieldView(field, {
        value: valueOf(field),
        set: (value) => set(idOf(field), value),
        error: about(field, errors),
        warning: field.warning?.(valueOf(field)) || about(field, warnings),
        autofocus: field.key === "name" && !editing,
        disabled: Boolean(editing && field.isFixed),
      });
    const section = ({ title, fields, isFolded }) => {
      const grid = h("div.fields", fields.filter(Boolean).map(described).map(input));
      return isFolded
        ? h("details.card", { key: title }, h("summary", title), grid)
        : parts.card(title, null, grid);
    };
    // A job starts to deliver at once, so Enter in one of its fields must not create it.
    const onsubmit = (event) => {
      event.preventDefault();
      submit(kind === "logstore");
    };
    const form = h(
      "form",
      { onsubmit, novalidate: true },
      present().map(section),
      general(errors).map((message) => parts.notice("bad", parts.sentence(message))),
      h(
        "div.tools",
        { key: "buttons" },
        parts.action(editing ? "Save" : `Create ${noun}`, () => submit(true), { class: "primary" }),
        h("a.button", { href: editing ? urlOf(editing) : "#/", onclick: draft.discard }, "Cancel"),
        h("button", { hidden: true }),
      ),
    );
    const aside = previewCard({
      answer: state.answer,
      isOld: errors.length > 0 || Boolean(state.newer),
      invalid: all.filter((field) => about(field, errors)),
      remarks: general(warnings),
      preview: preview && ((shown) => preview(shown, set)),
      showsToml: state.showsToml,
      choose: (showsToml) => {
        state.showsToml = showsToml;
        redraw();
      },
    });
    return [heading, notices(), h("div.form-and-preview", { key: "form" }, form, aside)];
  }

  return { title, isStatic: true, load, view };
}
