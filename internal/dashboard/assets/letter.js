// One dead letter in full. The API has masked its credentials.

import { facts, h } from "./dom.js";
import { count, text } from "./format.js";

/** @typedef {import("./api.js").Letter} Letter */

/** A browser takes seconds to lay out a megabyte of text. */
const MAX_SHOWN = 100_000;

const CLASSES = {
  failed: "It was accepted, and could not be delivered.",
  deferred: "It was accepted when the queue was full, and waits for a replay.",
  refused: "This is a copy. The producer was told to send the job again, and may have.",
};

/**
 * Finds the body of each job in a page of letters, as it is written there. Parsing would round a
 * long id and respell 12.50.
 * @param {string} page
 * @returns {(string | undefined)[]}
 */
export function bodiesAsWritten(page) {
  const bodies = [];
  const JOB = 4; // the page, its list, a letter, its job
  /** The latest string at each depth, which before a colon or a nested value is a member's name. @type {string[]} */
  const names = [];
  let [depth, letter, start] = [0, -1, -1];
  for (const { 0: token, index } of page.matchAll(/"[^"\\]*(?:\\.[^"\\]*)*"|[{}[\],:]/g)) {
    if (depth === JOB && start >= 0 && (token === "," || token === "}")) {
      bodies[letter] = page.slice(start, index).trim();
      start = -1;
    }
    if (token === "{" || token === "[") letter += ++depth === JOB - 1 ? 1 : 0;
    else if (token === "}" || token === "]") depth--;
    else if (token === ":" && depth === JOB && names[JOB - 1] === '"job"' && names[JOB] === '"body"') start = index + 1;
    else if (token[0] === '"') names[depth] = token;
  }
  return bodies;
}

/** @param {Letter} letter */
export const requestLine = ({ job, unreadable }) => (unreadable ? "not a job" : `${job.method ?? "POST"} ${text(job.path) || "/"}`);

/**
 * @param {Letter} letter
 * @param {string | undefined} written its job's body
 */
export function letterInFull(letter, written) {
  const { job, reply } = letter;
  return [
    facts([
      ["Reason", [h("b", null, letter.reason), h("p.note", null, letter.reason === "unknown" ? "The partner may have received it." : CLASSES[letter.class])]],
      letter.error && ["Error", h("bdi", null, letter.error)],
      ["Stored", `${new Date(letter.at).toLocaleString()}, after ${count(letter.attempts, "attempt")}`],
      ...["key", "priority", "cost", "delay", "ttl"].map((name) => job[name] && [name === "ttl" ? "TTL" : name[0].toUpperCase() + name.slice(1), h("bdi", null, text(job[name]))]),
    ]),
    message("Request", requestLine(letter), job.headers, typeof job.body === "string" ? job.body : written, job.body_base64),
    reply && message("Last reply", String(reply.status), reply.headers, reply.body, reply.body_base64),
    reply?.truncated && h("p.note", null, "Only the start of the reply was kept."),
  ];
}

/**
 * @param {string} title
 * @param {string} firstLine
 * @param {object | undefined} headers a list of pairs, or values by name
 * @param {string | undefined} body
 * @param {string | undefined} base64
 */
function message(title, firstLine, headers = {}, body, base64) {
  const pairs = Array.isArray(headers) ? headers : Object.entries(headers);
  const content = body ?? base64 ?? "";
  return [
    h("h3", null, title, base64 && h("small", null, "the body is in base64")),
    h("pre", { tabindex: 0, role: "group", "aria-label": title },
      h("b", null, firstLine),
      pairs.flatMap(([name, values]) => [values].flat().map((value) => ["\n", h("span.note", null, `${text(name)}: `), text(value)])),
      content && `\n\n${content.slice(0, MAX_SHOWN)}`),
    content.length > MAX_SHOWN && h("p.note", null, "This is the start of the body. ", h("code", null, "shaper dlq show"), " gives all of it."),
  ];
}
