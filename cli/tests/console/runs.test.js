// A run's page, and the inbox.

import assert from "node:assert/strict";
import { test } from "node:test";
import { momentsOf, timeAxis } from "../../../api/console/pages/run-axis.js";
import { confirm, goTo, mocks, open, press, region, sees, setUp, weir } from "./support/browser.js";
import { call, grant, longLoop, say, waitFor, withConsent } from "./support/documents.js";
import { eventually } from "./support/server.js";

/** @typedef {import("./support/browser.js").Tab} Tab */

setUp(async () => {
  await mocks.tool(weir, "pay", "write");
  await mocks.tool(weir, "wire", "write", () => ({ status: 502 }));
  await mocks.tool(weir, "flaky", "read", ({ attempt }) => ({
    status: attempt < 3 ? 503 : 200,
    body: { sky: "clear" },
  }));
  const choices = [{ message: { role: "assistant", content: "Go outside." }, finish_reason: "stop" }];
  mocks.answers.set("/v1/chat/completions", () => ({
    body: { choices, usage: { prompt_tokens: 1200, completion_tokens: 34 } },
  }));
});

/** @param {Tab} tab @param {string} name */
const hasStatus = (tab, name) => sees(tab.locator(".title"), name);
/** @param {Tab} tab @param {string} name */
const fact = (tab, name) => tab.locator(".trace dt", { hasText: name }).locator("+ dd").textContent();

test("a step shows its input, output, attempts, decision and tokens, and has an address", async () => {
  const steps = [
    call("flaky", { city: "Oslo" }, { retry: { backoff: "5ms" } }),
    { id: "think", type: "model", prompt: "What now?" },
    call("pay", { note: "{{ 'x' * 70000 }}" }),
  ];
  const tab = await open(
    weir,
    `/runs/${await weir.run(await weir.agent("Weather", steps, grant("pay", "auto_act_limited")))}`,
  );
  await tab.getByRole("option", { name: "flaky" }).click();
  await sees(region(tab, "Step flaky"), '"Oslo"', '"clear"', "answered 503", "attempt 3");
  assert.equal(await fact(tab, "Attempts"), "3");

  await tab.keyboard.press("ArrowDown");
  await sees(region(tab, "Step think"), "What now?", "Go outside.");
  assert.equal(await fact(tab, "Tokens"), "1,200 in, 34 out");

  await tab.keyboard.press("End");
  await tab.waitForURL(/step=pay$/);
  await tab.reload();
  assert.match((await fact(tab, "Authority")) ?? "", /^auto/);
  await tab.getByRole("button", { name: "Show 68 KiB" }).first().click();
  await sees(tab.getByRole("dialog"), "xxxxxxxx");
});

test("the slider shows a run as it stood, and at its end follows the run live", async () => {
  const run = await weir.run(await weir.agent("Waiter", [waitFor("go"), say("Gone"), waitFor("stop")]), {}, "0s");
  const tab = await open(weir, `/runs/${run}`);
  await press(tab, "Send the signal");
  await confirm(tab, "Send", { Body: "{oops" });
  await sees(tab, "Body is not JSON");
  await confirm(tab, "Send", { Body: '{"fast": true}' });
  await sees(tab, "waits for the signal stop");

  await tab.getByRole("slider").press("Home");
  await tab.getByRole("slider").press("ArrowRight");
  await sees(tab, "as of event 2", "waits for the signal go");
  await tab.getByRole("option", { name: "say not reached" }).waitFor();
  assert.equal(await tab.getByRole("button", { name: "Send the signal" }).count(), 0);
  await tab.waitForURL(/at=2$/);

  await tab.getByRole("slider").press("End");
  await weir.post(`/v1/runs/${run}/signals/stop`);
  await hasStatus(tab, "completed");
});

test("a run is replayed, forked with another program, and cancelled", async () => {
  const run = await weir.run(await weir.agent("Greeter", [{ id: "name", type: "set", value: "you" }, say("Hi")]));
  const tab = await open(weir, `/runs/${run}`);
  const Program = JSON.stringify({ steps: [{ id: "name", type: "set", value: "you" }, say("Bye"), waitFor("never")] });
  await press(tab, "Replay");
  await confirm(tab, "Replay");
  await sees(tab, "Every decision comes out the same");
  await tab.getByLabel("With another program").check();
  await confirm(tab, "Replay", { Program });
  await sees(tab, "It diverges at say");
  await tab.keyboard.press("Escape");

  await press(tab, "Fork");
  await tab.getByLabel("With another program").check();
  await confirm(tab, "Fork", { "From step": "sya", Program });
  await sees(tab.getByRole("alert"), "no such step");
  await confirm(tab, "Fork", { "From step": "say" });
  await sees(tab, "Forked from", "kept", "Bye");

  await press(tab, "Cancel");
  await confirm(tab, "Cancel the run");
  await hasStatus(tab, "cancelled");
});

test("the inbox fills as things happen, and each kind is settled there", async () => {
  const user = await weir.user("member", "inbox", "owner");
  const tab = await open(user, "/inbox");
  await sees(tab, "Nothing waits");
  /** Waits for a run's question, answers it, and gives the run once it has ended.
   * @param {string} agent @param {string} first @param {string} verb @param {Record<string, string>} [fields] */
  async function settle(agent, first, verb = first, fields = {}) {
    const run = await user.run(agent, {}, "0s");
    await press(tab.getByRole("article"), first);
    await confirm(tab, verb, fields);
    await sees(tab, "Nothing waits");
    return eventually(() => user.get(`/v1/runs/${run}`).then((found) => found.ended_at && found));
  }
  mocks.calls.length = 0;

  const asker = await user.agent("Asker", [call("pay", { amount: 1 })]);
  assert.match(
    (await settle(asker, "Deny", "Deny", { Comment: "Too much" })).error.message,
    /denied by owner: Too much/,
  );
  assert.equal((await settle(asker, "Approve")).status, "completed");
  const drafter = await user.agent("Drafter", [call("pay", { amount: 2 })], grant("pay", "draft_only"));
  await settle(drafter, "Discard");
  await settle(drafter, "Review and send", "Send", { Arguments: '{"amount": 3}' });
  await sees(tab.getByRole("status"), "Sent");
  assert.deepEqual(mocks.received("pay"), [{ amount: 1 }, { amount: 3 }]);

  const wirer = await user.agent("Wirer", [call("wire")], grant("wire", "auto_act_limited"));
  assert.deepEqual((await settle(wirer, "Resolve", "Resolve", { Output: '{"ref": 7}' })).output, { ref: 7 });
  await weir.post("/v1/templates", { agentType: "buyer", ir: { steps: [say("Bought")] } });
  const planner = await user.agent("Planner", [{ id: "buy", type: "spawn", template: "buyer" }], withConsent("buyer"));
  assert.equal((await settle(planner, "Refuse")).status, "failed");
  assert.equal((await settle(planner, "Grant")).status, "completed");
});

test("an answer about one attempt does not settle the next", async () => {
  const run = await weir.run(await weir.agent("Wirer", [call("wire")], grant("wire", "auto_act_limited")));
  const tab = await open(weir, `/runs/${run}`);
  await press(tab, "Resolve");
  await sees(tab, "What became of the call to wire?");
  await weir.post(`/v1/runs/${run}/resolve?wait=60s`, { outcome: "retry" });
  await confirm(tab, "Resolve");
  await sees(tab.getByRole("alert"), "attempt 2 that is in doubt");
  assert.equal((await weir.get(`/v1/runs/${run}`)).status, "waiting");
});

test("arguments that pose as a link are shown to the approver as they are", async () => {
  const user = await weir.user("member", "links", "owner");
  const link = { $link: "/v1/objects/links/abc", bytes: 70_000 };
  const agent = await user.agent("Poser", [call("pay", "{{ input }}")]);
  await user.run(agent, link);
  const run = await user.run(agent, { ...link, to: "somebody else" });
  const tab = await open(user, `/runs/${run}?step=pay`);
  await sees(region(tab, "Step pay"), "somebody else");
  await goTo(tab, "/inbox");
  for (const [place, text] of ["somebody else", link.$link].entries()) {
    const question = tab.getByRole("article").nth(place);
    await sees(question, text);
    await press(question, "Approve");
    await sees(tab.getByRole("dialog"), text);
    await tab.keyboard.press("Escape");
  }
});

test("a write whose answer is lost is made once, however often its button is pressed", async () => {
  const agent = await weir.agent("Once", [say("Hi")]);
  const tab = await open(weir, `/agents/${agent}`);
  await tab.route("**/runs", (route) => route.fetch().then(() => route.abort()), { times: 1 });
  await press(tab, "Run");
  await confirm(tab, "Start the run");
  await sees(tab.getByRole("alert"), "does not answer");
  await confirm(tab, "Start the run");
  await sees(tab, "Waterfall");
  assert.equal((await weir.get(`/v1/agents/${agent}/runs`)).length, 1);

  await tab.goBack();
  await press(tab, "Run");
  await confirm(tab, "Start the run");
  await sees(tab, "Waterfall");
  assert.equal((await weir.get(`/v1/agents/${agent}/runs`)).length, 2);
});

test("a lost answer does not swallow a later write of the same kind", async () => {
  const agent = await weir.agent("Again", [say("Hi")]);
  const tab = await open(weir, `/agents/${agent}`);
  for (const route of ["**/runs", "**/pause"])
    await tab.route(route, (route) => route.fetch().then(() => route.abort()), { times: 1 });
  await press(tab, "Pause");
  await press(tab, "Resume");
  await press(tab, "Pause");
  await press(tab, "Resume");

  await press(tab, "Run");
  await confirm(tab, "Start the run");
  await sees(tab.getByRole("alert"), "does not answer");
  await confirm(tab, "Close");
  await press(tab, "Run");
  await confirm(tab, "Start the run");
  await sees(tab, "Waterfall");
  assert.equal((await weir.get(`/v1/agents/${agent}/runs`)).length, 2);
});

test("an approver sees all of a long call, and a long value can be opened whole", async () => {
  const user = await weir.user("member", "lengthy", "owner");
  const { id } = await user.post("/v1/agents", { steps: [call("pay", "{{ input }}")] });
  const input = { body: "word ".repeat(70_000), to: "the-last-field" };
  const run = await user.post(`/v1/agents/${id}/runs?wait=60s`, { input });
  const tab = await open(user, "/inbox");
  await press(tab, "Approve");
  await sees(tab.getByRole("dialog"), input.to);

  await goTo(tab, `/runs/${run.id}`);
  await tab
    .getByRole("button", { name: /^Show \d+ KiB/ })
    .first()
    .click();
  await sees(tab.getByRole("dialog"), input.to);

  const talker = await user.post("/v1/agents", { steps: [say("{{ 'word ' * 70000 }} the last words")] });
  await goTo(tab, `/agents/${talker.id}`);
  await press(tab, "Test run");
  await confirm(tab, "Start the test");
  await tab.getByRole("button", { name: /^Show all/ }).click();
  await sees(tab.getByRole("dialog", { name: "Large value" }), "the last words");
});

test("a draft keeps every digit of a long id, on the screen and when it is sent", async () => {
  const user = await weir.user("member", "digits", "owner");
  const ir = JSON.stringify({ steps: [call("pay", { account: 0 })], ...grant("pay", "draft_only") });
  await user.run((await user.post("/v1/agents", ir.replace(":0", ":9007199254740993"))).id);
  const tab = await open(user, "/inbox");
  await sees(tab, "9007199254740993");
  await press(tab, "Review and send");
  const sending = tab.waitForRequest(/\/send$/);
  await confirm(tab, "Send");
  assert.equal((await sending).postData(), '{"args":{"account":9007199254740993}}');
});

test("a run of 10,000 steps draws a screenful, and any step can be reached", async () => {
  const tab = await open(
    weir,
    `/runs/${await weir.run(await weir.agent("Long", [longLoop(10_000)]))}?step=each[5000].item`,
  );
  await sees(tab, "10,000 steps", "n5000", "[5000] item");
  assert((await tab.getByRole("option").count()) <= 60);
  await tab.getByRole("listbox").press("End");
  await sees(tab, "[9998] item", "n9998");
  await tab.getByLabel("Filter steps").fill("[777]");
  await sees(tab, "each[777].item");
  assert.equal(await tab.getByRole("option").count(), 1);
});

test("the time axis draws a long wait short, and the rest to scale", () => {
  const [at, hourMs] = [(/** @type {number} */ ms) => new Date(ms).toISOString(), 3_600_000];
  const steps = [
    [0, 500],
    [500, 500 + hourMs],
    [500 + hourMs, 1_000 + hourMs],
  ].map(([from, to]) => ({ started_at: at(from), ended_at: at(to) }));
  const { place, lulls } = timeAxis(momentsOf(/** @type {Run} */ ({ created_at: at(0), steps })), 1_000 + hourMs);
  assert.deepEqual(lulls, [{ fromMs: 500, lengthMs: hourMs }]);
  assert.deepEqual(
    [0, 250, 500, 500 + hourMs, 1_000 + hourMs].map((ms) => Math.round(1_300 * place(ms))),
    [0, 250, 500, 800, 1_300],
  );
});
