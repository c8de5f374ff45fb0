// Passing messages, which screen readers announce.

import { draw, h, layer } from "../core/dom.js";
import { sentence } from "../core/format.js";
import { prose } from "./basics.js";

const SHOWN_MS = 5_000;

const region = Object.assign(layer("div"), { className: "toasts", role: "status" });
let timer = 0;

/** @param {string} message */
export function toast(message) {
  draw(region, h("p", null, prose(sentence(message))));
  clearTimeout(timer);
  timer = window.setTimeout(() => draw(region, null), SHOWN_MS);
}

/** Does something that a person asked for, and says so if it fails. @param {() => Promise<unknown>} work */
export function attempt(work) {
  return work().catch((error) => toast(error.message));
}
