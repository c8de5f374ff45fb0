// Agents, templates and the gallery; live updates, the keyboard and the theme.

import assert from "node:assert/strict";
import { test } from "node:test";
import { confirm, open, press, region, sees, setUp, weir } from "./support/browser.js";
import { say, waitFor } from "./support/documents.js";
import { eventually } from "./support/server.js";

setUp();

test("a curated agent is dry-run, installed with its parameters, and test-run", async () => {
  const user = await weir.user("member", "gallery", "owner");
  const tab = await open(user, "/gallery");
  await tab.getByRole("link", { name: "VIP watcher" }).click();
  await tab.getByLabel("Timezone").fill("Europe/Olso");
  await press(tab, "Dry run");
  await sees(tab.getByRole("alert"), "is not an IANA time zone");
  await tab.getByLabel("Timezone").fill("Europe/Oslo");
  await tab.getByLabel("Name", { exact: true }).fill("My watcher");
  await press(tab, "Dry run");
  await sees(region(tab, "What it would do").getByRole("row", { name: "create_task" }), "ask");
  assert.deepEqual(await user.get("/v1/agents"), []);

  await press(tab, "Install");
  await tab.getByLabel("Prompt").fill("Please send the forecast");
  await press(tab, "Test run");
  await sees(region(tab, "Test").getByRole("row", { name: "get_message" }), "read");
  const [agent] = await user.get("/v1/agents");
  assert.deepEqual([agent.name, agent.ir.params.properties.timezone.default], ["My watcher", "Europe/Oslo"]);
  assert.deepEqual(
    (await user.get("/v1/runs")).map((/** @type {Run} */ run) => run.mode),
    ["test"],
  );
});

test("every curated agent's form is good as it stands", async () => {
  const tab = await open(weir, "/gallery");
  for (const { id, title } of await weir.get("/v1/agent-templates")) {
    await tab.goto(`${weir.url}/#/gallery/${id}`);
    await tab.getByRole("heading", { name: title, level: 1 }).waitFor();
    await press(tab, "Dry run");
    await sees(tab, "reply in threads unasked");
  }
});

test("a template's revisions are compared, and it is spawned, disabled and found again", async () => {
  for (const text of ["first", "second", "third"])
    await weir.post("/v1/templates", { agentType: "echo.v", ir: { steps: [say(text)] } });
  const tab = await open(weir, "/templates/echo.v");
  const changed = async () =>
    (await tab.locator("del, ins").allTextContents())
      .join("")
      .replace(/\W+|text/g, " ")
      .trim()
      .split(/ +/);
  assert.deepEqual(await changed(), ["second", "third"]);
  await tab.getByLabel("Compare with").selectOption("1");
  await sees(tab.locator("del"), "first");
  await tab.getByRole("link", { name: "Revision 2" }).click();
  await sees(tab, "Changes in revision 2");
  assert.deepEqual(await changed(), ["first", "second"]);

  await press(tab, "Spawn");
  await confirm(tab, "Spawn");
  await sees(tab.getByRole("table"), "third");
  await tab.getByRole("link", { name: "echo.v, revision 3" }).click();
  await press(tab, "Change status");
  await tab.getByRole("dialog").getByLabel("Status").selectOption("disabled");
  await confirm(tab, "Change");
  await sees(tab.locator(".title"), "disabled");
  await tab.goto(`${weir.url}/#/templates?status=disabled`);
  await sees(tab.getByRole("table"), "echo.v");
});

test("a delegation tree grows live, and an agent is run, paused, resumed and revoked", async () => {
  const user = await weir.user("member", "trees", "owner");
  await weir.post("/v1/templates", { agentType: "helper", ir: { name: "Helper", steps: [waitFor("end")] } });
  const tab = await open(user, "/agents");
  const parentId = await user.agent("Leader", [say("Hi {{ input.name }}")], {
    delegation: { allowedChildTypes: ["helper"] },
  });
  for (let count = 0; count < 7; count++) await user.post("/spawn", { agentType: "helper", parentId });
  await tab.getByRole("link", { name: "All its children" }).click();
  await tab.getByRole("heading", { name: "Leader" }).waitFor();
  assert.equal(await tab.getByRole("link", { name: "Helper" }).count(), 7);

  await press(tab, "Pause");
  await sees(tab.getByRole("table"), "paused");
  await press(tab, "Resume");
  await press(tab, "Run");
  await confirm(tab, "Start the run", { Input: '{"name": "there"}' });
  await sees(tab, "Hi there");
  await tab.goBack();
  await press(tab, "Revoke");
  await confirm(tab, "Revoke");
  await sees(tab.getByRole("table"), "revoked");
});

test("the charts count what ends, and lists are paged", async () => {
  const user = await weir.user("member", "charts", "owner");
  const [tab, agent] = [await open(user, "/?range=1h"), await user.agent("Greeter", [say("{{ input.name }}")])];
  await Promise.all(Array.from({ length: 60 }, (_, place) => user.run(agent, place < 45 ? { name: "a" } : {})));
  await region(tab, "Throughput").getByRole("img", { name: "45 completed, 15 failed, 0 cancelled" }).waitFor();
  await sees(region(tab, "Failures"), "25% of runs");

  const hasRows = (/** @type {number} */ count) =>
    eventually(async () => (await tab.locator("tbody tr").count()) === count);
  await tab.getByRole("link", { name: "All runs" }).click();
  await hasRows(50);
  await tab.getByRole("link", { name: "Next page" }).click();
  await hasRows(10);
  await tab.getByRole("link", { name: "Failed", exact: true }).click();
  await hasRows(15);
});

test("the keyboard reaches a run, and a live update leaves the focus where it is", async () => {
  const user = await weir.user("member", "keys", "owner");
  const agent = await user.agent("Typist", [say("{{ input.word }}")]);
  const [older, newer] = [await user.run(agent, { word: "older" }), await user.run(agent, { word: "newer" })];
  const tab = await open(user, "/");
  await tab.keyboard.type("gr");
  await sees(tab, "Every execution");
  await tab.keyboard.type("jjkj");
  await user.run(agent, { word: "newest" });
  await sees(tab, "newest");
  await tab.keyboard.press("Enter");
  await tab.waitForURL(`**/${older}`);
  await sees(tab, older);

  await tab.keyboard.type("?");
  await sees(tab.getByRole("dialog"), "Next or previous row");
  await tab.keyboard.press("Escape");
  await tab.keyboard.type(`/${newer}\n`);
  await sees(tab, newer);
  await tab.keyboard.type("/typi");
  await sees(tab.getByRole("dialog"), "Typist");
  await tab.keyboard.press("Enter");
  await tab.waitForURL(`**/${agent}`);
});

test("the theme follows the system until one is chosen, which is remembered", async () => {
  const tab = await open(weir, "/", { colorScheme: "dark" });
  const isDark = () => tab.evaluate(() => Number(getComputedStyle(document.body).backgroundColor.match(/\d+/)) < 128);
  assert(await isDark());
  await press(tab, "Theme: system");
  await tab.reload();
  await tab.getByRole("button", { name: "Theme: light" }).waitFor();
  assert(!(await isDark()));
});

test("live updates can be paused, and go on after the server restarts", async () => {
  const user = await weir.user("member", "live", "owner");
  const [tab, agent] = [await open(user, "/runs"), await user.agent("Greeter", [say("{{ input.word }}")])];
  await press(tab, "Live");
  await sees(tab, "Paused");
  await user.run(agent, { word: "meanwhile" });
  await press(tab, "Paused");
  await sees(tab, "meanwhile");

  await weir.stop();
  await sees(tab, "Reconnecting", "meanwhile");
  await weir.start();
  await user.run(agent, { word: "afterwards" });
  await sees(tab, "afterwards", "Live");
});
