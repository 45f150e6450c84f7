// A route's dead letters: a page of them, and what an admin may do to them.

import { call, request } from "./api.js";
import { closeDialog, confirmFirst, showDialog } from "./dialog.js";
import { button, h } from "./dom.js";
import { bytes, count, duration, number } from "./format.js";
import { bodiesAsWritten, letterInFull, requestLine } from "./letter.js";
import { act, busy, mayAct, state } from "./state.js";

/**
 * @typedef {import("./api.js").Letter} Letter
 * @typedef {import("./api.js").Status} Status
 * @typedef {{reason?: string, ids?: string[]}} Filter
 */

const PAGE = 20;
const REASONS = ["rejected", "exhausted", "expired", "invalid", "unknown", "overflow", "backpressure"];
/** While the number of letters changes, the page is read again this often. */
const REREAD = 3000;

/**
 * A place in a route's letters. `cursors` leads to it, and `total` is how many the route had when it was read.
 * @param {string} route
 */
function place(route, reason = "", cursors = [""]) {
  return { route, reason, cursors, letters: /** @type {Letter[] | null} */ (null), text: "", next: "", error: "", total: -1, readAt: -Infinity, reading: false };
}

let view = place("");

export function forgetLetters() {
  view = place("");
  closeDialog();
}

/** @param {ReturnType<typeof place>} next */
function go(next) {
  view = next;
  state.changed();
}

/**
 * Reads a page afresh. The old one stays until then, so that nothing jumps.
 * @param {string[]} cursors
 */
function turnTo(cursors) {
  go({ ...place(view.route, view.reason, cursors), letters: view.letters, text: view.text, next: view.next });
}

/**
 * @param {ReturnType<typeof place>} into
 * @param {number} total
 */
async function read(into, total) {
  Object.assign(into, { reading: true, total });
  const query = new URLSearchParams({ limit: String(PAGE), cursor: into.cursors.at(-1) ?? "", ...(into.reason && { reason: into.reason }) });
  try {
    const text = await request(`routes/${into.route}/dead-letters?${query}`);
    const page = JSON.parse(text);
    Object.assign(into, { text, letters: page.dead_letters, next: page.next, error: "" });
  } catch (error) {
    Object.assign(into, { error: /** @type {Error} */ (error).message, total: -1 });
  }
  Object.assign(into, { reading: false, readAt: performance.now() });
  state.changed();
}

/** @param {Status} s */
export function letters(s) {
  if (state.caller?.role === "producer") return null;
  if (view.route !== s.name) view = place(s.name);
  const age = performance.now() - view.readAt;
  // Letters can come and go in equal numbers, so a steady count does not prove a page current.
  if (!view.reading && !state.failure && age > (view.total === s.dead_letters ? 10 * REREAD : REREAD)) read(view, s.dead_letters);

  const { reason, cursors, next } = view;
  const none = view.letters?.length === 0 && !next && cursors.length === 1;
  const filter = reason ? { reason } : {};
  return h("section.card", { id: "letters", key: "letters" },
    h("div.tools", null,
      h("h2", { tabindex: -1 }, "Dead letters", h("small", null, summary(s))),
      h("div.actions", null,
        h("select", { id: "reason", "aria-label": "Reason", onchange: (/** @type {{target: HTMLSelectElement}} */ event) => go(place(s.name, event.target.value)) },
          ["", ...REASONS].map((value) => h("option", { value, selected: value === reason }, value || "Every reason"))),
        mayAct() && [
          button(`Replay ${reason || "all"}…`, () => confirmReplay(s, reason), { id: "replay-all", off: busy() || none }),
          button(`Purge ${reason || "all"}…`, () => confirmPurge(s.name, reason ? `every ${reason} letter` : `all ${count(s.dead_letters, "dead letter")}`, filter),
            { id: "purge-all", class: "danger", off: busy() || none }),
        ])),
    view.error && h("p.empty.failed", { key: "error" }, `The letters could not be read: ${view.error}.`),
    view.letters?.length ? table(view.letters, view.text) : !view.error && h("p.empty", null, emptiness()),
    (next || cursors.length > 1) && h("div.tools.pages", { key: "pages" },
      h("span.note", null, `Page ${cursors.length}, oldest first`),
      h("div.actions", null,
        button("Previous", () => turnTo(cursors.slice(0, -1)), { id: "previous", off: cursors.length === 1 || view.readAt < 0 }),
        button("Next", () => turnTo([...cursors, next]), { id: "next", off: !next || view.readAt < 0 }))));
}

function emptiness() {
  if (!view.letters) return "Reading…";
  if (view.next) return "None in this stretch. The next page looks further.";
  return view.cursors.length > 1 ? "There are no more." : view.reason ? `None has the reason ${view.reason}.` : "There are none.";
}

/** @param {Status} s */
function summary(s) {
  return [
    ...Object.entries(s.dead_letters_by_class).map(([name, n]) => n > 0 && `${number(n)} ${name}`),
    s.dead_letters > 0 && bytes(s.dead_letter_bytes),
    s.next_expiry_ms !== undefined && `the oldest expires in ${duration(s.next_expiry_ms)}`,
    s.replays > 0 && `${count(s.replays, "replay")} under way`,
  ].filter(Boolean).join(" · ");
}

/**
 * @param {Letter[]} page
 * @param {string} text the page as it came
 */
function table(page, text) {
  const head = [["id", "Job"], ["reason", "Reason"], ["request", "Request"], ["outcome", "Outcome"], ["at num", "Stored"]];
  return h("table.letters", null,
    h("thead", null, h("tr", null, head.map(([name, label]) => h("th", { scope: "col", class: name }, label)))),
    h("tbody", null, page.map((letter, i) => h("tr", { key: `${letter.at} ${letter.id}` },
      h("th.id", { scope: "row" }, button(letter.id, () => inspect(view.route, letter, bodiesAsWritten(text)[i]), { class: "link" })),
      h("td.reason", null, h("span.badge", { class: letter.class === "failed" ? "bad" : "idle" }, letter.reason)),
      h("td.request", null, h("code", null, requestLine(letter).slice(0, 200))),
      h("td.outcome", null, (letter.error || String(letter.reply?.status ?? "")).slice(0, 200)),
      h("td.at.num", null, `${duration(Math.max(1000, Date.now() - Date.parse(letter.at)))} ago`)))));
}

/**
 * @param {string} route
 * @param {Letter} letter
 * @param {string | undefined} body
 */
function inspect(route, letter, body) {
  const filter = { ids: [letter.id] };
  showDialog(h("bdi", null, letter.id), letterInFull(letter, body), [
    mayAct() && button("Purge…", () => confirmPurge(route, `the letter of ${letter.id}`, filter), { id: "purge-one", class: "danger", off: busy() }),
    mayAct() && !letter.unreadable && button("Replay", () => {
      closeDialog();
      replay(route, filter);
    }, { id: "replay-one", off: busy() }),
    button("Close", closeDialog, { id: "close", autofocus: true }),
  ]);
}

/**
 * @param {Status} s
 * @param {string} reason
 */
function confirmReplay(s, reason) {
  const repeats = ["unknown", "overflow", "backpressure"].includes(reason)
    ? " The partner may already have some of them, as their outcome is unknown or their producer sent them again." : "";
  const stay = reason ? "" : " Copies of refused jobs, and jobs with an unknown outcome, stay: pick their reason to replay those.";
  confirmFirst(`Replay ${reason ? `every ${reason} letter` : "the dead letters"} of ${s.name}?`,
    `They re-enter the queue as room allows, and are sent under the cap.${repeats}${stay}`,
    { label: "Replay", run: () => replay(s.name, reason ? { reason } : {}) });
}

/**
 * @param {string} route
 * @param {Filter} filter
 */
function replay(route, filter) {
  return change("Replaying", `routes/${route}/dead-letters/replay`, filter,
    ({ replayed, detail }) => `${count(replayed, "letter")} will re-enter the queue${detail ? `; ${detail}` : ""}.`);
}

/**
 * @param {string} route
 * @param {string} which
 * @param {Filter} filter
 */
function confirmPurge(route, which, filter) {
  confirmFirst(`Purge ${which} from ${route}?`,
    filter.ids ? "It is deleted for good, and cannot be replayed." : "They are deleted for good, on every page, with any that arrive before you confirm.",
    { label: "Purge", danger: true, run: () => change("Purging", `routes/${route}/dead-letters/purge`, filter, ({ purged }) => `Purged ${count(purged, "letter")}.`) });
}

/**
 * @param {string} what
 * @param {string} path
 * @param {Filter} filter
 * @param {(answer: any) => string} outcome
 */
async function change(what, path, filter, outcome) {
  // The row that has the focus is about to go.
  if (filter.ids) /** @type {HTMLElement} */ (document.querySelector("#letters h2")).focus();
  await act(what, async () => outcome(await call(path, filter)));
  turnTo(filter.ids ? view.cursors : [""]);
}
