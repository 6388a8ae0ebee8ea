// Numbers and times as people read them. Times are in the browser's zone.

export const count = (number) => number.toLocaleString("en");

export const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

export const compact = (number) =>
  number.toLocaleString("en", { notation: "compact", maximumSignificantDigits: 3 });

export const perSecond = (inAMinute) =>
  inAMinute < 60 ? `${Number((inAMinute / 60).toFixed(2))}` : compact(inAMinute / 60);

export const sum = (items, of) => items.reduce((total, item) => total + of(item), 0);

export function size(bytes) {
  const power = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), 5);
  const unit = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"][power];
  return `${Number((bytes / 1024 ** power).toFixed(power ? 1 : 0))} ${unit}`;
}

/** The two largest units: `1h 5m`. */
export function span(seconds) {
  const whole = Math.max(0, Math.round(seconds));
  const parts = [
    [Math.floor(whole / 86400), "d"],
    [Math.floor(whole / 3600) % 24, "h"],
    [Math.floor(whole / 60) % 60, "m"],
    [whole % 60, "s"],
  ];
  const first = parts.findIndex(([amount]) => amount);
  if (first < 0) return "0s";
  const shown = parts.slice(first, first + 2).filter(([amount]) => amount);
  return shown.map((part) => part.join("")).join(" ");
}

export const took = (ms) => (ms < 1000 ? `${ms} ms` : `${(ms / 1000).toFixed(1)} s`);

/** `now` is the server's, since the browser's clock may be off. */
export const ago = (time, now) => `${span((new Date(now) - new Date(time)) / 1000)} ago`;

/** With its date, unless that is today. */
export function clock(time) {
  const date = new Date(time);
  const isToday = date.toDateString() === new Date().toDateString();
  return isToday ? date.toLocaleTimeString("sv") : date.toLocaleString("sv");
}

/** Text without colour codes, and with the characters that hide or reorder text spelled out. */
export const legible = (text) =>
  text
    .replace(/\x1b\[[\d;]*m/g, "")
    .replace(
      /[\0-\x08\x0b-\x1f\x7f-\x9f\p{Bidi_Control}]/gu,
      (mark) => `\\u${mark.charCodeAt(0).toString(16).padStart(4, "0")}`,
    );

export const KINDS = { ship: "Shipping", etl: "ETL", ingest: "Ingest" };
