// A logstore's live tail, filtered on the server. It stands still while someone reads it, and marks
// every place where records are left out.

import { h } from "./dom.js";
import { count, counted } from "./format.js";
import * as parts from "./parts.js";
import { isQueryError, queryInput, queryProblem, searchCall, withTerm } from "./query.js";
import { recordLine, recordOpener } from "./record.js";

const LINES_MAX = 300;

const list = () => document.querySelector(".tail .lines");

function isBeingRead() {
  const [lines, selection] = [list(), getSelection()];
  if (!lines) return false;
  const hasSelection = !selection.isCollapsed && lines.contains(selection.anchorNode);
  return lines.scrollTop > 0 || hasSelection || !!document.querySelector("dialog.record[open]");
}

/** What an answer lacks. */
const gapsIn = (answer, query) =>
  [
    answer.skipped > 0 &&
      `${counted(answer.skipped, query ? "matching record" : "record")} skipped here`,
    answer.is_incomplete && "The search ran out of time here, so matches may be missing",
    answer.is_damaged && "Records may be missing here, as some are damaged; run `logferry doctor`",
  ].filter(Boolean);

export function liveTail(name, key, redraw) {
  const state = { draft: "", isPaused: false, gaps: 0 };
  /** A new filter starts a new feed, so that a late answer to the old one changes nothing. */
  let feed = { query: "", lines: [] };

  const isHeld = () => state.isPaused || isBeingRead();

  async function fetchMore() {
    const own = feed;
    if (own.isFetching || isQueryError(own.error) || (own.place && isHeld())) return;
    own.isFetching = true;
    try {
      const answer = await searchCall("tail", { name, query: own.query, place: own.place });
      own.error = null;
      if (own.place && isHeld()) return;
      const gaps = gapsIn(answer, own.query).map((gap) => ({ gap, id: `gap ${state.gaps++}` }));
      const earlier = answer.place[0] === own.place?.[0] ? own.lines : [];
      own.lines = [...answer.records, ...gaps, ...earlier].slice(0, LINES_MAX);
      own.place = answer.place;
    } catch (error) {
      own.error = error;
    } finally {
      own.isFetching = false;
      redraw();
    }
  }

  function filterBy(query) {
    state.draft = query;
    feed = { query: query.trim(), lines: [] };
    redraw();
    fetchMore();
  }

  function togglePause() {
    state.isPaused = !isHeld();
    if (!state.isPaused) {
      list()?.scrollTo(0, 0);
      getSelection().removeAllRanges();
      fetchMore();
    }
    redraw();
  }

  function tools() {
    const onsubmit = (event) => {
      event.preventDefault();
      filterBy(state.draft);
    };
    // A search input's own button empties it without submitting.
    const onsearch = () => !state.draft && feed.query && filterBy("");
    const placeholder = "Filter: status >= 500";
    return [
      h("form", { onsubmit }, queryInput("Filter", state, feed.error, { placeholder, onsearch })),
      h("button", { onclick: togglePause }, isHeld() ? "Resume" : "Pause"),
    ];
  }

  function records() {
    const { query, lines } = feed;
    const open = recordOpener(name, query, (term) => filterBy(withTerm(query, term)));
    const line = (it) =>
      it.gap ? h("li.gap", { key: it.id }, h("span", parts.prose(it.gap))) : recordLine(it, open);
    const shown = count(lines.filter((it) => !it.gap).length);
    const search = h("a", { href: parts.searchUrl({ name, q: query, since: "all" }) }, "Search");
    return [
      h("ol.lines", { tabindex: 0, "aria-label": "Records", onscroll: redraw }, lines.map(line)),
      h(
        "p.footnote",
        isHeld() && h("strong", state.isPaused ? "Paused. " : "Paused while you read. "),
        `The latest ${shown}, newest first. `,
        search,
        " finds them all.",
      ),
    ];
  }

  function content({ may_write: mayWrite }) {
    const { query, lines, place, error } = feed;
    if (isQueryError(error)) return h("div.padded", queryProblem(query, error));
    if (lines.length) return records();
    if (!place) return !error && parts.empty(query ? "Searching…" : "Loading…");
    if (query) return parts.empty("No record in this logstore matches yet.");
    if (!mayWrite) return parts.empty("No records yet.");
    return h(
      "div.padded",
      h("p", parts.prose("No records yet. With your key's secret in `SECRET`, this sends one:")),
      parts.sampleRequest(name, key),
    );
  }

  function view(logstore) {
    if (!logstore.may_read) {
      return parts.card("Live tail", null, parts.empty("This key may write here, but not read."));
    }
    const failure =
      feed.error &&
      !isQueryError(feed.error) &&
      h("div.padded", parts.notice("bad", parts.sentence(feed.error.message)));
    return h("div.tail", parts.card("Live tail", tools(), failure, content(logstore)));
  }

  return { poll: (logstore) => void (logstore.may_read && fetchMore()), view };
}
