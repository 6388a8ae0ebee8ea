// Charts of a job's minutes and of a search's matches, drawn by uPlot.
// Each follows its box's width and the colour scheme.

import { h } from "./dom.js";
import { clock, compact, count } from "./format.js";

const charts = new Map();
const resizing = new ResizeObserver((entries) => {
  for (const { target } of entries) {
    charts.get(target)?.plot.setSize({ width: target.clientWidth, height: target.clientHeight });
  }
});
matchMedia("(prefers-color-scheme: dark)").onchange = () =>
  charts.forEach(({ plot }) => plot.redraw());

const colour = (name) => () => getComputedStyle(document.body).getPropertyValue(`--${name}`);
const hourAndMinute = (seconds) => new Date(seconds * 1000).toLocaleTimeString("sv").slice(0, 5);

export const DECIMAL_STEPS = [...Array(13).keys()].flatMap((power) =>
  [1, 2, 5].map((it) => it * 10 ** power),
);
const AXIS = {
  stroke: colour("faint"),
  font: "12px system-ui, sans-serif",
  grid: { stroke: colour("line"), width: 1 },
  ticks: { show: false },
};

/** Frees the charts that are no longer on the page. */
export function destroyDetachedCharts() {
  for (const [box, { plot }] of charts) {
    if (box.isConnected) continue;
    plot.destroy();
    resizing.unobserve(box);
    charts.delete(box);
  }
}

/** `length` minutes up to the present. Those from before the job have no values. */
function columns(minutes, length, series) {
  const last = Date.parse(minutes.at(-1)?.minute ?? new Date()) / 1000;
  const times = Array.from({ length }, (_, index) => last - 60 * (length - 1 - index));
  const before = Array(length - minutes.length).fill(null);
  return [times, ...series.map(({ of }) => [...before, ...minutes.map(of)])];
}

function show(box, data, options) {
  const [shown, text] = [charts.get(box), JSON.stringify(data)];
  if (shown) {
    if (shown.text !== text) shown.plot.setData(data);
    shown.text = text;
    return;
  }
  const area = { width: box.clientWidth, height: box.clientHeight };
  charts.set(box, { plot: new uPlot({ ...area, ...options() }, data, box), text });
  resizing.observe(box);
}

const scales = (least) => ({
  x: { range: (_, min, max) => [min - 30, max + 30] },
  y: { range: (_, __, max) => [0, Math.max(least, max * 1.08)] },
});

const bars = (tone) => ({
  paths: uPlot.paths.bars({ size: [0.75, 40, 1] }),
  fill: colour(tone),
  width: 0,
  points: { show: false },
});

const line = (tone) => ({
  stroke: colour(tone),
  width: 1.5,
  points: { size: 4, fill: colour(tone) },
});

export function sparkline(label, minutes, length, of) {
  const options = () => ({
    series: [{}, bars("chart")],
    scales: scales(1),
    axes: [{ show: false }, { show: false }],
    legend: { show: false },
    cursor: { show: false },
  });
  const draw = (box) => show(box, columns(minutes, length, [{ of }]), options);
  return h("div.sparkline", { role: "img", "aria-label": label, title: label, draw });
}

/** A series is `{ label, of, tone, isLine }`. `steps` are the allowed distances between ticks. */
export function chart({ key, label, minutes, length, series, format, steps, least }) {
  const value = (plot, _, index, at) => {
    const number = plot.data[index].at(at ?? -1);
    return number === null ? "none" : format(number);
  };
  const options = () => ({
    series: [
      { label: "Minute", value: (plot, _, __, at) => hourAndMinute(plot.data[0].at(at ?? -1)) },
      ...series.map(({ label, tone, isLine }) => ({
        label,
        value,
        ...(isLine ? line : bars)(tone),
      })),
    ],
    scales: scales(least),
    axes: [
      {
        ...AXIS,
        size: 28,
        space: 70,
        grid: { show: false },
        values: (_, at) => at.map(hourAndMinute),
      },
      { ...AXIS, size: 68, space: 22, incrs: steps, values: (_, at) => at.map(format) },
    ],
    cursor: { y: false, drag: { x: false }, points: { show: false } },
  });
  const draw = (box) => show(box, columns(minutes, length, series), options);
  return h("div.chart", { key, role: "img", "aria-label": label, draw });
}

/** Bars of `step` seconds from `start`. A drag or a click selects a range of them. */
export function histogram(label, { start, step, counts }, onSelect) {
  const middles = counts.map((_, index) => start + (index + 0.5) * step);
  const select = (plot, left, right) =>
    onSelect(start + step * plot.posToIdx(left), start + step * (plot.posToIdx(right) + 1));
  const tick = (second, distance) => {
    const [date, time] = new Date(second * 1000).toLocaleString("sv").split(" ");
    if (distance >= 86400 || time === "00:00:00") return date;
    return distance < 60 ? time : time.slice(0, 5);
  };
  const ticks = (_, at, __, ___, distance) => at.map((second) => tick(second, distance));
  const ofBar = (text) => (_, __, ___, index) => text(index ?? counts.length - 1);
  const options = () => ({
    series: [
      { label: "From", value: ofBar((index) => clock((start + index * step) * 1000)) },
      { label: "Matches", value: ofBar((index) => count(counts[index])), ...bars("chart") },
    ],
    scales: { ...scales(1), x: { range: [start, start + step * counts.length] } },
    axes: [
      { ...AXIS, size: 28, space: 90, grid: { show: false }, values: ticks },
      { ...AXIS, size: 52, space: 22, incrs: DECIMAL_STEPS, values: (_, at) => at.map(compact) },
    ],
    cursor: { y: false, drag: { x: true, setScale: false, dist: 4 }, points: { show: false } },
    hooks: {
      setSelect: [(plot) => select(plot, plot.select.left, plot.select.left + plot.select.width)],
      ready: [(plot) => (plot.over.onclick = ({ offsetX }) => select(plot, offsetX, offsetX))],
    },
  });
  const draw = (box) => show(box, [middles, counts], options);
  // The options hold this data, so other data gets another element.
  const key = `${start} ${step} ${counts}`;
  return h("div.chart.histogram", { key, role: "img", "aria-label": label, draw });
}
