// Searching one logstore. The address holds the whole search, so Back and a copied link both work.
// The newest matches come first, since they are found sooner than all are counted.

import { histogram } from "../charts.js";
import { h } from "../dom.js";
import { count, counted, legible, span, sum } from "../format.js";
import * as parts from "../parts.js";
import { isQueryError, queryInput, queryProblem, searchCall, withTerm } from "../query.js";
import { excludeButton, recordLine, recordOpener } from "../record.js";
import { inSeconds, rangeBetween, rangeControl, rangeOf } from "../time-range.js";

/** How many fields show their values at first. */
const OPEN_FIELDS = 8;
const SYNTAX = [
  ["timeout error", "Both words, in any field"],
  ["path:login", "A word in one field"],
  ['host = "web-1"', "Exactly this value"],
  ["status >= 500", "A number"],
  ['#"connection reset"', "A phrase"],
  ["user.name:ali*", "Nested JSON, and a wildcard"],
  ["(a or b) and not c", "Combined"],
];

const secondOf = (record) => Math.floor(Date.parse(record.time) / 1000);

export function searchPage({ query: address, redraw }) {
  const { name, q: query = "" } = address;
  const range = rangeOf(address);
  const form = { draft: query, range };
  /** What has been found so far. Searching again replaces it, so late answers change nothing. */
  let result;

  function go(q, newRange) {
    const url = parts.searchUrl({ name, q, ...newRange });
    if (url === location.hash) run();
    else location.hash = url;
  }
  const submit = () => go(form.draft, form.range);
  const addTerm = (term) => go(withTerm(query, term), range);
  const open = recordOpener(name, query, addTerm);

  /** Runs `work` on the present result, and keeps its failure under `errorKey`. */
  async function step(own, errorKey, work) {
    own[errorKey] = null;
    await work().catch((error) => (own[errorKey] = error));
    redraw();
  }

  async function run() {
    const own = (result = {});
    redraw();
    await step(own, "error", async () => {
      const seconds = inSeconds(range);
      own.page = await searchCall("search", { name, query, ...seconds });
      own.bounds = { from: own.page.from, to: seconds.to };
    });
    if (own !== result || !own.page?.records.length) return;
    await step(own, "countError", async () => {
      const zone = -60 * new Date().getTimezoneOffset();
      own.counts = await searchCall("search-counts", { name, query, zone, ...countedRange(own) });
    });
  }

  /** Closes an open range as far as the first page can, which spares the server a search. */
  function countedRange({ page, bounds: { from, to } }) {
    if (page.is_incomplete) return { from, to };
    const newest = secondOf(page.records[0]);
    return {
      from: from ?? (page.has_more ? null : secondOf(page.records.at(-1))),
      to: to ?? 1 + (from === null ? newest : Math.max(newest, page.now)),
    };
  }

  async function showOlder() {
    const own = result;
    if (own.isPaging) return;
    own.isPaging = true;
    redraw();
    await step(own, "pageError", async () => {
      const after = own.page.records.at(-1).id;
      const request = searchCall("search", { name, query, ...own.bounds, after });
      const older = await request.finally(() => (own.isPaging = false));
      own.page.records.push(...older.records);
      own.page.has_more = older.has_more;
      own.page.is_incomplete ||= older.is_incomplete;
    });
  }

  function searchForm() {
    const onsubmit = (event) => {
      event.preventDefault();
      submit();
    };
    const now = result.page?.now ?? Math.floor(Date.now() / 1000);
    const from = result.bounds?.from ?? result.counts?.histogram?.start ?? now - 3600;
    const placeholder = "Such as: timeout and status >= 500";
    return h(
      "form.card.search",
      { role: "search", onsubmit },
      h(
        "div.tools",
        queryInput("Query", form, result.error, { placeholder, autofocus: true }),
        rangeControl(form, rangeBetween(from, result.bounds?.to ?? now + 1), submit, redraw),
        h("button.primary", "Search"),
      ),
      isQueryError(result.error) && queryProblem(query, result.error),
      h(
        "details.syntax",
        h("summary", "Syntax"),
        h(
          "dl",
          SYNTAX.map(([example, meaning]) => h("div", h("dt.code", example), h("dd", meaning))),
        ),
      ),
    );
  }

  function warnings({ page, counts }) {
    const incomplete = "The search ran out of time, so matches may be missing. Shorten the range.";
    return [
      (page.is_incomplete || counts?.is_incomplete) && incomplete,
      page.lost > 0 && `This range may lack ${counted(page.lost, "damaged record")}.`,
    ].map((text) => text && parts.notice("warn", h("p", text)));
  }

  function histogramCard({ counts, countError }) {
    if (!counts?.histogram) {
      const waiting = counts ? "Nothing was counted." : "Counting…";
      const why = countError ? parts.notice("bad", parts.sentence(countError.message)) : waiting;
      return parts.card("Matches", null, h("div.empty.counting", why));
    }
    const total = counted(sum(counts.histogram.counts, Number), "record");
    const onSelect = (from, to) => go(query, rangeBetween(from, to));
    return parts.card(
      counts.is_incomplete ? `At least ${total}` : total,
      h("span.faint", `A bar is ${span(counts.histogram.step)}. Drag to choose a range.`),
      histogram("Matches over time", counts.histogram, onSelect),
    );
  }

  function fieldsCard({ counts }) {
    if (!counts) return parts.card("Top values", null);
    const { fields, sampled, fields_left_out: leftOut } = counts;
    const value = ({ text, term, count: times }) =>
      h(
        "li",
        h(
          "button.value",
          { title: term, "aria-label": term, onclick: () => addTerm(term) },
          h("span.share", { style: { width: `${(100 * times) / sampled}%` } }),
          h("bdi.code", legible(text) || '""'),
          h("span.faint", count(times)),
        ),
        excludeButton(term, addTerm),
      );
    const field = (it, index) =>
      h(
        "details",
        { key: it.name, open: index < OPEN_FIELDS && !matchMedia("(max-width: 1000px)").matches },
        h("summary", h("bdi", legible(it.name)), " ", h("span.faint", count(it.records))),
        it.values.length ? h("ol", it.values.map(value)) : h("p.faint", "Its values are too long."),
      );
    // Fields whose values hardly repeat, such as ids, come last.
    const listed = ({ values }) => sum(values, (it) => it.count);
    const isSample = sampled < sum(counts.histogram?.counts ?? [], Number);
    return parts.card(
      "Top values",
      isSample && h("span.faint", `in a sample of ${count(sampled)}`),
      h("div.top-values", fields.toSorted((a, b) => listed(b) - listed(a)).map(field)),
      leftOut > 0 && h("p.footnote", `${counted(leftOut, "rarer field")} not shown`),
    );
  }

  const recordsCard = ({ page: { records, has_more: hasMore }, isPaging, pageError }) =>
    parts.card(
      "Records",
      h("span.faint", `${count(records.length)} shown, newest first`),
      h(
        "ol.lines.matches",
        records.map((it) => recordLine(it, open, { isByEvent: true })),
      ),
      h(
        "div.footnote.tools",
        hasMore && h("button", { onclick: showOlder }, isPaging ? "Searching…" : "Show older"),
        pageError && h("div.problem", { role: "alert" }, parts.sentence(pageError.message)),
        !hasMore && "There are no older matches in this range.",
      ),
    );

  function nothingFound({ is_incomplete: isIncomplete }) {
    if (isIncomplete) return parts.empty("Nothing was found in the part that was searched.");
    if (range.since === "all") return parts.empty("No record in this logstore matches.");
    const everywhere = parts.searchUrl({ name, q: query, since: "all" });
    return parts.empty(
      "No record matches in this time range. ",
      h("a", { href: everywhere }, "Search all time"),
    );
  }

  function results() {
    const { page, error } = result;
    if (error) return !isQueryError(error) && parts.notice("bad", parts.sentence(error.message));
    if (!page) return parts.empty("Searching…");
    if (!page.records.length) return [warnings(result), h("div.card", nothingFound(page))];
    return [
      warnings(result),
      histogramCard(result),
      h("div.values-and-records", fieldsCard(result), recordsCard(result)),
    ];
  }

  async function load() {
    if (result) return true;
    run();
    if (address.record) open(address.record);
    return true;
  }

  const view = () => [
    parts.heading("Search", null, ["Logstore ", parts.logstoreLink(name), ", by event time"]),
    searchForm(),
    results(),
  ];

  return { title: `Search ${name}`, load, view, isStatic: true };
}
