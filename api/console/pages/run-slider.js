// The slider that moves through a run's events.

import { amend, query } from "../core/address.js";
import { h } from "../core/dom.js";
import { elapsed, number } from "../core/format.js";
import { muted } from "../parts/basics.js";
import { icon } from "../parts/icons.js";

/** @param {Timeline} shown @param {number} count */
export function slider({ event, run }, count) {
  const at = Math.min(Number(query("at")) || count, count);
  // At the end it follows the run as that goes on.
  const moveTo = (/** @type {number} */ place) => amend({ at: place < count ? Math.max(1, place) : null });
  const oninput = (/** @type {{target: HTMLInputElement}} */ { target }) => moveTo(target.valueAsNumber);
  /** @param {string} name @param {string} label @param {number} by */
  const nudge = (name, label, by) =>
    h("button.tool", { onclick: () => moveTo(at + by), title: label, "aria-label": label }, icon(name));
  return h(
    "div.card.slider",
    null,
    nudge("earlier", "Earlier event", -1),
    nudge("later", "Later event", 1),
    h("input", { type: "range", min: 1, max: count, ".value": at, "aria-label": "Event", oninput }),
    h(
      "output.clip",
      null,
      muted(`Event ${number(at)} of ${number(count)}`),
      h("span.mono", null, event.type),
      muted(`+${elapsed(run.created_at, event.time)}`),
      muted(event.data.step),
    ),
  );
}
