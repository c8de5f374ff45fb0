// Icons: strokes on a grid of 16.

import { h } from "../core/dom.js";

const CIRCLE = "M8 2a6 6 0 1 0 0 12A6 6 0 0 0 8 2z";

/** @type {Record<string, string>} */
const STROKES = {
  overview: "M2.5 13.5v-5M6.2 13.5v-11M9.8 13.5v-7M13.5 13.5v-9",
  inbox: "M2 9l1.8-6h8.4L14 9v4H2zM2 9h3.5l1 1.8h3l1-1.8H14",
  runs: "M2 3.5h6M5 8h6M8 12.5h6",
  agents: "M2 2h5v3.5H2zM9.5 6.5H14v3H9.5zM9.5 11.5H14v3H9.5zM4.5 5.5V13h5M4.5 8h5",
  schedules: `${CIRCLE}M8 4.8V8l2.2 1.4`,
  events: "M1.5 8h3l2-5 3 10 2-5h3",
  templates: "M8 2l6 3-6 3-6-3zM2 8l6 3 6-3M2 11l6 3 6-3",
  gallery: "M2.5 2.5h4v4h-4zM9.5 2.5h4v4h-4zM2.5 9.5h4v4h-4zM11.5 9v5M9 11.5h5",
  search: "M7 2.5a4.5 4.5 0 1 0 0 9 4.5 4.5 0 0 0 0-9zM10.5 10.5L14 14",
  system: `${CIRCLE}M8 2v12M8 5h4M8 8h5.5M8 11h4`,
  light:
    "M8 5.5a2.5 2.5 0 1 0 0 5 2.5 2.5 0 0 0 0-5zM8 1.5v1M8 13.5v1M1.5 8h1M13.5 8h1M3.4 3.4l.7.7M11.9 11.9l.7.7M3.4 12.6l.7-.7M11.9 4.1l.7-.7",
  dark: "M13.5 9.5A5.8 5.8 0 1 1 6.5 2.5a5 5 0 0 0 7 7z",
  keyboard: "M1.5 4h13v8h-13zM4.5 6.7h.1M8 6.7h.1M11.5 6.7h.1M5.5 9.5h5",
  exit: "M6.5 2.5h-4v11h4M6.5 8H14M11 5l3 3-3 3",
  copy: "M5.5 5.5h8v8h-8zM10.5 3V2.5h-8v8H3",
  earlier: "M10 3.5L5.5 8l4.5 4.5",
  later: "M6 3.5L10.5 8 6 12.5",
  close: "M4 4l8 8M12 4l-8 8",
  good: "M3.5 8.5l3 3 6-7",
  bad: "M4 4l8 8M12 4l-8 8",
  busy: "M8 2.5A5.5 5.5 0 1 1 2.5 8",
  held: "M6 4v8M10 4v8",
  idle: "M4 8h8",
};

/** @param {string} name */
export function icon(name) {
  return h("svg.icon", { viewBox: "0 0 16 16", "aria-hidden": "true" }, h("path", { d: STROKES[name] }));
}
