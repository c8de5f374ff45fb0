// What can be done to a run: replay, fork and cancel, and giving it what it waits for.

import { go, query } from "../core/address.js";
import { path, post } from "../core/api.js";
import { h } from "../core/dom.js";
import { counted, moment, sentence } from "../core/format.js";
import { indented, typedJson } from "../core/json.js";
import { hasSayOver, mayAct } from "../core/session.js";
import { button, code, notice, prose } from "../parts/basics.js";
import { approvalButtons, resolveButton } from "../parts/decisions.js";
import { ask } from "../parts/dialog.js";
import { jsonField, textField } from "../parts/form.js";
import { toast } from "../parts/toast.js";
import { labelled } from "../parts/value.js";
import { awaited } from "../parts/waits.js";

const SHOWN_WAITS = 3;

/** @param {Agent} agent */
function programEditor({ ir }) {
  const editor = jsonField(
    "Program",
    "ir",
    indented(ir),
    "This is the agent's present one. Edits here are not saved to it.",
  );
  return h(
    "div.optional",
    null,
    h("label", null, h("input", { type: "checkbox", name: "isEdited" }), "With another program"),
    editor,
  );
}

/** @param {import("../parts/form.js").Values} values */
const editedProgram = ({ isEdited, ir }) => (isEdited ? typedJson("Program", ir) : undefined);

/** @param {Run} run @param {Agent} agent */
function replay(run, agent) {
  const content = [
    h("p", null, "Decides the run again from its recorded inputs, and compares. Nothing is called."),
    programEditor(agent),
  ];
  ask({ title: "Replay this run", content, verb: "Replay" }, async (values) => {
    const { divergence } = await post(path`/v1/runs/${run.id}/replay`, { ir: editedProgram(values) });
    if (!divergence) return notice("good", "Every decision comes out the same.");
    return [
      notice("bad", [
        "It diverges",
        divergence.step && [" at ", code(divergence.step)],
        ": ",
        prose(divergence.reason),
      ]),
      labelled("Recorded", divergence.recorded),
      labelled("Replayed", divergence.replayed),
    ];
  });
}

/** @param {Run} run @param {Agent} agent */
function fork(run, agent) {
  const likely = query("step") ?? (run.steps.findLast(({ status }) => status === "failed") ?? run.steps[0])?.id;
  const content = [
    h("p", null, "Starts a new run that keeps the results before a step, and does the rest anew, writes included."),
    textField("From step", "step", { value: likely, required: true, class: "mono" }),
    programEditor(agent),
  ];
  ask({ title: "Fork this run", content, verb: "Fork" }, async (values, once) => {
    const body = { from_step: values.step.trim(), ir: editedProgram(values) };
    const forked = await post(path`/v1/runs/${run.id}/fork`, body, once);
    go(path`#/runs/${forked.id}`);
  });
}

/** @param {Run} run */
function cancel(run) {
  const content = h("p", null, "This also cancels every run that it spawned. A call under way is not recalled.");
  ask({ title: "Cancel this run?", content, verb: "Cancel the run", isDangerous: true }, (_, once) =>
    post(path`/v1/runs/${run.id}/cancel`, {}, once).then(() => toast("Cancelled")),
  );
}

/** @param {Run} run @param {Agent} agent */
export function runButtons(run, agent) {
  return [
    mayAct() && !run.ended_at && button("Cancel", () => cancel(run)),
    agent.ir && button("Replay", () => replay(run, agent)),
    agent.ir && !agent.workstation && mayAct() && agent.status !== "revoked" && button("Fork", () => fork(run, agent)),
  ];
}

/** @param {Run} run @param {Agent} agent @param {Wait} wait @returns {Child} */
function remedy(run, agent, wait) {
  const signal = () =>
    ask(
      { title: `Send the signal ${wait.name}`, content: jsonField("Body", "body", "{}"), verb: "Send" },
      async ({ body }, once) => {
        await post(path`/v1/runs/${run.id}/signals/${wait.name}`, typedJson("Body", body), once);
        toast("Sent");
      },
    );
  if (wait.kind === "signal") return mayAct() && button("Send the signal", signal);
  if (!hasSayOver(agent)) return null;
  if (wait.approval_id) return approvalButtons(wait.approval_id);
  if (wait.kind === "resolution") return resolveButton(run.id, wait.step);
  return wait.kind === "consent" && h("a.button", { href: "#/inbox" }, "Open the inbox");
}

/** @param {Run} run @param {Agent} agent @param {boolean} isPast */
export function waitNotices(run, agent, isPast) {
  const isChosen = (/** @type {Wait} */ wait) => wait.step === query("step");
  const waits = [...run.waiting_for.filter(isChosen), ...run.waiting_for.filter((wait) => !isChosen(wait))];
  const notices = waits.slice(0, SHOWN_WAITS).map((wait) => {
    const cause = wait.reason ?? wait.error?.message;
    const text = [
      wait.step ? code(wait.step) : "The run",
      " waits for ",
      awaited(wait),
      wait.until && ` until ${moment(wait.until)}`,
      cause && h("div.muted", null, prose(sentence(cause))),
    ];
    return notice("held", text, !isPast && remedy(run, agent, wait));
  });
  const more = run.waiting_for.length - SHOWN_WAITS;
  return [notices, more > 0 && h("p.muted", null, `And ${counted(more, "other wait")}. Choose a step to see its own.`)];
}
