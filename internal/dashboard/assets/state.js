// What the page knows, and the loop that keeps it current.

import { advise } from "./advice.js";
import { call, Failure, token } from "./api.js";
import { History } from "./history.js";

/**
 * @typedef {object} Route
 * @property {import("./api.js").Status} status
 * @property {History} history
 * @property {import("./history.js").Point[]} minute a point for each second
 * @property {import("./advice.js").Advice} advice
 * @property {number} rank its place in the list, by its worst state of late; under 2 is trouble
 * @property {number} rankedAt
 */

const POLL = 1000;
/** A route keeps its place in the list this long after its trouble ends, so that rows do not jump about. */
const RANK_HELD = 10_000;

export const state = {
  /** Null until the shaper has accepted the token, or the lack of one. @type {import("./api.js").Caller | null} */
  caller: null,
  /** Why the latest reading failed. @type {Failure | null} */
  failure: null,
  /** @type {Map<string, Route>} */
  routes: new Map(),
  /** @type {import("./api.js").Orphan[]} */
  orphans: [],
  /** When the routes were last read, or null if they never were. @type {number | null} */
  readAt: null,
  /** The time from one reading to the next. */
  period: POLL,
  /** The outcome of the latest action. @type {{text: string, failed: boolean} | null} */
  notice: null,
  /** Draws the page. */
  changed: () => {},
};

export const wantsToken = () => state.failure?.reason === "unauthorized";
export const mayAct = () => state.caller?.role === "admin";

let timer = 0;
let round = 0;

/** Reads the routes now, and from then on at intervals. A reading that is under way is dropped. */
export async function refresh() {
  clearTimeout(timer);
  const mine = ++round;
  const began = performance.now();
  try {
    // A reload can change what a token may do, so that is asked each time.
    const [caller, list] = await Promise.all([call("whoami"), call("routes")]);
    if (mine !== round) return;
    Object.assign(state, { caller, failure: null, orphans: list.orphans, readAt: performance.now() });
    record(list.routes, performance.now());
  } catch (error) {
    if (mine !== round) return;
    state.failure = error instanceof Failure ? error : new Failure("the answer is not a shaper's");
    for (const route of state.routes.values()) route.history.miss();
  }
  if (wantsToken()) {
    askForToken(token.get() ? "The shaper does not know that token." : "");
    return;
  }
  state.period = Math.max(document.hidden ? 5 * POLL : POLL, 2 * state.routes.size);
  timer = setTimeout(refresh, Math.max(state.period / 4, began + state.period - performance.now()));
  state.changed();
}

/**
 * Forgets the token and all that it showed.
 * @param {string} why
 */
export function askForToken(why) {
  clearTimeout(timer);
  round++;
  token.forget();
  Object.assign(state, { caller: null, failure: new Failure(why, 401, "unauthorized"), routes: new Map(), orphans: [], readAt: null, notice: null });
  state.changed();
}

/**
 * @param {import("./api.js").Status[]} statuses
 * @param {number} now
 */
function record(statuses, now) {
  state.routes = new Map(statuses.map((status) => {
    const old = state.routes.get(status.name);
    const history = old?.history ?? new History();
    history.add(now, status);
    const minute = history.points(61, 1000);
    const advice = advise(status, minute);
    const rank = [advice.tone === "bad", advice.tone === "warn", status.dead_letters_by_class.failed > 0, advice.tone === "busy", true].indexOf(true);
    const held = old && old.rank < rank && now - old.rankedAt < RANK_HELD;
    return [status.name, { status, history, minute, advice, rank: held ? old.rank : rank, rankedAt: held ? old.rankedAt : now }];
  }));
}

let acting = false;

/** Whether an action must wait: another is under way, or the figures that it would rest on are old. */
export const busy = () => acting || state.failure !== null;

/**
 * Carries out an operator's action, and says how it went.
 * @param {string} what "Pausing crm"
 * @param {() => Promise<string>} action gives the outcome in words
 */
export async function act(what, action) {
  acting = true;
  state.notice = { text: `${what}…`, failed: false };
  state.changed();
  let notice;
  try {
    notice = { text: await action(), failed: false };
    const shown = notice;
    setTimeout(() => state.notice === shown && dismiss(), 10_000);
  } catch (error) {
    const unsure = !(error instanceof Failure) || error.status === 0 || error.status >= 500;
    notice = { text: `${what} ${unsure ? "may not have finished" : "failed"}: ${/** @type {Error} */ (error).message}.`, failed: true };
  }
  state.notice = notice;
  await refresh();
  acting = false;
  state.changed();
}

export function dismiss() {
  state.notice = null;
  state.changed();
}
