// What a member can do to an agent.

import { go } from "../core/address.js";
import { path, post, request } from "../core/api.js";
import { h } from "../core/dom.js";
import { typedJson } from "../core/json.js";
import { refresh } from "../core/screen.js";
import { mayAct } from "../core/session.js";
import { button } from "../parts/basics.js";
import { ask, tell } from "../parts/dialog.js";
import { jsonField } from "../parts/form.js";
import { attempt, toast } from "../parts/toast.js";
import { predictionView, testRun, testRunFields } from "../parts/trials.js";

/** @param {Agent} agent */
export function agentButtons({ id, name, status, ir, workstation }) {
  if (!mayAct() || ["completed", "failed", "revoked"].includes(status)) return null;
  const route = path`/v1/agents/${id}`;
  const start = () =>
    ask(
      { title: `Run ${name}`, content: jsonField("Input", "input", "{}"), verb: "Start the run" },
      async ({ input }, once) => {
        go(path`#/runs/${(await post(`${route}/runs`, { input: typedJson("Input", input) }, once)).id}`);
      },
    );
  const dryRun = () => attempt(async () => tell(`Dry run of ${name}`, predictionView(await post(`${route}/dry-run`))));
  const test = () =>
    ask({ title: `Test run of ${name}`, content: testRunFields(), verb: "Start the test" }, (values, once) =>
      testRun(id, values, once),
    );
  const revoke = () => {
    const content = h(
      "p",
      null,
      "This cancels its runs, and ends it and every agent below it for good. Its history stays.",
    );
    ask({ title: `Revoke ${name}?`, content, verb: "Revoke", isDangerous: true }, () =>
      request("DELETE", route).then(() => toast("Revoked")),
    );
  };
  const change = (/** @type {string} */ verb) => () => attempt(() => post(`${route}/${verb}`).then(refresh));
  const isProgram = ir && !workstation;
  return [
    button("Revoke", revoke),
    status === "paused" && button("Resume", change("resume"), "primary"),
    status === "active" && button("Pause", change("pause")),
    isProgram && button("Dry run", dryRun),
    isProgram && status === "active" && [button("Test run", test), button("Run", start, "primary")],
  ];
}
