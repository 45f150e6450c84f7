// The frame around every view: navigation, sign-in, the theme, and what to say when the shaper is away.

import { isTrouble } from "./advice.js";
import { token } from "./api.js";
import { button, h, patch } from "./dom.js";
import { duration } from "./format.js";
import { forgetLetters } from "./letters.js";
import { linkTo, orphans, overview } from "./overview.js";
import { routePage } from "./route.js";
import { askForToken, dismiss, refresh, state, wantsToken } from "./state.js";

const THEME = "shaper-theme";
/** Figures are called old when their reading is this much overdue. */
const OVERDUE = 4000;
/** With more routes than this, the header does not link to each. */
const MAX_TABS = 6;

const app = /** @type {HTMLElement} */ (document.getElementById("app"));
const root = document.documentElement;
const prefersDark = matchMedia("(prefers-color-scheme: dark)");
const isDark = () => (root.dataset.theme ? root.dataset.theme === "dark" : prefersDark.matches);
const focus = (/** @type {string} */ selector) => /** @type {HTMLElement | null} */ (app.querySelector(selector))?.focus({ preventScroll: true });

/** The route in the address or, where there is only one, that one. */
function chosenRoute() {
  return /^#\/routes\/(.+)$/.exec(location.hash)?.[1] ?? (state.routes.size === 1 ? [...state.routes.keys()][0] : null);
}

function draw() {
  const name = chosenRoute();
  const age = performance.now() - (state.readAt ?? 0);
  const away = !wantsToken() && (state.failure !== null || age > state.period + OVERDUE);
  const troubled = [...state.routes.values()].filter((route) => isTrouble(route.advice.tone)).length;
  document.title = `${away ? "(offline) " : troubled > 0 ? `(${troubled}) ` : ""}${name && state.routes.has(name) ? `${name} · ` : ""}Shaper`;
  if (wantsToken()) forgetLetters();
  const signingIn = app.querySelector("#token");
  const focused = document.activeElement;
  patch(app, [
    header(name, away),
    h("div", { key: "outage", role: "alert" }, away && outage()),
    h("main", { key: wantsToken() ? "sign in" : (name ?? "all routes"), class: away && "stale" }, content(name)),
    h("div.notices", { key: "notices", role: "status" },
      state.notice && h("div.notice", { class: state.notice.failed && "bad" }, h("p", null, state.notice.text), button("Dismiss", dismiss))),
  ]);
  if (wantsToken() && !signingIn) focus("#token");
  else if (!focused?.isConnected) focus("h1");
}

/** @param {string | null} name */
function content(name) {
  if (wantsToken()) return signIn();
  if (state.readAt === null) return h("p.empty", null, state.failure ? "There are no figures to show yet." : "Reading…");
  if (name === null) return [overview(), orphans()];
  const route = state.routes.get(name);
  if (route) return [routePage(route), state.routes.size === 1 && orphans()];
  return [
    h("div.heading", null, h("h1", { tabindex: -1 }, "No such route")),
    h("p", null, "This shaper has no route ", h("code", null, name), ", or your token does not reach it. ", h("a", { href: "#/" }, "See the routes")),
  ];
}

/**
 * @param {string | null} name
 * @param {boolean} away
 */
function header(name, away) {
  const { caller, routes } = state;
  const tabs = [...routes.values()].filter((route) => routes.size <= MAX_TABS || route.status.name === name);
  return h("header", null,
    h("span.brand", null, h("img", { src: "assets/icon.svg", alt: "", width: 24, height: 24 }), "Shaper"),
    routes.size > 1 && h("nav", { "aria-label": "Routes" },
      h("a", { href: "#/", "aria-current": name === null && "page" }, "All routes"),
      tabs.map(({ status, advice }) => h("a.dot", {
        key: status.name, href: linkTo(status.name), class: advice.tone, title: advice.label, "aria-current": status.name === name && "page",
      }, status.name))),
    h("div.actions", null,
      (caller || away) && h("span.dot", { id: "link", key: "link", class: away ? "bad" : "ok", title: caller && `Served by ${caller.node}` }, away ? "Offline" : "Live"),
      caller?.name && h("span.note", { id: "caller", key: "caller" }, `${caller.name} (${caller.role})`),
      caller?.name && button("Sign out", () => askForToken(""), { id: "sign-out", class: "quiet" }),
      button(isDark() ? "Light" : "Dark", () => {
        localStorage.setItem(THEME, (root.dataset.theme = isDark() ? "light" : "dark"));
        draw();
      }, { id: "theme", class: "quiet", "aria-label": `Switch to the ${isDark() ? "light" : "dark"} theme` })));
}

function outage() {
  const { failure, readAt } = state;
  const [title, detail] =
    !failure ? ["The shaper is slow to answer.", "Its store may be stalled."]
    : failure.reason === "unavailable" ? ["The store is away.", `Nothing is sent until it is back. The shaper says: ${failure.message}.`]
    : failure.reason ? ["The shaper refuses this page:", `${failure.message}.`]
    : ["The shaper cannot be reached.", failure.status ? `A proxy answered ${failure.status}.` : "It may have stopped, or the network may be down."];
  return h("p.outage", { id: "outage" }, h("b", null, title), ` ${detail} `,
    // A screen reader would announce the alert again at each change of the age.
    readAt !== null && h("span", { "aria-hidden": "true" }, `The figures are ${duration(Math.max(1000, performance.now() - readAt))} old. `),
    "This page keeps trying.");
}

function signIn() {
  const submit = (/** @type {SubmitEvent} */ event) => {
    event.preventDefault();
    const typed = /** @type {HTMLInputElement} */ (app.querySelector("#token")).value.trim().replace(/^Bearer\s+/i, "");
    if (!/^[!-~]+$/.test(typed)) return askForToken("A token is printable ASCII with no spaces.");
    token.set(typed);
    refresh();
  };
  // The field has no name, so no submission could put it in a URL.
  return h("form.card.sign-in", { onsubmit: submit },
    h("h1", null, "Sign in"),
    h("p.note", null, "This shaper wants one of the tokens in its ", h("code", null, "auth.tokens"), ". It is kept until you close this tab."),
    h("label", { for: "token" }, "Token"),
    h("input", { id: "token", type: "password", required: true, autocomplete: "off" }),
    h("p.failed", { role: "alert" }, state.failure?.message),
    h("button.primary", null, "Sign in"));
}

addEventListener("hashchange", () => {
  forgetLetters();
  draw();
  scrollTo(0, 0);
  focus("h1");
});
addEventListener("keydown", (event) => {
  const filter = /** @type {HTMLElement | null} */ (app.querySelector("#filter"));
  if (event.key === "/" && filter && event.target !== filter && !event.ctrlKey && !event.metaKey) {
    event.preventDefault();
    filter.focus();
  }
});
document.addEventListener("visibilitychange", () => document.hidden || wantsToken() || refresh());
prefersDark.addEventListener("change", draw);
// A reading that hangs changes nothing, and yet the page must say so.
setInterval(() => document.hidden || performance.now() - (state.readAt ?? 0) < state.period + OVERDUE || draw(), 1000);

root.dataset.theme = localStorage.getItem(THEME) ?? "";
state.changed = draw;
draw();
refresh();
