// Access keys: listing, making and revoking them.

import { h } from "../dom.js";
import { clock } from "../format.js";
import { fieldView } from "../forms/field-view.js";
import { word } from "../forms/fields.js";
import * as parts from "../parts.js";
import { call } from "../server.js";

const scopes = (right, label, hint) =>
  word(right, label, { hint, read: (it) => it.split(/[\s,]+/).filter(Boolean) });

const FIELDS = [
  word("name", "What it is for", { read: (it) => it.trim() }),
  word("expires_in", "Expires after", { placeholder: "never", hint: "Such as `90d`" }),
  scopes("read", "May read", "Logstores, `project/*` or `*`, with commas between"),
  scopes("write", "May write", "Writing does not include reading"),
  scopes("admin", "Administers", "Both, and it manages logstores and jobs"),
];

export function keysPage({ key: ownId, act, redraw, refresh }) {
  const form = { typed: {}, errors: [], made: null, isBusy: false };
  const typedIn = (field) => form.typed[field.key] ?? "";

  async function create(event) {
    event.preventDefault();
    if (form.isBusy) return;
    form.isBusy = true;
    const body = Object.fromEntries(FIELDS.map((it) => [it.key, it.read(typedIn(it), it)]));
    const answer = await call("create-key", body).catch((error) => ({ errors: [error] }));
    const outcome = answer.errors ? answer : { typed: {}, errors: [], made: answer };
    Object.assign(form, outcome, { isBusy: false });
    await refresh();
    document.getElementById(answer.errors?.[0].key ?? "made")?.focus();
  }

  async function revoke({ id, name }) {
    const consequence = "Every request with it is refused from now on, and its sessions end.";
    const title = `Revoke key ${id}${name && ` (${name})`}?`;
    if (await parts.confirmed(title, consequence, "Revoke", "danger")) act("revoke-key", { id });
  }

  function list(keys) {
    if (!keys.length) return parts.empty("The home has no stored keys.");
    const expiry = ({ expires, has_expired: isPast }) =>
      expires ? [clock(expires), isPast && [" ", h("span.badge.warn", "Expired")]] : "never";
    const button = (key) =>
      key.id === ownId
        ? h("span.faint", "signed in")
        : parts.action("Revoke", () => revoke(key), {
            class: "small risky",
            "aria-label": `Revoke ${key.id}`,
          });
    const columns = [
      ["Key", (key) => parts.twoLines(h("code", key.id), key.name), "lead"],
      ["Rights", (key) => key.grants.map((it) => `${it.right} ${it.scope}`).join(", ")],
      ["Created", (key) => clock(key.created), "time"],
      ["Expires", expiry, "time"],
      ["Revoke", button],
    ];
    return parts.table(columns, keys, (key) => key.id);
  }

  function input(field) {
    const set = (value) => {
      form.typed[field.key] = value;
      form.errors = form.errors.filter((it) => it.key !== field.key);
      redraw();
    };
    const error = form.errors.find((it) => it.key === field.key)?.message;
    return fieldView(field, { value: typedIn(field), set, error });
  }

  const view = (keys) => [
    parts.heading("Access keys", null, "A root key from the server's environment is not listed."),
    form.made &&
      h(
        "div.notice.good.padded",
        { id: "made", tabindex: -1 },
        h("p", "Copy the new key now. Its secret is not shown again."),
        parts.snippet(`${form.made.id}:${form.made.secret}`),
      ),
    parts.card("Keys", null, list(keys)),
    h(
      "form",
      { onsubmit: create },
      parts.card("New key", null, h("div.fields", FIELDS.map(input))),
      form.errors
        .filter((it) => !it.key)
        .map((it) => parts.notice("bad", parts.sentence(it.message))),
      h("div.tools", h("button.primary", "Create key")),
    ),
  ];

  return { title: "Access keys", load: () => call("keys"), view };
}
