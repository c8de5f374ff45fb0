// Numbers, times and names, as people read them.

const NUMBER = new Intl.NumberFormat("en");
const SHORT_NUMBER = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });
const MOMENT = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium", hourCycle: "h23" });
const CLOCK = new Intl.DateTimeFormat("en-GB", { timeStyle: "medium" });

/** @type {[string, number][]} */
const UNITS_MS = [
  ["d", 86_400_000],
  ["h", 3_600_000],
  ["m", 60_000],
  ["s", 1_000],
];

export const number = NUMBER.format;
export const shortNumber = SHORT_NUMBER.format;
/** @param {string} time */
export const moment = (time) => MOMENT.format(Date.parse(time));
/** @param {string} time */
export const clock = (time) => CLOCK.format(Date.parse(time));
/** @param {string} name */
export const words = (name) => name.replaceAll("_", " ");
/** @param {string} text */
export const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1);
/** The start of an id is a time, which neighbours share. @param {string} id */
export const shortId = (id) => id.slice(-8);
/** @param {number} count @param {string} noun */
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
/** @param {Tokens} tokens */
export const tokenUse = (tokens) => `${number(tokens.input)} in, ${number(tokens.output)} out`;

/** @param {number} ms */
export function duration(ms) {
  if (ms < 1_000) return `${Math.max(0, Math.round(ms))}ms`;
  if (ms < 60_000) return `${Number((ms / 1_000).toPrecision(3))}s`;
  const place = UNITS_MS.findIndex(([, unitMs]) => ms >= unitMs);
  const [[large, largeMs], [small, smallMs]] = UNITS_MS.slice(place);
  const rest = Math.floor((ms % largeMs) / smallMs);
  return `${Math.floor(ms / largeMs)}${large}${rest ? ` ${rest}${small}` : ""}`;
}

/** How long something took, or has taken by `nowMs`. @param {string} start @param {string | null} end */
export function elapsed(start, end, nowMs = Date.now()) {
  return duration((end ? Date.parse(end) : nowMs) - Date.parse(start));
}

/** @param {string} time */
export function fromNow(time) {
  const aheadMs = Date.parse(time) - Date.now();
  const unit = UNITS_MS.find(([, unitMs]) => Math.abs(aheadMs) >= unitMs);
  if (!unit) return "now";
  const amount = `${Math.floor(Math.abs(aheadMs) / unit[1])}${unit[0]}`;
  return aheadMs > 0 ? `in ${amount}` : `${amount} ago`;
}
