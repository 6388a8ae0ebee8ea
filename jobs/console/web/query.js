// What the search page and the live tail share: writing a query, and sending it.

import { h } from "./dom.js";
import { sentence } from "./parts.js";
import { call } from "./server.js";

/** The server ends a search by itself, after a time that its operator sets. */
const TIMEOUT_MS = 300_000;

export const searchCall = (name, body) => call(name, body, { timeoutMs: TIMEOUT_MS });

/** `query`, narrowed by `term`. */
export function withTerm(query, term) {
  const text = query.trim();
  if (["", "*", term].includes(text)) return term;
  return /\bor\b/i.test(text) ? `(${text}) and ${term}` : `${text} and ${term}`;
}

export const isQueryError = (error) => error?.key === "query";

/** The input for `state.draft`. If the `error` is the query's, `queryProblem` must be shown too. */
export const queryInput = (label, state, error, attributes) =>
  h("input.code.query", {
    type: "search",
    autocomplete: "off",
    autocapitalize: "off",
    spellcheck: "false",
    "aria-label": label,
    "aria-invalid": isQueryError(error),
    "aria-describedby": isQueryError(error) && "query-problem",
    value: state.draft,
    oninput: ({ target }) => (state.draft = target.value),
    ...attributes,
  });

/** The server's message, and the query with the character at fault marked. */
export function queryProblem(query, { message }) {
  const at = message.match(/position (\d+)/)?.[1] - 1;
  const letters = [...query, " "];
  const part = (...range) => letters.slice(...range).join("");
  return h(
    "div.query-problem",
    { id: "query-problem", role: "alert" },
    h("div.problem", sentence(message)),
    at >= 0 && h("pre", part(0, at), h("mark", letters[at]), part(at + 1)),
  );
}
