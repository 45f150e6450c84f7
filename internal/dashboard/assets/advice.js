// Says in words what holds a route back, and what to change. In `change`, backticks mark a config key or a command.

import { count, duration, number, rate } from "./format.js";
import { arrivals, average } from "./history.js";

/**
 * @typedef {import("./api.js").Status} Status
 * @typedef {import("./history.js").Point} Point
 * @typedef {"bad" | "warn" | "busy" | "ok" | "idle"} Tone
 * @typedef {{tone: Tone, label: string, why: string, change: string, evidence?: string}} Advice
 *   `evidence` is the latest failure to reach the partner
 */

/** @param {Tone} tone */
export const isTrouble = (tone) => tone === "bad" || tone === "warn";

/** @type {Record<string, string>} */
const HOLDS = {
  rate: "the route's rate",
  keys_file: "its rate in the keys file",
  paused: "the pause",
  throttled: "the partner's throttling",
  breaker: "the circuit breaker",
  max_in_flight: "the bound on requests in flight",
  max_in_flight_per_key: "the bound on one key's requests in flight",
  ordered: "an earlier job of the same key",
  adaptive: "the slower pace after throttling",
  cruise_rate: "the cruise rate",
  delay: "a delay",
  backoff: "a wait before a retry",
};

/**
 * Names a hold, to follow "held by".
 * @param {Status} status
 * @param {string} hold
 */
export function holdName(status, hold) {
  const limit = status.limits?.[Number(/^limits\[(\d+)]$/.exec(hold)?.[1])];
  return limit ? `the limit of ${describeLimit(limit)}` : (HOLDS[hold] ?? hold);
}

/** @param {NonNullable<Status["limits"]>[number]} limit */
export function describeLimit({ rate, unit, per, match }) {
  return [rate, unit === "cost" && "in cost", per === "key" && "per key", match && `on ${match}`].filter(Boolean).join(" ");
}

/**
 * @param {Status} s
 * @param {Point[]} minute the last minute, a point a second
 * @returns {Advice}
 */
export function advise(s, minute) {
  const advice = hold(s, minute);
  const refused = average(minute.slice(-5), (point) => point.refused) ?? 0;
  /** @type {(tone: Tone, label: string, fact: string, change?: string) => Advice} */
  const worse = (tone, label, fact, change = "") => ({
    ...advice,
    tone: advice.tone === "bad" ? "bad" : tone,
    label: !isTrouble(advice.tone) ? label : tone === "bad" ? `${advice.label}, full` : advice.label,
    why: `${advice.why} ${fact}`,
    change: [advice.change, change].filter(Boolean).join(" "),
  });
  const deeper = "To hold more, and if a longer wait is acceptable, raise `max_queue_depth`.";
  if (s.depth >= s.max_queue_depth) return worse("bad", "Full", "The queue is full, so new jobs overflow.", deeper);
  if (s.backpressure) return worse("warn", "Backpressure", `Producers are told to slow down until the depth is under ${number(s.backpressure_off)}.`, deeper);
  if (refused > 0) {
    const causes = "The `reason` in the answers, and in `shaper_jobs_refused_total`, says which bound they met: `max_queue_depth`, `max_queue_depth_per_key` or `ingress_limit`, unless they are invalid.";
    return worse("warn", "Refusing", `Jobs are being refused, at ${rate(refused, s.rate_per_second)}.`, causes);
  }
  const filling = timeToFill(s, minute);
  if (filling < 3_600_000) return worse("warn", "Growing", `At this pace the queue is full in ${duration(filling)}.`);
  return advice;
}

/**
 * When the queue will be full, if it has grown through each third of the last 15 s. One burst does not.
 * @param {Status} s
 * @param {Point[]} minute
 */
function timeToFill(s, minute) {
  const depths = [-16, -11, -6, -1].map((i) => minute.at(i)?.depth ?? NaN);
  const growing = depths.slice(1).every((depth, i) => depth > depths[i]) && s.wait_ms >= 1000;
  return growing ? (15_000 * (s.max_queue_depth - s.depth)) / (depths[3] - depths[0]) : Infinity;
}

/**
 * @param {Status} s
 * @param {Point[]} minute
 * @returns {Advice}
 */
function hold(s, minute) {
  const cap = s.rate_per_second;
  /** @type {(tone: Tone, label: string, why: string, change?: string) => Advice} */
  const say = (tone, label, why, change = "") => ({ tone, label, why, change, evidence: s.last_error });
  switch (s.held_by) {
    case "no_owner":
      return say("bad", "No owner", "No node drains this route. Jobs are kept, and none leaves.",
        "Start a `drainer`, or `shaper serve` without `--no-drain`, with this route in its config. If one has just stopped, another takes over within seconds.");
    case "paused":
      return say("warn", "Paused", "The route is paused. Jobs are kept, and none leaves.", "Resume it when the partner is ready.");
    case "breaker":
      return say("bad", "Partner failing", "The circuit breaker is open: the backlog is held, and only probes leave.",
        "Check the partner, and this route's `target` and credentials. Sending resumes by itself when a probe succeeds.");
    case "throttled":
      return say("warn", "Throttled", `The partner asked for a pause${s.throttled_ms > 0 ? `, which ends in ${duration(s.throttled_ms)}` : ""}.`,
        "If this keeps happening, lower `rate` or `share_percent`, or look for another client that spends the same quota.");
    case "adaptive":
      return say("warn", "Slowed", `After repeated throttling the pace is ${rate(s.pace_per_second, cap)}. It creeps back to the cap by itself.`,
        "If it never gets there, the partner's real limit is lower: set `rate` to about this pace.");
    case "max_in_flight":
      return say("warn", "Slow partner", `With ${count(s.in_flight, "request")} waiting for a reply, no more may start, so the cap is not used.`,
        "Raise `max_in_flight` if the partner allows more at once, or lower `timeout` if requests hang.");
  }
  // Under a light load the next job is often a few milliseconds from its slot. That is not worth a word.
  const waiting = s.depth - s.in_flight - s.later + s.waiting_calls;
  if (waiting > Math.max(1, cap) || (waiting > 0 && Math.max(s.oldest_ms, s.wait_ms) >= 1000)) {
    const held = backlogHold(s, minute, waiting);
    switch (held) {
      case "rate":
        return say("busy", "At the cap", `Jobs came faster than the cap of ${rate(cap, cap)}, and leave as fast as it allows.`, overCap(s, minute));
      case "cruise_rate":
        return say("busy", "Cruising", `The queue is shallow, so the pace is ${rate(s.pace_per_second, cap)}. It rises to the cap as the queue fills.`,
          "For a shorter wait, raise `adaptive.cruise_rate`.");
      case "ordered":
        return say("busy", "In order", "Each key sends one job at a time, and the next waits for its reply or its retry.",
          "Spread the jobs over more keys, or turn `ordered` off if their order does not matter.");
      case "max_in_flight_per_key":
        return say("busy", "Keys busy", "The keys that have jobs each have all the requests in flight that they may.",
          "Raise `max_in_flight_per_key` if the partner allows more at once.");
      case "keys_file":
        return say("busy", "At a limit", "The waiting jobs are held by their keys' own rates.", "If the partner allows more, raise those keys' rates in the `keys_file`.");
      case "throttled":
        return say("warn", "Key throttled", "The partner asked for a pause of the keys that have most of the waiting jobs.",
          "If this keeps happening, lower the route's `per: key` limit.");
      case "breaker":
        return say("warn", "Key failing", "The keys that have most of the waiting jobs keep failing, so only their probes leave.",
          "Check those keys' credentials and accounts at the partner. They resume when a probe succeeds.");
      case "":
      case "delay":
      case "backoff":
        break;
      default:
        return say("busy", "At a limit", `Most waiting jobs are held by ${holdName(s, held)}.`, `If the partner allows more, raise \`${held}\`.`);
    }
  }
  if (s.held_by === "backoff") {
    return say("busy", "Retrying", `After a failed attempt, ${count(s.later, "job")} will be tried again.`,
      "If failures go on, check the partner. `retry` sets the waits and the number of attempts.");
  }
  if (s.held_by === "delay") return say("ok", "Delayed", `Nothing is due: ${count(s.later, "job")} asked to be sent later.`);
  const active = s.depth > 0 || s.waiting_calls > 0 || minute.slice(-10).some((point) => point.sent);
  return active ? say("ok", "Flowing", "Jobs leave as they come.") : say("idle", "Idle", "There is nothing to send.");
}

/**
 * What holds the backlog. The route's own hold is only that of its next job, which may be a small
 * key's passing one while a large key's jobs wait for something else.
 * @param {Status} s
 * @param {Point[]} minute
 * @param {number} waiting
 */
function backlogHold(s, minute, waiting) {
  const held = s.busiest_keys[0]?.held_by;
  const jobs = s.busiest_keys.reduce((sum, key) => sum + (key.held_by === held ? key.depth : 0), 0);
  const leaving = average(minute.slice(-3), (point) => point.sent) ?? 0;
  return held && jobs > waiting / 2 && leaving < 0.9 * s.pace_per_second && !["max_in_flight", "adaptive"].includes(held) ? held : s.held_by;
}

/**
 * Tells a burst, which the queue absorbs, from a load that no queue can.
 * @param {Status} s
 * @param {Point[]} minute
 */
function overCap(s, minute) {
  const cap = s.rate_per_second;
  const thirds = [minute.slice(-15, -10), minute.slice(-10, -5), minute.slice(-5)].map((part) => average(part, arrivals) ?? 0);
  if (!thirds.every((mean) => mean > cap)) return s.wait_ms > 60_000 ? "For a shorter wait, raise `rate` if the partner allows it." : "";
  return `Jobs keep arriving at ${rate(average(minute.slice(-15), arrivals), cap)}, which is over the cap, and no depth absorbs that for long. ` +
    "Raise `rate` if the partner allows it, or slow the producers with `ingress_limit`.";
}
