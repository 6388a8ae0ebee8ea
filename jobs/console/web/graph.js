// The overview's picture of the pipeline: sources, logstores, jobs and buckets.
//
// Unhealthy parts come first and are always drawn. Of the healthy ones only the first few are, until
// more are asked for. The lists below it say the same for keyboards and screen readers.

import { h } from "./dom.js";
import { KINDS, count, counted, perSecond, size, span, sum } from "./format.js";
import { components, layOut, worstFrom } from "./graph-layout.js";
import * as health from "./health.js";
import { empty, jobUrl, logstoreUrl } from "./parts.js";

const HEALTHY = 99;
const HEALTHY_READERS_SHOWN = 4;
const ROWS_SHOWN = 10;
/** Rows are in pixels. Columns stretch with the window, so theirs are only proportions. */
const [ROW, NODE_HEIGHT, COLUMN, NODE_WIDTH] = [76, 64, 200, 168];
const [COLUMN_PX_MIN, COLUMN_PX_MAX] = [150, 230];

const rate = (inAMinute) => `${perSecond(inAMinute)}/s`;

/** Records written in a minute, as the mean of the last five or of the job's shorter life. */
function writeRate(job, now) {
  const age = (new Date(now) - new Date(job.stats?.minutes[0]?.minute ?? now)) / 60_000;
  return health.written(job) / Math.min(5, Math.max(age, 1));
}

function jobNode(job, now) {
  const lag = job.lag.records || job.lag.bytes ? `lag ${span(job.lag.seconds)}` : "no lag";
  const flow = job.kind === "ingest" ? job.from.split("/").at(-1) : rate(writeRate(job, now));
  return {
    type: "job",
    name: job.job,
    href: jobUrl(job.job),
    tone: health.toneOf(job),
    rank: health.rankOf(job),
    lines: [`${KINDS[job.kind]} · ${health.labelOf(job)}`, `${flow} · ${lag}`],
    hint: health.cause(job),
  };
}

function logstoreNode(name, logstore) {
  if (!logstore) return { type: "logstore", name, lines: ["Logstore", "This key may not see it"] };
  const [fault, href] = [health.faultOf(logstore), logstoreUrl(name)];
  const flow = rate(health.received(logstore, "records"));
  const figures = fault ? "Cannot be read" : `${flow} · ${size(logstore.stored_bytes)}`;
  const state = fault && { tone: "bad", rank: 0, hint: fault };
  return { type: "logstore", name, href, lines: ["Logstore", figures], ...state };
}

/** The nodes for `shown`. `all` also has what a search has left out. */
function nodesOf({ jobs, logstores, now }, all) {
  const nodes = new Map();
  const known = new Map(all.logstores.map((it) => [it.logstore, it]));
  const add = (id, make) =>
    nodes.get(id) ?? nodes.set(id, { id, next: [], rank: HEALTHY, ...make() }).get(id);
  const logstore = (name) => add(`logstore ${name}`, () => logstoreNode(name, known.get(name)));
  const bucket = (name) =>
    add(`bucket ${name}`, () => ({ type: "bucket", name, lines: ["Bucket"], isShared: true }));

  for (const job of jobs) {
    const node = add(`job ${job.job}`, () => jobNode(job, now));
    if (job.kind !== "ingest") logstore(job.from).next.push(node);
    node.next = job.bucket ? [bucket(job.bucket)] : Object.values(job.outputs).map(logstore);
    node.next = [...new Set(node.next)];
  }
  logstores.forEach((it) => logstore(it.logstore));
  const outputs = new Set(all.jobs.flatMap((job) => Object.values(job.outputs)));
  for (const node of [...nodes.values()]) {
    if (node.type !== "logstore" || outputs.has(node.name)) continue;
    const how = all.sees_all ? "HTTP or command line" : "Outside this key's view";
    add(`senders ${node.name}`, () => ({ type: "source", name: "Senders", lines: [how] })).next = [
      node,
    ];
  }
  return [...nodes.values()];
}

function edgeView({ from, to, lane }, places) {
  const [begin, end] = [places.get(from), places.get(to)];
  const y = (row) => row * ROW + NODE_HEIGHT / 2;
  const bend = (column, fromRow, toRow) => {
    const [x1, x2] = [column * COLUMN + NODE_WIDTH, (column + 1) * COLUMN];
    const middle = (x1 + x2) / 2;
    return `L${x1} ${y(fromRow)} C${middle} ${y(fromRow)} ${middle} ${y(toRow)} ${x2} ${y(toRow)}`;
  };
  const start = `M${begin.column * COLUMN + NODE_WIDTH} ${y(begin.row)}`;
  const last = end.column > begin.column + 1 ? bend(end.column - 1, lane, end.row) : "";
  const job = [from, to].find((node) => node.type === "job");
  const d = `${start} ${bend(begin.column, begin.row, lane)} ${last}`;
  return h("path", { d, class: job?.rank < HEALTHY && job.tone });
}

function nodeView({ id, type, name, href, onclick, tone, lines, hint }, { row, column }, width) {
  const style = {
    top: `${row * ROW}px`,
    height: `${NODE_HEIGHT}px`,
    left: `${(100 * column * COLUMN) / width}%`,
    width: `${(100 * NODE_WIDTH) / width}%`,
  };
  const title = [name, ...lines, hint].filter(Boolean).join("\n");
  return h(
    `${onclick ? "button" : href ? "a" : "div"}.node.${type}`,
    { key: id, class: tone, href, onclick, title, style, tabindex: -1 },
    h("b", name),
    lines.map((line) => h("span", line)),
  );
}

function componentView({ places, edges, rows, key }, width) {
  const height = rows * ROW;
  return h(
    "div.component",
    { key, style: { height: `${height}px` } },
    h(
      "svg",
      { viewBox: `0 0 ${width} ${height}`, preserveAspectRatio: "none" },
      edges.map((edge) => edgeView(edge, places)),
    ),
    [...places].map(([node, place]) => nodeView(node, place, width)),
  );
}

/** Gives the function that draws the graph. It remembers what has been unfolded. */
export function pipelineGraph(redraw) {
  const unfolded = new Set();
  const unfold = (id) => () => {
    unfolded.add(id);
    redraw();
  };

  function nextOf(node) {
    if (node.type !== "logstore") return node.next;
    const ranked = node.next.map((next) => [worstFrom(next), next]).sort(([a], [b]) => a - b);
    const unhealthy = ranked.filter(([rank]) => rank < HEALTHY).length;
    const [next, shown] = [ranked.map(([, it]) => it), unhealthy + HEALTHY_READERS_SHOWN];
    if (unfolded.has(node.id) || next.length <= shown + 1) return next;
    const more = {
      id: `more ${node.id}`,
      type: "more",
      name: counted(next.length - shown, "more job"),
      lines: ["All healthy", "Show them"],
      next: [],
      onclick: unfold(node.id),
    };
    return [...next.slice(0, shown), more];
  }

  return (shown, all) => {
    const parts = components(nodesOf(shown, all)).map((nodes) => ({
      ...layOut(nodes, nextOf),
      key: nodes[0].id,
      rank: Math.min(...nodes.map((node) => node.rank)),
      jobs: nodes.filter((node) => node.type === "job").length,
    }));
    if (!parts.length) return empty("Nothing has that in its name.");
    parts.sort((a, b) => a.rank - b.rank || b.jobs - a.jobs);
    let rows = 0;
    const isDrawn = (part) =>
      (rows += part.rows) - part.rows < ROWS_SHOWN || part.rank < HEALTHY || unfolded.has("all");
    const drawn = parts.filter(isDrawn);
    const rest = parts.slice(drawn.length);
    const columns = Math.max(...drawn.map((part) => part.columns));
    const width = (columns - 1) * COLUMN + NODE_WIDTH;
    const style = {
      minWidth: `${columns * COLUMN_PX_MIN}px`,
      maxWidth: `${columns * COLUMN_PX_MAX}px`,
    };
    const more =
      `Show ${counted(rest.length, "more healthy pipeline")}, ` +
      `with ${count(sum(rest, (part) => part.jobs))} of the jobs`;
    return [
      h(
        "div.graph",
        { "aria-hidden": true, tabindex: -1 },
        h(
          "div",
          { style },
          drawn.map((part) => componentView(part, width)),
        ),
      ),
      h(
        "div.footnote.spread",
        h(
          "p",
          "Rates are records written: to a logstore in the last minute, by a job in the last five.",
        ),
        rest.length > 0 && h("button.small", { onclick: unfold("all") }, more),
      ),
    ];
  };
}
