// Stacked bars over time.

import { h } from "../core/dom.js";
import { moment, number, shortNumber } from "../core/format.js";
import { tone } from "./basics.js";

/** @typedef {"completed" | "failed" | "cancelled"} Ending */

/** A round number that is no less, and whose half is whole. @param {number} most */
function ceiling(most) {
  const magnitude = 10 ** Math.floor(Math.log10(Math.max(most, 2)));
  return ([2, 4, 6, 8, 10].find((step) => step * magnitude >= most) ?? 10) * magnitude;
}

/** @param {Interval[]} intervals @param {Ending[]} series @param {Intl.DateTimeFormat} timeFormat */
export function chart(intervals, series, timeFormat) {
  const sum = (/** @type {Interval} */ interval) => series.reduce((total, name) => total + interval[name], 0);
  const top = ceiling(Math.max(...intervals.map(sum)));
  const totals = series.map(
    (name) => `${number(intervals.reduce((total, interval) => total + interval[name], 0))} ${name}`,
  );
  const columns = intervals.map((interval, place) =>
    h(
      "div.column",
      { key: interval.start },
      series.map(
        (name) =>
          interval[name] > 0 && h("i", { class: tone(name), style: { height: `${(100 * interval[name]) / top}%` } }),
      ),
      h(
        "div.tip",
        { class: place < intervals.length / 2 ? "after" : "before" },
        h("strong", null, moment(interval.start)),
        series.map((name) => h("span.key", { class: tone(name) }, `${number(interval[name])} ${name}`)),
      ),
    ),
  );
  const times = [0, 0.5, 1].map((part) => intervals[Math.round(part * (intervals.length - 1))].start);
  return h(
    "div.chart",
    { role: "img", "aria-label": totals.join(", ") },
    h(
      "div.scale",
      null,
      [top, top / 2, 0].map((mark) => h("span", null, shortNumber(mark))),
    ),
    h("div.plot", null, columns),
    h(
      "div.times",
      null,
      times.map((time) => h("span", null, timeFormat.format(Date.parse(time)))),
    ),
    h(
      "div.legend",
      null,
      series.map((name, place) => h("span.key", { class: tone(name) }, totals[place])),
    ),
  );
}
