// A run's steps against time. Only the rows in sight are drawn, so a run may have any number.

import { amend, query } from "../core/address.js";
import { h } from "../core/dom.js";
import { duration } from "../core/format.js";
import { redraw } from "../core/screen.js";
import { card, empty, muted, tone } from "../parts/basics.js";
import { momentsOf, timeAxis } from "./run-axis.js";
import { cells, inTreeOrder, stretch } from "./run-step-row.js";

/** As in run.css. */
const ROW_PX = 32;
const DRAWN_ROWS = 60;
const ROWS_ABOVE = 10;

/** @type {Record<string, number>} */
const MOVES = { ArrowDown: 1, ArrowUp: -1, PageDown: 15, PageUp: -15, End: Infinity, Home: -Infinity };

/** Calls `compute` again only when given something else. @template Given, Result @param {(given: Given) => Result} compute */
function lastResult(compute) {
  /** @type {{given: Given, result: Result} | undefined} */
  let last;
  return (/** @type {Given} */ given) =>
    (last = last?.given === given ? last : { given, result: compute(given) }).result;
}

/** @param {import("./run-step-row.js").Axis} axis */
function ruler(axis) {
  const lulls = axis.lulls.map(({ fromMs, lengthMs }) =>
    h(
      "span.lull",
      { style: stretch(axis, fromMs, fromMs + lengthMs), title: `${duration(lengthMs)}, drawn short` },
      duration(lengthMs),
    ),
  );
  const ticks = [0, 0.5, 1].map((part) => h("span", null, duration(part * axis.spanMs)));
  return h(
    "div.axis",
    { "aria-hidden": "true" },
    muted("Step"),
    h("div.ticks", null, lulls.length ? lulls : ticks),
    h("span.took", null, "Took"),
  );
}

/** @param {string} id */
function tap(id) {
  amend({ step: id });
  // On a narrow screen the step's panel is below, out of sight.
  const panel = document.querySelector(".trace > :last-child");
  if (panel && panel.getBoundingClientRect().top > innerHeight / 1.5) panel.scrollIntoView({ behavior: "smooth" });
}

/** @param {string} runId */
export function waterfall(runId) {
  let [filter, revealed] = ["", ""];
  const [ordered, moments] = [lastResult(inTreeOrder), lastResult(momentsOf)];
  const byId = lastResult((/** @type {Step[]} */ steps) => new Map(steps.map((step) => [step.id, step])));
  const list = () => document.getElementById(`steps-${runId}`);

  /** Scrolls to a row, once the list has been drawn. @param {number} place */
  function reveal(place) {
    queueMicrotask(() => {
      const { scrollTop = 0, clientHeight = 0 } = list() ?? {};
      list()?.scrollTo(0, Math.min(place * ROW_PX, Math.max(scrollTop, (place + 1) * ROW_PX - clientHeight)));
    });
  }

  /** @param {Step[]} steps */
  function rowsOf(steps) {
    if (!filter) return ordered(steps);
    const found = ordered(steps).filter(({ step }) =>
      `${step.id} ${step.tool ?? step.type} ${step.status}`.toLowerCase().includes(filter),
    );
    return found.map((row) => ({ ...row, depth: 0, label: row.step.id }));
  }

  /** @param {{target: HTMLInputElement}} event */
  function oninput({ target }) {
    filter = target.value.trim().toLowerCase();
    list()?.scrollTo(0, 0);
    redraw();
  }

  /** `whole` has every step so far; those that `shown` has not reached are faint. @param {Run} whole @param {Run} shown @param {number} nowMs */
  return (whole, shown, nowMs) => {
    const [rows, chosenId] = [rowsOf(whole.steps), query("step") ?? ""];
    const axis = timeAxis(moments(whole), whole.ended_at ? Date.parse(whole.ended_at) : Date.now());
    const chosen = rows.findIndex(({ step }) => step.id === chosenId);
    if (chosen >= 0 && (revealed !== chosenId || !list())) reveal(chosen);
    revealed = chosenId;

    const inSight = Math.floor((list()?.scrollTop ?? 0) / ROW_PX);
    const first = Math.max(0, Math.min(inSight - ROWS_ABOVE, rows.length - DRAWN_ROWS));
    const drawn = rows.slice(first, first + DRAWN_ROWS).map((row, offset) => {
      const [{ id }, place] = [row.step, first + offset];
      const step = byId(shown.steps).get(id);
      const option = {
        role: "option",
        "aria-selected": String(place === chosen),
        "aria-posinset": place + 1,
        "aria-setsize": rows.length,
      };
      const look = { class: step ? tone(step.status) : "unreached", style: { top: `${place * ROW_PX}px` } };
      return h(
        "div.step",
        { ...option, ...look, key: id, id: `step-${place}`, onclick: () => tap(id) },
        cells(row, step, axis, nowMs),
      );
    });

    const onkeydown = (/** @type {KeyboardEvent} */ event) => {
      if (!MOVES[event.key]) return;
      event.preventDefault();
      amend({ step: rows[Math.max(0, Math.min(chosen + MOVES[event.key], rows.length - 1))].step.id });
    };
    const active = chosen >= first && chosen < first + DRAWN_ROWS && `step-${chosen}`;
    const listbox = { role: "listbox", tabindex: 0, "aria-label": "Steps", "aria-activedescendant": active };
    const steps = h(
      "div.steps",
      { ...listbox, id: `steps-${runId}`, "data-row": true, onkeydown, onscroll: redraw },
      h("div", { style: { height: `${rows.length * ROW_PX}px` } }, drawn),
    );
    const finder = h("input", {
      type: "search",
      "aria-label": "Filter steps",
      placeholder: "Filter by id, tool or status",
      value: filter,
      oninput,
    });
    return card(
      "Waterfall",
      rows.length ? [ruler(axis), steps] : empty(filter ? "No step matches" : "No step has started"),
      finder,
    );
  };
}
