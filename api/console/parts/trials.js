// Dry runs and test runs, for the gallery and for any agent.

import { path, post } from "../core/api.js";
import { h } from "../core/dom.js";
import { sentence } from "../core/format.js";
import { typedJson } from "../core/json.js";
import { code, failure, muted, notice, prose, runLink, status, tag } from "./basics.js";
import { jsonField, textField } from "./form.js";
import { table } from "./table.js";
import { labelled } from "./value.js";

/** @param {{step: string, tool: string | null, decision: string}[]} calls */
function callTable(calls) {
  if (!calls.length) return h("p", null, muted("It makes no calls."));
  const rows = table(calls, ({ step, tool }) => `${step} ${tool}`, [
    ["Step", ({ step }) => code(step)],
    ["Tool", ({ tool }) => tool, "fill"],
    ["Decision", ({ decision }) => tag(decision), "end"],
  ]);
  return h("div.card", null, rows);
}

/** @param {Prediction} prediction */
export function predictionView({ effects, would_auto_reply, warnings }) {
  return [
    callTable(effects),
    h("p", null, would_auto_reply ? "It would reply in threads unasked." : "It would not reply in threads unasked."),
    warnings.map((warning) => notice("held", prose(sentence(warning)))),
  ];
}

export function testRunFields() {
  return [
    textField("Prompt", "prompt", { hint: "Reads are made. Writes and spawns are only proposed." }),
    jsonField("Input", "input", "{}"),
  ];
}

/**
 * Makes a test run, and gives a view of it.
 * @param {string} agent @param {import("./form.js").Values} values @param {import("./form.js").Once} once
 */
export async function testRun(agent, { prompt, input }, once) {
  const body = { prompt: prompt || undefined, input: typedJson("Input", input) };
  /** @type {Run} */
  const run = await post(path`/v1/agents/${agent}/test-run`, body, once);
  const calls = run.steps.flatMap(({ id, tool, decision }) => (decision ? [{ step: id, tool, decision }] : []));
  return [
    h("p", null, status(run.status), " Test run ", runLink(run.id)),
    run.error && failure(run.error),
    labelled("Answer", run.answer),
    callTable(calls),
  ];
}
