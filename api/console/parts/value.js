// Users' values, shown as text or as coloured JSON.

import { get } from "../core/api.js";
import { h } from "../core/dom.js";
import { number } from "../core/format.js";
import { indented, linkOf } from "../core/json.js";
import { button } from "./basics.js";
import { tell } from "./dialog.js";
import { icon } from "./icons.js";
import { attempt, toast } from "./toast.js";

const COLOURED_CHARACTERS = 30_000;
const SHOWN_CHARACTERS = 300_000;
const TOKEN = /("(?:[^"\\]|\\.)*":?|true|false|null|-?\d[\d.e+-]*)/;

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

/** @param {string} text @param {Child} shown @param {number} mostCharacters @returns {View} */
function block(text, shown, mostCharacters) {
  const isCut = text.length > mostCharacters;
  const showAll = () => tell("Large value", literal(text));
  return h(
    "div.value",
    null,
    h("pre", { tabindex: 0 }, isCut ? `${text.slice(0, mostCharacters)}…` : shown),
    copyButton(text, "Copy"),
    isCut && button(`Show all ${number(text.length)} characters`, showAll),
  );
}

/** @param {number} mostCharacters @returns {(content: any) => View} */
function viewer(mostCharacters) {
  /** @type {WeakMap<object, View>} The screen is drawn every second, and a value is coloured once. */
  const coloured = new WeakMap();
  return (content) => {
    if (typeof content === "string") return block(content, content, mostCharacters);
    const known = coloured.get(content);
    if (known) return known;
    const json = indented(content);
    const view = block(json, colour(json), mostCharacters);
    if (content instanceof Object) coloured.set(content, view);
    return view;
  };
}

/** Cuts nothing, and takes nothing for a link. What a person decides on must be shown as it will be sent. */
export const literal = viewer(Infinity);
const abridged = viewer(SHOWN_CHARACTERS);

/** @param {any} content @returns {View} */
export function value(content) {
  const link = linkOf(content);
  if (link) {
    const show = () => attempt(async () => tell("Large value", literal(await get(link))));
    return h("div", null, button(`Show ${number(Math.round(content.bytes / 1_024))} KiB`, show));
  }
  return abridged(content);
}

/** Nothing if the value is absent. @param {string} label @param {unknown} content */
export function labelled(label, content, show = value) {
  return (
    content !== null && content !== undefined && h("div.labelled", { key: label }, h("h3", null, label), show(content))
  );
}
