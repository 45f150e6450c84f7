// Calls to the shaper, and the token that goes with them. /openapi.yaml describes the types in full.

/**
 * @typedef {object} Status
 * @property {string} name
 * @property {number} depth
 * @property {number} max_queue_depth
 * @property {boolean} backpressure
 * @property {number} backpressure_on
 * @property {number} backpressure_off
 * @property {boolean} paused
 * @property {number} dead_letters
 * @property {{refused: number, deferred: number, failed: number}} dead_letters_by_class
 * @property {number} dead_letter_bytes
 * @property {number} [next_expiry_ms]
 * @property {number} replays
 * @property {{node: string, url?: string} | null} owner
 * @property {boolean} owned
 * @property {number} wait_ms
 * @property {string} held_by
 * @property {string} rate
 * @property {string} [configured_rate]
 * @property {number} rate_per_second
 * @property {number} pace_per_second
 * @property {string} algorithm
 * @property {{rate: string, per?: string, unit?: string, match?: string}[]} [limits]
 * @property {number} in_flight
 * @property {number} later
 * @property {number} waiting_calls
 * @property {number} oldest_ms
 * @property {number} throttled_ms
 * @property {string} [last_error]
 * @property {number} keys
 * @property {{key: string, depth: number, held_by?: string, wait_ms?: number}[]} busiest_keys
 * @property {Meter[]} meters
 *
 * @typedef {{id: string, age_ms: number, clock_ms: number, accepted: number, refused: number, sent: number,
 *   last_sent_ms: number, run_start_ms: number, sent_before_run: number}} Meter
 * @typedef {{name: string, depth: number, dead_letters: number}} Orphan
 * @typedef {{name: string, role: "producer" | "viewer" | "admin", node: string}} Caller
 * @typedef {{status: number, headers?: object, body?: string, body_base64?: string, truncated?: boolean}} Reply
 * @typedef {{id: string, reason: string, class: "refused" | "deferred" | "failed", at: string, attempts: number,
 *   error?: string, unreadable?: boolean, job: Record<string, any>, reply?: Reply}} Letter
 */

const TOKEN = "shaper-token";

/** A call that failed. Its status is 0 if nothing answered, and its reason is empty if the shaper did not. */
export class Failure extends Error {
  /**
   * @param {string} detail
   * @param {number} status
   * @param {string} reason
   */
  constructor(detail, status = 0, reason = "") {
    super(detail);
    this.status = status;
    this.reason = reason;
  }
}

/** The token lasts as long as the tab, and is sent only in a header. */
export const token = {
  get: () => sessionStorage.getItem(TOKEN),
  set: (/** @type {string} */ value) => sessionStorage.setItem(TOKEN, value),
  forget: () => sessionStorage.removeItem(TOKEN),
};

/**
 * Makes a GET or, with a body, a POST, and returns the answer's text. The path is relative to the
 * page, which a proxy may serve under a prefix.
 * @param {string} path
 * @param {object} [body]
 */
export async function request(path, body) {
  const secret = token.get();
  let response, text;
  try {
    response = await fetch(`v1/${path}`, {
      method: body ? "POST" : "GET",
      body: body && JSON.stringify(body),
      headers: { ...(body && { "Content-Type": "application/json" }), ...(secret && { "Shaper-Token": secret }) },
      cache: "no-store",
      redirect: "error", // the token would go along
      signal: AbortSignal.timeout(body ? 300_000 : 15_000),
    });
    text = await response.text();
  } catch {
    throw new Failure("the shaper does not answer");
  }
  if (response.ok) return text;
  const reason = response.headers.get("Shaper-Error") ?? "";
  throw new Failure(reason ? JSON.parse(text).detail : `something before the shaper answered ${response.status}`, response.status, reason);
}

/**
 * @param {string} path
 * @param {object} [body]
 */
export async function call(path, body) {
  return JSON.parse(await request(path, body));
}
