// Numbers and times, in words.

const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const precise = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const tenths = new Intl.NumberFormat("en", { maximumFractionDigits: 1 });

/** @param {number} n */
export function number(n) {
  return (n >= 100 ? whole : n >= 1 ? tenths : precise).format(n < 1 ? Math.round(n * 100) / 100 : n);
}

/**
 * @param {number} n
 * @param {string} noun
 */
export function count(n, noun) {
  return `${number(n)} ${noun}${n === 1 ? "" : "s"}`;
}

/** @param {number} ms */
export function duration(ms) {
  const seconds = Math.round(ms / 1000);
  if (ms < 995) return `${Math.round(ms / 10) * 10} ms`;
  if (seconds < 10) return `${tenths.format(ms / 1000)} s`;
  if (seconds < 120) return `${seconds} s`;
  if (seconds < 7200) return `${Math.round(seconds / 60)} min`;
  return seconds < 172800 ? `${tenths.format(seconds / 3600)} h` : `${number(seconds / 86400)} days`;
}

/**
 * The shortest unit of time in which a cap allows a whole request.
 * @param {number} cap requests a second
 */
export function unitFor(cap) {
  const units = [{ seconds: 1, name: "/s" }, { seconds: 60, name: "/min" }, { seconds: 3600, name: "/h" }];
  return units.find((unit) => cap * unit.seconds >= 0.999) ?? { seconds: 86400, name: "/day" };
}

/**
 * A rate, in the unit of the cap that it is to be compared with.
 * @param {number | null} perSecond
 * @param {number} cap
 */
export function rate(perSecond, cap) {
  const unit = unitFor(cap);
  return perSecond === null ? "–" : number(perSecond * unit.seconds) + unit.name;
}

/** @param {number} size */
export function bytes(size) {
  const power = Math.min(3, Math.floor(Math.log10(Math.max(1, size)) / 3));
  return `${number(size / 1000 ** power)} ${["bytes", "KB", "MB", "GB"][power]}`;
}

/**
 * A string of job JSON, where one that is not UTF-8 is an object.
 * @param {string | {base64: string} | undefined} value
 */
export function text(value) {
  return typeof value === "object" ? `base64:${value.base64}` : (value ?? "");
}
