// Beside the waterfall: the chosen step or, with none chosen, what went into the run and came out.

import { amend, query } from "../core/address.js";
import { h } from "../core/dom.js";
import { elapsed, fromNow, tokenUse, words } from "../core/format.js";
import {
  card,
  code,
  empty,
  facts,
  failure,
  muted,
  notice,
  padded,
  prose,
  runLink,
  status,
  tag,
  tone,
} from "../parts/basics.js";
import { icon } from "../parts/icons.js";
import { labelled } from "../parts/value.js";

/** @type {Record<string, string>} */
const DECISIONS = {
  read: "Reads always go.",
  auto: "Within its grant's limits.",
  ask: "A person decides.",
  draft: "Kept as a draft, and not sent.",
  refuse: "Its capability is disabled.",
  propose: "Only proposed, in a test run.",
};

/** @param {Run} run */
export function runPanel({ input, trigger, answer, output }) {
  const isAnswer = answer !== null && JSON.stringify(answer) === JSON.stringify(output);
  const values = [
    labelled("Answer", answer),
    !isAnswer && labelled("Output", output),
    labelled("Input", input),
    labelled("Trigger", trigger),
  ];
  return card("Input and output", padded(values), muted("Choose a step for its own"));
}

/** @param {LogEvent} event */
function happening({ type, data }) {
  const by = data.decided_by ?? data.by;
  const details = [
    data.attempt && `attempt ${data.attempt}`,
    data.error?.message,
    type === "approval.decided" ? data.status : data.outcome,
    by && `by ${by}`,
    data.comment,
    data.retry_at && Date.parse(data.retry_at) > Date.now() && `again ${fromNow(data.retry_at)}`,
  ];
  return details.filter(Boolean).join(" · ");
}

/** @param {StepHistory} history */
function story({ step, events }) {
  const lines = events.map((event) => {
    const name = event.type.replace("step.", "").replace(".", " ");
    const isSetback = ["retrying", "unresolved", "stalled"].includes(name);
    return h(
      "li",
      { key: event.id, class: isSetback ? "held" : tone(name) },
      h("div", null, h("strong", null, words(name)), " ", muted(prose(happening(event)))),
      muted(`+${elapsed(step.started_at, event.time)}`),
    );
  });
  return h("div.labelled", null, h("h3", null, "History"), h("ol.story", null, lines));
}

/** @param {StepHistory} history @param {number} nowMs */
function stepDetail(history, nowMs) {
  const { step, events } = history;
  /** The field as the step's own events have it. @param {string} name */
  const recorded = (name) => events.find((event) => event.data[name] !== undefined)?.data[name];
  return padded(
    facts({
      Status: status(step.status),
      Type: step.type,
      Tool: step.tool && code(step.tool),
      Model: recorded("model"),
      Template: recorded("template"),
      "Child run": recorded("child_run_id") && runLink(recorded("child_run_id")),
      Attempts: step.attempts,
      Duration: elapsed(step.started_at, step.ended_at, nowMs),
      Tokens: step.tokens && tokenUse(step.tokens),
      Authority: step.decision && [tag(step.decision), " ", muted(DECISIONS[step.decision])],
    }),
    step.kept && notice("idle", "This result was kept from the run that was forked."),
    step.fallback && notice("idle", "No model is configured, so this is the step's fallback."),
    step.error && failure(step.error),
    labelled("Input", step.args ?? recorded("input")),
    labelled("Output", step.output),
    story(history),
  );
}

/** `history` is null for a step that the run had not reached. @param {StepHistory | null} history @param {number} nowMs */
export function stepPanel(history, nowMs) {
  const close = h(
    "button.tool",
    { onclick: () => amend({ step: null }), "aria-label": "Close the step" },
    icon("close"),
  );
  return card(
    `Step ${history?.step.id ?? query("step")}`,
    history ? stepDetail(history, nowMs) : empty("Not reached by this event"),
    close,
  );
}
