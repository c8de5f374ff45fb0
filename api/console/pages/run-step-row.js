// The waterfall's rows: their order, and what each shows.

import { h } from "../core/dom.js";
import { elapsed, shortNumber } from "../core/format.js";
import { tag, tone } from "../parts/basics.js";
import { icon } from "../parts/icons.js";

const INDENT_PX = 14;

/** @typedef {{step: Step, depth: number, label: string, holdsOthers: boolean}} Row */
/** @typedef {ReturnType<typeof import("./run-axis.js").timeAxis>} Axis */

/** Each step under the one that holds it: `pages[2].fetch` is `[2] fetch` under `pages`. @param {Step[]} steps */
export function inTreeOrder(steps) {
  /** @type {Map<string, {step: Step, label: string}[]>} */
  const inside = new Map([["", []]]);
  for (const step of steps) {
    const [, owner, round, name] = step.id.match(/^(.*?)(\[\d+\])?\.([^.]*)$/) ?? [];
    const siblings = inside.get(owner);
    (siblings ?? inside.get(""))?.push({ step, label: siblings ? `${round ?? ""} ${name}`.trim() : step.id });
    inside.set(step.id, []);
  }
  /** @param {string} owner @param {number} depth @returns {Row[]} */
  const rows = (owner, depth) =>
    (inside.get(owner) ?? []).flatMap((row) => {
      const inner = rows(row.step.id, depth + 1);
      return [{ ...row, depth, holdsOthers: inner.length > 0 }, ...inner];
    });
  return rows("", 0);
}

/** The style of what stretches between two times. @param {Axis} axis @param {number} fromMs @param {number} toMs */
export function stretch({ place }, fromMs, toMs) {
  return { left: `${100 * place(fromMs)}%`, width: `${100 * Math.max(0, place(toMs) - place(fromMs))}%` };
}

/** @param {Step} step */
function marks({ id, tool, type, decision, attempts, tokens, kept }) {
  return [
    h("span.muted.clip.wide", null, tool && !id.endsWith(tool) ? tool : type),
    decision && decision !== "read" && tag(decision),
    attempts > 1 && tag("waiting", `×${attempts}`),
    tokens && tag("tokens", `${shortNumber(tokens.input + tokens.output)} tok`),
    kept && tag("kept"),
  ];
}

/** `step` is as it stood at `nowMs`, if the run had reached it. @param {Row} row @param {Step | undefined} step @param {Axis} axis @param {number} nowMs */
export function cells({ step: { id }, depth, label, holdsOthers }, step, axis, nowMs) {
  const name = [icon(step ? tone(step.status) : "idle"), h("span.clip.label", null, label), step && marks(step)];
  const shape = [holdsOthers && "holder", step?.type === "turn" && "turn", !step?.ended_at && "open"];
  const bar = step && stretch(axis, Date.parse(step.started_at), step.ended_at ? Date.parse(step.ended_at) : nowMs);
  return [
    h("div.step-name", { title: id, style: { paddingLeft: `${depth * INDENT_PX}px` } }, name),
    h(
      "div.track",
      null,
      h("span.unseen", null, step?.status ?? "not reached"),
      axis.lulls.map(({ fromMs, lengthMs }) => h("span.lull", { style: stretch(axis, fromMs, fromMs + lengthMs) })),
      bar && h("i", { class: shape.filter(Boolean).join(" "), style: bar }),
    ),
    h(
      "span.took",
      null,
      step && (step.status === "skipped" ? "skipped" : elapsed(step.started_at, step.ended_at, nowMs)),
    ),
  ];
}
