// Users' values, shown as text or as coloured JSON.

import { get } from "../core/api.js";
import { h } from "../core/dom.js";
import { number } from "../core/format.js";
import { indented, linkOf } from "../core/json.js";
import { button, muted } from "./basics.js";
import { tell } from "./dialog.js";
import { icon } from "./icons.js";
import { attempt, toast } from "./toast.js";

const COLOURED_CHARACTERS = 30_000;
const SHOWN_CHARACTERS = 300_000;
const TOKEN = /("(?:[^"\\]|\\.)*":?|true|false|null|-?\d[\d.e+-]*)/;

/** @type {WeakMap<object, View>} The screen is drawn every second, and a value is coloured once. */
const coloured = new WeakMap();

/** @param {string} json */
function colour(json) {
  if (json.length > COLOURED_CHARACTERS) return json;
  const kind = (/** @type {string} */ token) =>
    token.endsWith(":") ? "name" : token.startsWith('"') ? "string" : "literal";
  return json.split(TOKEN).map((piece, place) => (place % 2 ? h("span", { class: kind(piece) }, piece) : piece));
}

/** @param {string} text @param {string} label */
export function copyButton(text, label) {
  const onclick = () => attempt(() => navigator.clipboard.writeText(text).then(() => toast("Copied")));
  // Browsers offer the clipboard only over HTTPS and on this machine.
  return (
    isSecureContext && h("button.tool", { type: "button", onclick, title: label, "aria-label": label }, icon("copy"))
  );
}

/** @param {string} text @param {Child} shown */
function block(text, shown) {
  const isCut = text.length > SHOWN_CHARACTERS;
  const content = isCut
    ? [text.slice(0, SHOWN_CHARACTERS), muted(`\n… ${number(text.length)} characters in all`)]
    : shown;
  return h("div.value", null, h("pre", { tabindex: 0 }, content), copyButton(text, "Copy"));
}

/** @param {any} content @returns {View} */
export function value(content) {
  const link = linkOf(content);
  if (link) {
    const show = () => attempt(async () => tell("Large value", literal(await get(link))));
    return h("div", null, button(`Show ${number(Math.round(content.bytes / 1_024))} KiB`, show));
  }
  return literal(content);
}

/** Takes nothing for a link. What a person decides on must be shown as it will be sent. @param {any} content */
export function literal(content) {
  if (typeof content === "string") return block(content, content);
  const known = coloured.get(content);
  if (known) return known;
  const json = indented(content);
  const view = block(json, colour(json));
  if (content instanceof Object) coloured.set(content, view);
  return view;
}

/** Nothing if the value is absent. @param {string} label @param {unknown} content */
export function labelled(label, content, show = value) {
  return (
    content !== null && content !== undefined && h("div.labelled", { key: label }, h("h3", null, label), show(content))
  );
}
