// The search page's time range: in the address, and as a control. The address has `since`, such as
// `15m` or `all`, or else `from` and `to` in RFC 3339.

import { h } from "./dom.js";

const UNITS = { s: 1, m: 60, h: 3600, d: 86400 };
const CHOICES = new Map([
  ["15m", "Last 15 minutes"],
  ["1h", "Last hour"],
  ["6h", "Last 6 hours"],
  ["24h", "Last 24 hours"],
  ["7d", "Last 7 days"],
  ["30d", "Last 30 days"],
  ["all", "All time"],
]);
const CUSTOM = "custom";

export const rangeOf = ({ since, from, to }) =>
  from || to ? { from, to } : { since: since || "1h" };

const inAddress = (date) => date.toISOString().replace(".000", "");

/** From one Unix second up to another. */
export const rangeBetween = (from, to) => ({
  from: inAddress(new Date(from * 1000)),
  to: inAddress(new Date(to * 1000)),
});

/** The range as the server takes it, in seconds. */
export function inSeconds({ since, from, to }) {
  if (since === "all") return {};
  if (since) {
    const [, amount, unit] = since.match(/^(\d{1,6})([smhd])$/) ?? [];
    if (unit) return { since: amount * UNITS[unit] };
    throw new Error(`the address has \`since=${since}\`; write it as \`15m\`, \`7d\` or \`all\``);
  }
  const second = (text, round) => {
    if (!text) return null;
    // Browsers guess at other spellings, and differently.
    const time = /^\d{4}-\d\d-\d\d/.test(text) ? Date.parse(text) : NaN;
    if (!Number.isNaN(time)) return round(time / 1000);
    throw new Error(`the address has the time \`${text}\`; write it as \`2027-01-31T09:30:00Z\``);
  };
  return { from: second(from, Math.floor), to: second(to, Math.ceil) };
}

/** As a `datetime-local` input has it, in the browser's zone. */
function inInput(text) {
  const date = new Date(text);
  return Number.isNaN(+date) ? "" : date.toLocaleString("sv").replace(" ", "T");
}

/**
 * Edits `state.range`. It calls `submit` for a choice that is complete by itself, and `redraw` for
 * one that needs times, which start as the range `shown`.
 */
export function rangeControl(state, shown, submit, redraw) {
  const { since } = state.range;
  const choices = new Map([...CHOICES, [CUSTOM, "From and to"]]);
  if (since && !choices.has(since)) choices.set(since, `Last ${since}`);
  const onchange = ({ target: { value } }) => {
    state.range = value === CUSTOM ? shown : { since: value };
    (value === CUSTOM ? redraw : submit)();
  };
  const time = (end, label) =>
    h("input", {
      type: "datetime-local",
      step: 1,
      max: "2261-12-31T23:59:59",
      "aria-label": label,
      // Only the first value is given, or a redraw would empty a time that is half typed.
      draw: (input) => input.defaultValue || (input.defaultValue = inInput(state.range[end])),
      oninput: ({ target: { value } }) => {
        state.range = { ...state.range, [end]: value && inAddress(new Date(value)) };
      },
    });
  return [
    h(
      "select",
      { "aria-label": "Time range", value: since ?? CUSTOM, onchange },
      [...choices].map(([value, text]) => h("option", { value }, text)),
    ),
    !since && [time("from", "From"), time("to", "To")],
  ];
}
