// One route's page.

import { describeLimit, holdName } from "./advice.js";
import { call } from "./api.js";
import { depthChart, trafficChart } from "./chart.js";
import { button, facts, h, tile } from "./dom.js";
import { count, duration, number, rate } from "./format.js";
import { KEPT } from "./history.js";
import { letters } from "./letters.js";
import { badge, current, wait } from "./overview.js";
import { act, busy, mayAct, state } from "./state.js";

/**
 * @typedef {import("./api.js").Status} Status
 * @typedef {import("./state.js").Route} Route
 */

/** The spans that the charts offer, each with the length of its steps. */
const SPANS = new Map([[60_000, 1000], [300_000, 2000], [KEPT, 5000]]);
let span = 60_000;

/** @type {import("./chart.js").Cursor} */
const cursor = {
  at: null,
  move(at) {
    if (at === cursor.at) return;
    cursor.at = at;
    state.changed();
  },
};

/** @param {Route} route */
export function routePage(route) {
  const { status: s, advice } = route;
  const step = SPANS.get(span) ?? 1000;
  const points = route.history.points(span / step + 1, step);
  return [
    h("div.heading", null,
      h("h1", { tabindex: -1 }, s.name),
      badge(advice),
      h("div.actions", null,
        h("div.choice", { role: "group", "aria-label": "Time shown" }, [...SPANS.keys()].map((choice) => button(`${choice / 60_000} min`, () => {
          span = choice;
          state.changed();
        }, { "aria-pressed": String(choice === span) }))),
        mayAct() && pauseButton(s))),
    diagnosis(advice),
    figures(route),
    h("div.columns", null,
      h("section.card.charts", null,
        trafficChart(s, points, cursor),
        s.algorithm !== "leaky_bucket" && h("p.note", null, "The cap is a mean: ", h("code", null, s.algorithm), " lets departures burst above it."),
        depthChart(s, points, cursor)),
      h("div.side", null, details(s), keys(s))),
    letters(s),
  ];
}

/** @param {Status} s */
function pauseButton({ name, paused }) {
  const toggle = () => act(`${paused ? "Resuming" : "Pausing"} ${name}`, async () => {
    await call(`routes/${name}/${paused ? "resume" : "pause"}`, {});
    return paused ? `Resumed ${name}.` : `Paused ${name} on every node.`;
  });
  return button(paused ? "Resume" : "Pause", toggle, { id: "pause", off: busy(), class: paused && "primary" });
}

/** @param {import("./advice.js").Advice} advice */
function diagnosis({ tone, why, change, evidence }) {
  const marked = change.split("`").map((part, i) => (i % 2 ? h("code", null, part) : part));
  return h("section.advice", { id: "advice", class: tone, "aria-label": "What holds the route back" },
    h("p", null, h("b.why", null, why), evidence && [" Latest failure: ", h("bdi", null, evidence), "."]),
    h("p", null, change ? [h("b", null, "What to change: "), marked] : "Nothing to change."));
}

/** @param {Route} route */
function figures(route) {
  const s = route.status;
  const cap = s.rate_per_second;
  const { arriving, leaving } = current(route);
  const share = (/** @type {number} */ part, /** @type {number} */ whole) => `${Math.round((100 * part) / whole)}%`;
  const full = s.depth >= s.max_queue_depth;
  return h("dl.tiles", null,
    tile("Arrivals", rate(arriving, cap), "on all nodes"),
    tile("Departures", rate(leaving, cap), leaving === null ? `the cap is ${rate(cap, cap)}` : `${share(leaving, cap)} of the cap`),
    tile("Depth", number(s.depth), `${share(s.depth, s.max_queue_depth)} of ${number(s.max_queue_depth)}`, full ? "bad" : s.backpressure ? "warn" : ""),
    tile("Wait for a new job", wait(s), s.oldest_ms > 0 ? `oldest job: ${duration(s.oldest_ms)}` : s.depth > s.in_flight ? "" : "no job waits"),
    tile("Dead letters", number(s.dead_letters), `${number(s.dead_letters_by_class.failed)} failed`));
}

/** @param {Status} s */
function keys(s) {
  const keyed = s.busiest_keys.some(({ key }) => key !== "");
  const deepest = Math.max(...s.busiest_keys.map((key) => key.depth));
  return h("section.card", { id: "keys", tabindex: 0, "aria-label": "Busiest keys" },
    h("h2", null, "Busiest keys", keyed && s.keys > s.busiest_keys.length && h("small", null, `of ${number(s.keys)}`)),
    !keyed && h("p.note", null, s.owner || s.depth === 0 ? "No unfinished job has a key." : "Only an owner can tell."),
    keyed && h("ol.keys", null, s.busiest_keys.map(({ key, depth, held_by, wait_ms = 0 }) => h("li", { key },
      key === "" ? h("span.note", null, "no key") : h("bdi", { title: key }, key),
      h("b", null, number(depth)),
      h("svg.bar", { "aria-hidden": "true" }, h("rect", { width: `${(100 * depth) / deepest}%`, height: 4, rx: 2 })),
      held_by && depth > 1 && h("p.note", null, `held by ${holdName(s, held_by)}${wait_ms >= 1000 ? ` for ${duration(wait_ms)}` : ""}`)))));
}

/** @param {Status} s */
function details(s) {
  const cap = s.rate_per_second;
  return h("section.card", { id: "details" },
    h("h2", null, "Details"),
    facts([
      ["Owner", s.owner ? [s.owner.node, h("p.note", null, s.owned ? "serves this page too" : s.owner.url?.replace(/^\w+:\/\//, ""))] : "none"],
      ["Rate", [s.rate, s.configured_rate && h("p.note.failed", null, `This node's config says ${s.configured_rate}. The owner's is in force.`)]],
      rate(cap, cap).replaceAll(",", "") !== s.rate && ["Cap", rate(cap, cap)],
      s.pace_per_second < cap * 0.999 && ["Pace now", rate(s.pace_per_second, cap)],
      ["Algorithm", s.algorithm.replaceAll("_", " ")],
      ...(s.limits ?? []).map((limit, i) => /** @type {[string, string]} */ ([`limits[${i}]`, describeLimit(limit)])),
      ["In flight", count(s.in_flight, "request")],
      ["Delayed or retrying", count(s.later, "job")],
      ["Proxied, waiting", count(s.waiting_calls, "call")],
    ]));
}
