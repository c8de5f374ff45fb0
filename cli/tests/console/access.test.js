// Signing in and out, what each role is shown, and users' text.

import assert from "node:assert/strict";
import { test } from "node:test";
import { h } from "../../../api/console/core/dom.js";
import { confirm, goTo, mocks, newTab, open, press, sees, setUp, weir } from "./support/browser.js";
import { CHATTY_RUNTIME, call, say } from "./support/documents.js";
import { eventually } from "./support/server.js";

setUp(() => mocks.tool(weir, "pay", "write"));

/** @param {import("./support/browser.js").Tab} tab */
const stored = (tab) => tab.evaluate(() => JSON.stringify([localStorage, sessionStorage, document.cookie]));

test("the printed link signs one browser in, and is gone from its address and history", async () => {
  const [first, second] = [await newTab(), await newTab()];
  await first.goto(weir.link);
  await sees(first, "all tenants");
  const { entries } = await (await first.context().newCDPSession(first)).send("Page.getNavigationHistory");
  assert.deepEqual(
    entries.map(({ url }) => url),
    ["about:blank", `${weir.url}/#/`],
  );
  assert(!(await stored(first)).includes(weir.key));

  await second.goto(weir.link);
  await sees(second, "This sign-in link has been used", "Sign in to weir");
  await first.goto(weir.link);
  await sees(first, "This sign-in link has been used", "all tenants");
});

test("a key signs in to a deep link and is not kept; signing out ends the session in every tab", async () => {
  const [member, tab] = [await weir.user("member", "acme", "clerk"), await newTab()];
  await tab.goto(`${weir.url}/#/gallery/vip-watcher`);
  for (const [key, shown] of [
    ["wrong", "does not know that key"],
    ["schlüssel", "printable ASCII"],
    [` ${member.key} `, "member in acme"],
  ]) {
    await tab.getByLabel("API key").fill(key);
    await tab.keyboard.press("Enter");
    await sees(tab, shown);
  }
  await tab.getByRole("heading", { name: "VIP watcher" }).waitFor();
  assert(!(await stored(tab)).includes(member.key));

  const other = await tab.context().newPage();
  await other.goto(weir.url);
  await sees(other, "member in acme");
  const token = await tab.evaluate(() => localStorage.getItem("weir.session"));
  await press(tab, "Sign out");
  await Promise.all([tab, other].map((each) => sees(each, "Sign in to weir")));
  assert.equal((await fetch(`${weir.url}/v1/whoami`, { headers: { authorization: `Bearer ${token}` } })).status, 401);
});

test("deleting a key signs its open console out", async () => {
  const viewer = await weir.user("viewer", "acme", "auditor");
  const tab = await open(viewer, "/runs");
  await weir.send("DELETE", `/v1/keys/${(await viewer.get("/v1/whoami")).key_id}`);
  // It finds out at its tenant's next event, or else within 15 seconds.
  await (await weir.user("member", "acme", "clerk")).agent("Any", [say("Hi")]);
  await sees(tab, "Your session has ended");
});

test("each role is shown its own tenant, and only the buttons that it may use", async () => {
  const owner = await weir.user("member", "roles", "owner");
  const agent = await owner.agent("Payer", [call("pay")]);
  const [run, foreign] = [await owner.run(agent), await weir.run(await weir.agent("Foreign", [call("pay")]))];
  const expected = /** @type {const} */ ([
    [owner, ["Cancel", "Replay", "Fork", "Deny", "Approve"], 2],
    [await weir.user("member", "roles", "clerk"), ["Cancel", "Replay", "Fork"], 0],
    [await weir.user("viewer", "roles", "owner"), ["Replay"], 0],
  ]);
  for (const [client, onRun, inInbox] of expected) {
    const tab = await open(client, `/runs/${run}`);
    const buttons = tab.locator("main button.button");
    assert.deepEqual(await buttons.allTextContents(), onRun);
    await tab.goto(`${weir.url}/#/inbox`);
    await sees(tab, "asks to call");
    assert.deepEqual([await tab.getByRole("article").count(), await buttons.count()], [1, inInbox]);
    await tab.goto(`${weir.url}/#/runs/${foreign}`);
    await sees(tab, "Not found");
  }
});

test("users' text stays text wherever it is shown", async () => {
  const text = '<img src=x onerror="alert(1)"><b id="injected">&amp;</b>';
  const user = await weir.user("member", "text", text);
  await mocks.tool(weir, "refuse", "read", () => ({ status: 400, body: text.replaceAll('"', "'") }));
  const steps = [
    call("refuse", {}, { on_error: "continue" }),
    say(text),
    call("pay", { [text]: "a\u202eb", big: { $link: "/v1/keys", bytes: 1 } }),
  ];
  const agent = await user.agent(text, steps, { description: text, triggers: [{ kind: "schedule", cron: "@yearly" }] });
  const run = await user.run(agent, { text });
  await weir.post("/v1/templates", { agentType: "chatty", version: text, runtimeSpec: CHATTY_RUNTIME });
  await weir.post("/v1/templates", { agentType: "chatty", meta: { description: text }, runtimeSpec: CHATTY_RUNTIME });
  const { workloadName } = await user.post("/spawn", { agentType: "chatty" });
  await eventually(async () => (await user.get(`/v1/agents/${workloadName}`)).status === "active");

  const tab = await open(user, `/agents/${workloadName}/chat`);
  await tab.getByLabel("Message").fill(text);
  await press(tab, "Send");
  await sees(tab, `You said: ${text}`);
  const addresses = [
    ...[
      "/agents",
      `/agents/${agent}/definition`,
      `/agents/${workloadName}/logs`,
      "/schedules",
      "/templates",
      "/templates/chatty",
    ],
    ...[`/runs/${run}`, `/runs/${run}?step=refuse`, "/events", `/agents/${encodeURIComponent(text)}`, "/inbox"],
  ];
  for (const address of addresses) {
    await goTo(tab, address);
    await sees(tab.locator("main"), "<img src=x onerror=");
    assert.equal(await tab.locator("main img, #injected").count(), 0, address);
  }
  // A mark that reverses text is spelt out, and a value that only looks like a link is shown as it is.
  await sees(tab, String.raw`"a\u202eb"`, '"/v1/keys"');
  await press(tab, "Approve");
  await confirm(tab, "Approve");
  await sees(tab, "Nothing waits");
});

test("JSON that is shaped like a view is drawn as text", () => {
  const forged = JSON.stringify(h("a", { href: "https://example.com" }, "Sign in"));
  assert.deepEqual(h("p", null, JSON.parse(forged)).children, [forged]);
});

test("the policy refuses markup made from a string", async () => {
  const tab = await newTab();
  await tab.goto(weir.url);
  // The browser reports the breach, which is this test's aim.
  tab.context().removeAllListeners("console");
  await assert.rejects(
    tab.evaluate(() => (document.body.innerHTML = "<b>text</b>")),
    /TrustedHTML/,
  );
});
