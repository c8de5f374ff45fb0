// Shortcuts that work on every page.

import { go } from "./core/address.js";
import { h } from "./core/dom.js";
import { openFinder } from "./finder.js";
import { tell } from "./parts/dialog.js";
import { SECTIONS } from "./sections.js";

export function showShortcuts() {
  const shortcuts = [
    ["/", "Go to a page, an agent or a run"],
    ["j k", "Next or previous row"],
    ["↓ ↑", "Next or previous step, in a run's steps"],
    ["← →", "Earlier or later event, on a run's slider"],
    ...SECTIONS.map(({ key, label }) => [`g ${key}`, label]),
    ["?", "This list"],
  ];
  const rows = shortcuts.map(([keys, meaning]) => [
    h(
      "dt",
      null,
      keys.split(" ").map((key) => h("kbd", null, key)),
    ),
    h("dd", null, meaning),
  ]);
  tell("Keyboard shortcuts", h("dl.shortcuts", null, rows));
}

/** @param {number} by */
function moveAmongRows(by) {
  const rows = /** @type {HTMLElement[]} */ ([...document.querySelectorAll("main [data-row]")]);
  const place = rows.findIndex((row) => row.contains(document.activeElement));
  rows[Math.max(0, place + by)]?.focus();
}

/** @type {Record<string, () => void>} */
const ACTIONS = { "/": () => openFinder(), "?": showShortcuts, j: () => moveAmongRows(1), k: () => moveAmongRows(-1) };

export function listenForKeys() {
  let followsG = false;
  addEventListener("keydown", (event) => {
    const isTyping = /** @type {Element} */ (event.target).matches?.("input:not([type=range]), textarea, select");
    if (isTyping || event.ctrlKey || event.metaKey || event.altKey || document.querySelector("dialog[open]")) return;
    const section = followsG && SECTIONS.find(({ key }) => key === event.key);
    const action = section ? () => go(`#/${section.name}`) : ACTIONS[event.key];
    followsG = !section && event.key === "g";
    if (!action) return;
    event.preventDefault();
    action();
  });
}
