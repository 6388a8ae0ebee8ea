// A record as a line in a list, and whole in a dialog with its neighbours.

import { h, render } from "./dom.js";
import { clock, count, legible } from "./format.js";
import { empty, notice, searchUrl, sentence } from "./parts.js";
import { call } from "./server.js";

const exactClock = (time) =>
  `${clock(time)}.${String(new Date(time).getMilliseconds()).padStart(3, "0")}`;

function marked(text, marks = []) {
  const edges = [0, ...marks.flat(), text.length];
  const pieces = edges.slice(1).map((end, index) => legible(text.slice(edges[index], end)));
  return h(
    "bdi",
    pieces.map((piece, index) => (index % 2 ? h("mark", piece) : piece)),
  );
}

const fieldsOf = (fields) =>
  fields.map(([key, text, marks]) => [
    h("span.pair", h("span.key", h("bdi", legible(key)), "="), marked(text, marks)),
    " ",
  ]);

/** A line begins with the receive time, or the event time if it `isByEvent`. That is its button. */
export function recordLine(record, open, { before, isByEvent, isCurrent } = {}) {
  const { id, time, received, shard, fields, fields_left_out: leftOut } = record;
  const when = exactClock(isByEvent ? time : received);
  const eventTime = !isByEvent && time !== received ? [["__time__", exactClock(time)]] : [];
  return h(
    "li",
    { key: id, "aria-current": isCurrent },
    h(
      "button.when.link",
      { type: "button", title: "Open the whole record", onclick: () => open(id) },
      when,
      !isByEvent && ` · shard ${shard}`,
    ),
    h(
      "span.what",
      before,
      fieldsOf([...eventTime, ...fields]),
      leftOut > 0 && h("span.key", `and ${count(leftOut)} more`),
    ),
  );
}

/** Leaves out the records that `term` finds. */
export const excludeButton = (term, addTerm) =>
  h(
    "button.small.sign",
    { title: "Leave out", "aria-label": `not ${term}`, onclick: () => addTerm(`not ${term}`) },
    "−",
  );

function wholeRecord({ time, received, shard, cursor, fields }, addTerm) {
  const signs = (term) => [
    h(
      "button.small.sign",
      { title: "Keep only these", "aria-label": term, onclick: () => addTerm(term) },
      "+",
    ),
    excludeButton(term, addTerm),
  ];
  const row = ([key, text, marks, term]) =>
    h(
      "div",
      h("dt.key", h("bdi", legible(key))),
      h("dd.what", marked(text, marks)),
      h("dd.tools", term && signs(term)),
    );
  const where = `in shard ${shard} at cursor ${cursor}`;
  return [
    h("p.faint", `Event at ${exactClock(time)}. Received at ${exactClock(received)}, ${where}.`),
    h("dl.record-fields", fields.map(row)),
  ];
}

/**
 * Gives the function that opens a record of logstore `name` by its id. The matches of `query` are
 * highlighted, and `addTerm` narrows it to a value; without that, a value leads to the search page.
 */
export const recordOpener =
  (name, query = "", addTerm = (q) => (location.hash = searchUrl({ name, q }))) =>
  (firstId) => {
    const dialog = document.body.appendChild(document.createElement("dialog"));
    const shown = {};
    const close = () => dialog.close();
    const closeAndAdd = (term) => {
      close();
      addTerm(term);
    };

    function content({ record, neighbours, is_damaged: isDamaged }) {
      const line = (it) => recordLine(it, load, { isByEvent: true, isCurrent: it.id === record.id });
      return [
        wholeRecord(record, closeAndAdd),
        h("h3", `Neighbours in shard ${record.shard}, in order of arrival`),
        isDamaged
          ? notice("bad", sentence("some are damaged; run `logferry doctor`"))
          : h("ol.lines.neighbours", { "aria-label": "Neighbours" }, neighbours.map(line)),
      ];
    }

    function draw() {
      const { id, answer, error } = shown;
      const link = h("a", { href: searchUrl({ name, q: query, record: id }) }, "Link");
      const closeButton = h("button.small", { autofocus: true, onclick: close }, "Close");
      render(dialog, [
        h("header.spread", h("h2", `Record in ${name}`), h("div.tools", link, closeButton)),
        error && notice("bad", sentence(error.message)),
        answer ? content(answer) : !error && empty("Loading…"),
      ]);
    }

    async function load(id) {
      shown.id = id;
      const outcome = await call("record", { name, id, query }).then(
        (answer) => ({ answer, error: null }),
        (error) => ({ answer: null, error }),
      );
      if (shown.id !== id) return;
      Object.assign(shown, outcome);
      draw();
      dialog.scrollTop = 0;
    }

    dialog.onclose = () => dialog.remove();
    dialog.className = "record";
    dialog.setAttribute("aria-label", "Record");
    load(firstId);
    draw();
    dialog.showModal();
  };
