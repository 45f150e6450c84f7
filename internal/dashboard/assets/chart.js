// The charts. Lines are drawn in a box that stretches, and text is placed by percentages, so
// nothing has to be measured.

import { h } from "./dom.js";
import { duration, number, rate, unitFor } from "./format.js";
import { arrivals } from "./history.js";

/**
 * @typedef {import("./api.js").Status} Status
 * @typedef {import("./history.js").Point} Point
 * @typedef {{name: string, values: (number | null)[], fill?: boolean}} Series
 * @typedef {{at: number | null, move: (at: number | null) => void}} Cursor the time of the point under the pointer
 */

const percent = (/** @type {number} */ share) => `${(100 * share).toFixed(2)}%`;

/**
 * @param {Series[]} series
 * @param {number} top the value at the upper edge
 */
function lines(series, top) {
  const paths = series.map(({ name, values, fill }) => {
    /** @type {string[][]} */
    const runs = [[]];
    values.forEach((value, i) => {
      if (value === null) runs.push([]);
      else runs[runs.length - 1].push(`${i},${(100 - (100 * value) / top).toFixed(1)}`);
    });
    const drawn = runs.filter((run) => run.length > 1);
    const floor = (/** @type {string} */ point) => `${parseInt(point)},100`;
    return h("g", { key: name, class: name },
      fill && h("path.area", { d: drawn.map((run) => `M${floor(run[0])} ${run.join(" ")} ${floor(run[run.length - 1])}Z`).join("") }),
      h("path.line", { d: drawn.map((run) => `M${run.join(" ")}`).join("") }));
  });
  return h("svg.lines", { viewBox: `0 0 ${series[0].values.length - 1} 100`, preserveAspectRatio: "none" }, paths);
}

/**
 * The series of a traffic chart, and its upper edge. A burst may run off the top: to fit it would
 * squash the cap and the departures, which are what the chart is for.
 * @param {Status} status
 * @param {Point[]} points
 */
function traffic(status, points) {
  const caps = points.map((point) => point.cap ?? status.rate_per_second);
  const cap = Math.max(...caps);
  const offered = points.map(arrivals);
  const most = (/** @type {(number | null)[]} */ values) => Math.max(...values.map((value) => value ?? 0));
  const sent = points.map((point) => point.sent);
  const top = Math.max(cap * (most(offered) > 1.25 * cap ? 2.5 : 1.25), 1.1 * most(sent));
  /** @type {Series[]} */
  const series = [
    { name: "arrivals", values: offered, fill: true },
    { name: "refused", values: points.map((point, i) => (point.refused || points[i - 1]?.refused || points[i + 1]?.refused ? point.refused : null)) },
    { name: "sent", values: sent, fill: true },
    { name: "cap", values: caps },
  ];
  return { series, top, offered };
}

/**
 * A route's last minute, small enough for a row.
 * @param {Status} status
 * @param {Point[]} points
 */
export function sparkline(status, points) {
  const { series, top } = traffic(status, points);
  return h("svg.spark", { "aria-hidden": "true" }, lines(series, top));
}

/**
 * The depth as a bar, with the marks at which backpressure goes off and comes on.
 * @param {Status} s
 */
export function gauge(s) {
  const share = (/** @type {number} */ depth) => percent(Math.min(1, depth / s.max_queue_depth));
  return h("svg.gauge", { "aria-hidden": "true", class: s.depth >= s.max_queue_depth ? "bad" : s.backpressure ? "warn" : "" },
    h("rect.track", { y: 3, width: "100%", height: 6, rx: 3 }),
    h("rect.level", { y: 3, width: share(s.depth), height: 6, rx: 3 }),
    s.backpressure_on > 0 && [s.backpressure_off, s.backpressure_on].map((mark) => h("line", { x1: share(mark), x2: share(mark), y2: 12 })));
}

/**
 * @param {Status} status
 * @param {Point[]} points
 * @param {Cursor} cursor
 */
export function trafficChart(status, points, cursor) {
  const cap = status.rate_per_second;
  const { series, top, offered } = traffic(status, points);
  const scale = unitFor(cap).seconds;
  const shown = pointAt(points, cursor);
  const reach = points.length / 12;
  const peaks = offered.map((value, i) => {
    const highest = offered.every((other, j) => Math.abs(i - j) > reach || (other ?? 0) < (value ?? 0) || (other === value && j >= i));
    return value !== null && value > top && highest &&
      h("text.peak", { x: percent(Math.min(0.97, i / (points.length - 1))), y: -6 }, `▲ ${rate(value, cap)}`);
  });
  return chart({
    id: "traffic", title: "Arrivals and departures", series, top, points, cursor,
    ticks: [0, 0.5, 1, 1.5, 2].map((share) => share * cap * Math.max(1, Math.floor(top / cap / 2))).filter((value) => value < top),
    tick: (value) => number(value * scale),
    legend: [
      ["arrivals", "Arrivals", rate(arrivals(shown), cap)],
      ["refused", "Refused", rate(shown.refused, cap)],
      ["sent", "Departures", rate(shown.sent, cap)],
      ["cap", "Cap", rate(shown.cap ?? cap, cap)],
    ],
    notes: peaks,
  });
}

/**
 * @param {Status} s
 * @param {Point[]} points
 * @param {Cursor} cursor
 */
export function depthChart(s, points, cursor) {
  const values = points.map((point) => point.depth);
  const top = Math.max(s.max_queue_depth, ...values.map((value) => value ?? 0));
  const level = (/** @type {string} */ name, /** @type {number} */ depth) => ({ name, values: values.map(() => depth) });
  const mark = (/** @type {number} */ depth) => `${number(depth)} (${Math.round((100 * depth) / s.max_queue_depth)}%)`;
  const marked = s.backpressure_on > 0;
  const depth = pointAt(points, cursor).depth;
  return chart({
    id: "depth", title: "Depth", top, points, cursor,
    series: [{ name: "depth", values, fill: true }, ...(marked ? [level("resume", s.backpressure_off), level("threshold", s.backpressure_on)] : [])],
    ticks: [0, s.max_queue_depth / 2, s.max_queue_depth],
    tick: number,
    legend: [
      ["depth", "Jobs", cursor.at === null ? number(s.depth) : depth === null ? "–" : number(depth)],
      ...(marked ? [["resume", "Resume", mark(s.backpressure_off)], ["threshold", "Backpressure", mark(s.backpressure_on)]] : []),
    ],
    notes: [],
  });
}

/**
 * @param {Point[]} points
 * @param {Cursor} cursor
 */
function pointAt(points, cursor) {
  return points.find((point) => point.at === cursor.at) ?? points[points.length - 1];
}

/**
 * @param {{id: string, title: string, series: Series[], top: number, points: Point[], cursor: Cursor,
 *   ticks: number[], tick: (value: number) => string, legend: string[][], notes: any[]}} options
 */
function chart({ id, title, series, top, points, cursor, ticks, tick, legend, notes }) {
  const last = points.length - 1;
  const index = points.indexOf(pointAt(points, cursor));
  const x = percent(index / last);
  const moveTo = (/** @type {number} */ i) => cursor.move(points[Math.max(0, Math.min(last, i))].at);
  const ago = (/** @type {number} */ i) => (i === last ? "now" : `${duration(points[last].at - points[i].at)} ago`);
  const unknown = points.findIndex((point) => point.sent !== null);
  const plot = h("svg.plot", {
    tabindex: 0,
    role: "img",
    "aria-label": `${title}. ${legend.map(([, label, value]) => `${label} ${value}`).join(", ")}. The arrow keys move through time.`,
    onpointermove: (/** @type {PointerEvent} */ event) => {
      const box = /** @type {Element} */ (event.currentTarget).getBoundingClientRect();
      moveTo(Math.round((last * (event.clientX - box.left)) / box.width));
    },
    onkeydown: (/** @type {KeyboardEvent} */ event) => {
      const by = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
      if (by && !event.altKey) moveTo(index + by);
    },
    onpointerleave: () => cursor.move(null),
    onblur: () => cursor.move(null),
  },
    h("g.axis", null,
      ticks.map((value) => [
        h("line", { x2: "100%", y1: percent(1 - value / top), y2: percent(1 - value / top) }),
        h("text.y", { x: -8, y: percent(1 - value / top), dy: 4 }, tick(value)),
      ]),
      [0, 1 / 3, 2 / 3, 1].map((share) => h("text.x", { x: percent(share), y: "100%", dy: 18 }, ago(Math.round(share * last)))),
      (unknown < 0 || unknown > last * 0.7) && h("text.wait", { x: "35%", y: "72%" }, "Fills in while this page is open")),
    lines(series, top),
    h("g", { key: "notes" }, notes),
    cursor.at !== null && h("line.cursor", { x1: x, x2: x, y2: "100%" }));
  return h("figure.chart", { id, key: id },
    h("figcaption", null,
      h("h2", null, title, cursor.at !== null && h("small", null, ago(index))),
      h("ul.legend", null, legend.map(([name, label, value]) => h("li", { class: name }, `${label} `, h("b", null, value))))),
    plot);
}
