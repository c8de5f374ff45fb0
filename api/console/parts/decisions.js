// What a person can decide. Each dialog shows the call that it is about, since lists move as they update.

import { get, path, post, request } from "../core/api.js";
import { h } from "../core/dom.js";
import { duration } from "../core/format.js";
import { indented, typedJson } from "../core/json.js";
import { button, code, failure } from "./basics.js";
import { ask } from "./dialog.js";
import { choiceField, jsonField, textField } from "./form.js";
import { attempt, toast } from "./toast.js";
import { labelled, literal } from "./value.js";

/** @param {string} id @param {"Approve" | "Deny"} verb */
async function decideApproval(id, verb) {
  /** @type {Approval} */
  const approval = await get(path`/v1/approvals/${id}`);
  const content = [
    labelled("Arguments", approval.args, literal),
    textField("Comment", "comment", { autofocus: true, placeholder: "Optional" }),
  ];
  ask(
    { title: `${verb} this call to ${approval.tool}?`, content, verb, isDangerous: verb === "Deny" },
    async ({ comment }, once) => {
      await post(path`/v1/approvals/${id}/${verb.toLowerCase()}`, { comment }, once);
      toast(verb === "Deny" ? "Denied" : "Approved");
    },
  );
}

/** @param {string} id */
export function approvalButtons(id) {
  return [
    button("Deny", () => attempt(() => decideApproval(id, "Deny"))),
    button("Approve", () => attempt(() => decideApproval(id, "Approve")), "primary"),
  ];
}

/** @param {string} id */
async function sendDraft(id) {
  /** @type {Draft} */
  const draft = await get(path`/v1/drafts/${id}`);
  const content = jsonField(
    "Arguments",
    "args",
    indented(draft.args),
    "The call is made once, in your name, with your edits.",
  );
  ask({ title: `Send this draft to ${draft.tool}?`, content, verb: "Send" }, async ({ args }, once) => {
    const sent = await post(path`/v1/drafts/${id}/send`, { args: typedJson("Arguments", args) ?? {} }, once);
    /** @type {Run} */
    const run = await get(path`/v1/runs/${sent.sent_run_id}`);
    toast(run.status === "completed" ? "Sent" : `The draft's run is ${run.status}. ${run.error?.message ?? ""}`);
  });
}

/** @param {Draft} draft */
export function draftButtons({ id, tool, args }) {
  const question = {
    title: `Discard this draft to ${tool}?`,
    content: labelled("Arguments", args, literal),
    verb: "Discard",
    isDangerous: true,
  };
  return [
    button("Discard", () =>
      ask(question, () => request("DELETE", path`/v1/drafts/${id}`).then(() => toast("Discarded"))),
    ),
    button("Review and send", () => attempt(() => sendDraft(id)), "primary"),
  ];
}

/** @param {Consent} consent */
export function consentTerms({ parent_type, child_type, user_id, ttl_ms }) {
  const term = ttl_ms ? `for ${duration(ttl_ms)}` : "until it is revoked";
  return h(
    "p",
    null,
    "Lets ",
    code(parent_type),
    " spawn ",
    code(child_type),
    user_id && ` on behalf of ${user_id}`,
    `, ${term}.`,
  );
}

/** @param {Consent} consent */
export function consentButtons(consent) {
  /** @param {string} verb @param {string} route @param {string} done */
  const decide = (verb, route, done) => () =>
    ask(
      { title: `${verb} this consent?`, content: consentTerms(consent), verb, isDangerous: route === "revoke" },
      (_, once) => post(path`/v1/consents/${consent.id}/${route}`, {}, once).then(() => toast(done)),
    );
  return [
    button("Refuse", decide("Refuse", "revoke", "Refused")),
    button("Grant", decide("Grant", "grant", "Granted"), "primary"),
  ];
}

/** The answer names the attempt that was shown, so it cannot settle a later one. @param {string} run @param {string | null} step */
async function resolve(run, step) {
  /** @type {Timeline} */
  const timeline = await get(path`/v1/runs/${run}/timeline`);
  const wait = timeline.run.waiting_for.find((wait) => wait.kind === "resolution" && wait.step === step);
  if (!wait) return toast("That has just been settled");
  const { tool, error } = wait;
  const content = [
    error && failure(error),
    choiceField("Outcome", "outcome", [
      ["done", "It took effect: go on"],
      ["retry", "It did not: send it again"],
      ["failed", "It did not: fail the step"],
    ]),
    jsonField("Output", "output", "", "JSON for later steps to see, if it took effect."),
  ];
  const title = `What became of ${tool ? `the call to ${tool}` : "the launch"}?`;
  ask({ title, content, verb: "Resolve" }, async ({ outcome, output }, once) => {
    const body = { step, attempt: wait.attempt, outcome, output: typedJson("Output", output) };
    await post(path`/v1/runs/${run}/resolve`, body, once);
    toast("Resolved");
  });
}

/** @param {string} run @param {string | null} step */
export function resolveButton(run, step) {
  return button("Resolve", () => attempt(() => resolve(run, step)), "primary");
}
