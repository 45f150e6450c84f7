// The list of routes, trouble first.

import { isTrouble } from "./advice.js";
import { gauge, sparkline } from "./chart.js";
import { button, h, tile } from "./dom.js";
import { count, duration, number, rate } from "./format.js";
import { arrivals, average } from "./history.js";
import { state } from "./state.js";

/** @typedef {import("./state.js").Route} Route */

const MAX_ROWS = 250;
/** Rows keep their order this long after the pointer has moved over them, so that a click finds its target. */
const STEADY = 2000;

const byName = new Intl.Collator("en", { numeric: true }).compare;
let filter = "";
let onlyTrouble = false;
let pointedAt = -Infinity;
/** @type {Map<string, number>} */
let places = new Map();

/** @param {string} name */
export const linkTo = (name) => `#/routes/${name}`;

/** @param {import("./advice.js").Advice} advice */
export const badge = (advice) => h("span.badge", { class: advice.tone }, advice.label);

/**
 * The rates of the last three seconds.
 * @param {Route} route
 */
export function current({ minute }) {
  const recent = minute.slice(-3);
  return { arriving: average(recent, arrivals), leaving: average(recent, (point) => point.sent) };
}

/**
 * The wait of a job that came now. None can be told while nothing leaves.
 * @param {import("./api.js").Status} s
 */
export function wait(s) {
  return ["paused", "no_owner", "breaker"].includes(s.held_by) ? "on hold" : s.wait_ms < 5 ? "none" : duration(s.wait_ms);
}

export function overview() {
  const all = [...state.routes.values()];
  if (performance.now() - pointedAt > STEADY) {
    places = new Map(all.toSorted((a, b) => a.rank - b.rank || byName(a.status.name, b.status.name)).map((route, i) => [route.status.name, i]));
  }
  const place = (/** @type {Route} */ route) => places.get(route.status.name) ?? places.size;
  const words = filter.toLowerCase().split(/\s+/);
  const matches = all
    .filter(({ status, advice }) => words.every((word) => `${status.name} ${advice.label} ${status.owner?.node ?? ""}`.toLowerCase().includes(word)))
    .filter((route) => !onlyTrouble || route.rank < 2)
    .sort((a, b) => place(a) - place(b));
  const shown = matches.slice(0, MAX_ROWS);
  return [
    h("div.heading", null, h("h1", { tabindex: -1 }, "Routes")),
    summary(all),
    h("section.card", { "aria-label": "Routes" },
      tools(shown, all.length),
      shown.length > 0 ? table(shown, all.length <= 8) : h("p.empty", null, all.length > 0 ? "No route matches." : "This token reaches no route."),
      matches.length > shown.length && h("p.empty", { key: "more" }, `Filter to see the other ${number(matches.length - shown.length)}.`)),
  ];
}

/** @param {Route[]} all */
function summary(all) {
  const sum = (/** @type {(route: Route) => number | null} */ figure) => all.reduce((total, route) => total + (figure(route) ?? 0), 0);
  const troubled = all.filter((route) => isTrouble(route.advice.tone));
  const measured = all.some((route) => current(route).leaving !== null);
  const failed = sum((route) => route.status.dead_letters_by_class.failed);
  const tone = troubled.some((route) => route.advice.tone === "bad") ? "bad" : troubled.length > 0 ? "warn" : "";
  return h("dl.tiles", null,
    tile("In trouble", number(troubled.length), `of ${count(all.length, "route")}`, tone),
    tile("Arrivals", rate(measured ? sum((route) => current(route).arriving) : null, 1), "from producers"),
    tile("Departures", rate(measured ? sum((route) => current(route).leaving) : null, 1), "to partners"),
    tile("Depth", number(sum((route) => route.status.depth)), "jobs not yet finished"),
    tile("Dead letters", number(sum((route) => route.status.dead_letters)), `${number(failed)} failed`));
}

/**
 * @param {Route[]} shown
 * @param {number} total
 */
function tools(shown, total) {
  return h("div.tools", null,
    h("input", {
      id: "filter", type: "search", value: filter, placeholder: "Filter by name, state or owner", "aria-label": "Filter routes", "aria-keyshortcuts": "/",
      autocomplete: "off", spellcheck: "false",
      oninput: (/** @type {{target: HTMLInputElement}} */ event) => {
        filter = event.target.value;
        state.changed();
      },
      onkeydown: (/** @type {KeyboardEvent} */ event) => {
        if (event.key === "Enter" && shown.length > 0) location.hash = linkTo(shown[0].status.name);
      },
    }),
    button("Only trouble", () => {
      onlyTrouble = !onlyTrouble;
      state.changed();
    }, { id: "only-trouble", "aria-pressed": String(onlyTrouble) }),
    shown.length < total && h("span.note", null, `${number(shown.length)} of ${number(total)}`),
    h("ul.legend", { "aria-hidden": "true" }, h("li.arrivals", null, "Arrivals"), h("li.sent", null, "Departures"), h("li.cap", null, "Cap")));
}

/**
 * @param {Route[]} routes
 * @param {boolean} roomy
 */
function table(routes, roomy) {
  const head = [["name", "Route"], ["state", "State"], ["trend", "Last minute"], ["in num", "In"], ["out num", "Out"],
    ["level", "Depth"], ["wait num", "Wait"], ["letters num", "Dead letters"]];
  return h("table.routes", { class: roomy && "roomy", onpointermove: () => (pointedAt = performance.now()) },
    h("thead", null, h("tr", null, head.map(([name, label]) => h("th", { scope: "col", class: name }, label)))),
    h("tbody", null, routes.map((route) => row(route, roomy))));
}

/**
 * @param {Route} route
 * @param {boolean} roomy
 */
function row(route, roomy) {
  const { status: s, advice } = route;
  const { arriving, leaving } = current(route);
  const cap = s.rate_per_second;
  return h("tr", { key: s.name, class: advice.tone },
    h("th.name", { scope: "row" }, h("a", { href: linkTo(s.name), title: advice.why }, s.name)),
    h("td.state", null, badge(advice), (roomy || isTrouble(advice.tone)) && h("p.note", null, advice.why)),
    h("td.trend", null, sparkline(s, route.minute)),
    h("td.in.num", null, rate(arriving, cap)),
    h("td.out.num", { "data-label": "Out" }, h("b", null, rate(leaving, cap).split("/")[0]), h("span.note", null, ` of ${rate(cap, cap)}`)),
    h("td.level", null, h("span", null, number(s.depth), h("span.note", null, ` of ${number(s.max_queue_depth)}`)), gauge(s)),
    h("td.wait.num", { "data-label": "Wait" }, wait(s)),
    h("td.letters.num", { "data-label": "Dead letters", class: s.dead_letters_by_class.failed > 0 ? "failed" : s.dead_letters === 0 && "note" }, number(s.dead_letters)));
}

/** The routes that have jobs and no config. */
export function orphans() {
  return state.orphans.length > 0 && h("section.card.orphans", { key: "orphans" },
    h("h2", null, "Stored, but not in the config"),
    h("p.note", null, "These jobs are kept, and nothing sends them. Configure a route of the same name to drain them."),
    h("ul", null, state.orphans.map((o) => h("li", { key: o.name }, h("b", null, o.name), `: ${count(o.depth, "job")}, ${count(o.dead_letters, "dead letter")}`))));
}
