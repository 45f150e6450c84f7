// Turns readings of a route into rates over time.
//
// Other nodes' counts arrive late and unevenly, so the difference of two totals over the time
// between two polls would be jagged. Each rate here comes from one meter and that meter's own
// clock. The page's clock decides only where a rate is drawn, never how high.

/**
 * @typedef {import("./api.js").Meter} Meter
 * @typedef {{from: number, to: number, rate: number}} Span requests a second, between two times of the page
 * @typedef {{at: number, accepted: number | null, refused: number | null, sent: number | null,
 *   depth: number | null, cap: number | null}} Point the step that ends at `at`; null where nothing is known
 */

/** The longest time that a chart shows. */
export const KEPT = 15 * 60_000;
/** Another node's count reaches this one within this time. */
const LAG = 1500;
/** Two readings further apart than this say nothing of the time between them. */
const BLIND = 75_000;
/** After an outage, nodes take up to this long to post what they counted during it. */
const CATCH_UP = 10_000;
/** How well a node can date a request while it competes for a processor. */
const DATING = 10;
/** What a meter read before its node started. */
const UNUSED = { clock_ms: -1, accepted: 0, refused: 0, sent: 0, last_sent_ms: 0 };

export class History {
  /** @type {{at: number, depth: number, cap: number, joined: boolean}[]} */
  #readings = [];
  /** @type {Map<string, {meter: Meter, seen: number, accepted: Span[], refused: Span[]}>} */
  #nodes = new Map();
  /** One node sends at a time, so all meters share one list, and a takeover cannot count twice. @type {Span[]} */
  #sent = [];
  #lag = 0;
  #broken = true;
  #rejoinedAt = -Infinity;

  /** Marks a reading that failed, to leave a gap. */
  miss() {
    this.#broken = true;
  }

  /**
   * @param {number} now
   * @param {Pick<import("./api.js").Status, "depth" | "rate_per_second" | "meters">} status
   */
  add(now, { depth, rate_per_second: cap, meters }) {
    const last = this.#readings.at(-1);
    const joined = !this.#broken && !!last && now - last.at < BLIND;
    if (last && !joined) this.#rejoinedAt = now;
    const lastSent = (/** @type {Meter} */ m) => m.last_sent_ms - m.clock_ms - m.age_ms;
    for (const meter of meters.toSorted((a, b) => lastSent(a) - lastSent(b))) {
      const node = this.#nodes.get(meter.id) ?? { meter: { ...meter, ...UNUSED }, seen: now, accepted: [], refused: [] };
      this.#nodes.set(meter.id, node);
      node.seen = now;
      if (meter.clock_ms <= node.meter.clock_ms) continue; // behind a balancer, readings can come out of order
      if (joined) {
        const to = now - meter.age_ms;
        // A node with nothing to count posts nothing, so what is new has come since the last poll.
        const elapsed = meter.clock_ms - node.meter.clock_ms;
        const length = now - this.#rejoinedAt < CATCH_UP ? elapsed : Math.min(elapsed, Math.max(LAG, to - last.at + LAG));
        for (const kind of /** @type {const} */ (["accepted", "refused"])) {
          append(node[kind], to, length, (1000 * (meter[kind] - node.meter[kind])) / length, length === elapsed);
        }
        this.#addSent(to - meter.clock_ms, node.meter, meter, Math.max(cap, last.cap));
      }
      node.meter = meter;
    }
    this.#readings.push({ at: now, depth, cap, joined });
    this.#lag = meters.length > 1 ? LAG : 0;
    this.#broken = false;
    this.#forget(now - KEPT - BLIND);
  }

  /**
   * @param {number} zero when the meter started, by the page's clock
   * @param {Meter} before
   * @param {Meter} after
   * @param {number} cap
   */
  #addSent(zero, before, after, cap) {
    /** @type {(from: number, to: number, requests: number, follows: boolean) => void} */
    const add = (from, to, requests, follows) => {
      if (requests <= 0 || to <= from) return;
      const rate = (1000 * requests) / (to - from);
      const withinCap = 1000 * requests <= cap * (to - from + DATING);
      append(this.#sent, zero + to, to - from, withinCap ? Math.min(rate, cap) : rate, follows);
    };
    const interval = 1000 / cap;
    if (before.sent > 0 && after.run_start_ms - before.last_sent_ms <= 2 * interval) {
      add(before.last_sent_ms, after.last_sent_ms, after.sent - before.sent, true);
    } else {
      // The first request of a run is given the one interval before it.
      const start = after.run_start_ms - interval;
      add(before.last_sent_ms, start, after.sent_before_run - before.sent, false);
      add(start, after.last_sent_ms, after.sent - after.sent_before_run, false);
    }
  }

  /** @param {number} before */
  #forget(before) {
    while (this.#readings[0].at < before) this.#readings.shift();
    for (const [id, node] of this.#nodes) if (node.seen < before) this.#nodes.delete(id);
    for (const spans of [this.#sent, ...[...this.#nodes.values()].flatMap((node) => [node.accepted, node.refused])]) {
      while (spans.length > 0 && spans[0].to < before) spans.shift();
    }
  }

  /**
   * The latest steps that every node has reported on, oldest first. They are aligned to the clock,
   * so a line keeps its shape as it moves.
   * @param {number} steps
   * @param {number} step in ms
   * @returns {Point[]}
   */
  points(steps, step) {
    const readings = this.#readings;
    const latest = readings.at(-1) ?? { at: 0, cap: 1 };
    const end = Math.floor((latest.at - this.#lag) / step) * step;
    const start = end - steps * step;
    const mean = (/** @type {Span[][]} */ lists) => means(lists, start, step, steps);
    const nodes = [...this.#nodes.values()];
    const accepted = mean(nodes.map((node) => node.accepted));
    const refused = mean(nodes.map((node) => node.refused));
    // While the next request is not yet overdue, the latest rate still stands.
    const tail = this.#sent.at(-1);
    const waiting = tail && tail.to < end && end - tail.to < 1100 / latest.cap;
    const sent = mean([this.#sent, waiting ? [{ from: tail.to, to: end, rate: Math.min(tail.rate, latest.cap) }] : []]);

    // Each step lies between the readings `first` and `next`.
    let first = readings.findLastIndex((reading) => reading.at <= start);
    let next = Math.max(0, first);
    return sent.map((_, i) => {
      const at = start + (i + 1) * step;
      while (next < readings.length - 1 && readings[next].at < at) next++;
      while (first < next && readings[first + 1]?.at <= at - step) first++;
      if (first < 0 || !readings.slice(first + 1, next + 1).every((reading) => reading.joined)) {
        return { at, accepted: null, refused: null, sent: null, depth: null, cap: null };
      }
      // A new rate is reported a little after it takes effect.
      const near = readings.slice(first, next + 3);
      return { at, accepted: accepted[i], refused: refused[i], sent: sent[i], depth: readings[next].depth, cap: Math.max(...near.map((reading) => reading.cap)) };
    });
  }
}

/**
 * Adds a span that never overlaps the one before, and that touches it if it follows on.
 * @param {Span[]} spans
 * @param {number} to
 * @param {number} length
 * @param {number} rate
 * @param {boolean} follows
 */
function append(spans, to, length, rate, follows) {
  const last = spans.at(-1);
  const previous = last?.to ?? -Infinity;
  const touches = follows && to - length - previous < LAG;
  const from = touches ? previous : Math.max(previous, to - length);
  if (to <= from) return;
  if (touches && last?.rate === rate) last.to = to;
  else spans.push({ from, to, rate });
}

/**
 * The summed rate of some lists of spans, as a mean for each step.
 * @param {Span[][]} lists
 * @param {number} start
 * @param {number} step
 * @param {number} steps
 * @returns {number[]}
 */
function means(lists, start, step, steps) {
  const sums = Array(steps).fill(0);
  for (const spans of lists) {
    for (let s = spans.length - 1; s >= 0 && spans[s].to > start; s--) {
      const from = (spans[s].from - start) / step;
      const to = (spans[s].to - start) / step;
      for (let i = Math.max(0, Math.floor(from)); i < Math.min(steps, to); i++) {
        sums[i] += spans[s].rate * (Math.min(to, i + 1) - Math.max(from, i));
      }
    }
  }
  return sums;
}

/**
 * The mean of one figure over the points that have it, or null if none does.
 * @param {Point[]} points
 * @param {(point: Point) => number | null} figure
 */
export function average(points, figure) {
  const known = points.map(figure).filter((value) => value !== null);
  return known.length > 0 ? known.reduce((a, b) => a + b) / known.length : null;
}

/**
 * What producers offered, whether it was accepted or not.
 * @param {Point} point
 */
export function arrivals(point) {
  return point.accepted === null ? null : point.accepted + (point.refused ?? 0);
}
