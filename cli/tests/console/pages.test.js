// Every page, in light, in dark and on a phone. With WEIR_SCREENSHOTS set to a folder, it leaves a picture of each there.

import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";
import axe from "axe-core";
import { confirm, goTo, newTab, open, press, sees, setUp, weir } from "./support/browser.js";
import { buildScene } from "./support/scene.js";

/** @typedef {import("./support/browser.js").Tab} Tab */

/** @type {Awaited<ReturnType<typeof buildScene>>} */
let scene;
setUp(async () => (scene = await buildScene()));

/** @returns {Record<string, [address: string, shows: string, prepare?: (tab: Tab) => Promise<unknown>]>} */
const pages = () => ({
  overview: ["/", "Latest failures"],
  inbox: ["/inbox", "may or may not have called"],
  approval: ["/inbox?", "Approve this call", (tab) => press(tab, "Approve")],
  runs: ["/runs", "refund-desk"],
  run: [`/runs/${scene.done}?step=refund`, "A clear duplicate"],
  "run-earlier": [`/runs/${scene.done}?at=12&step=gather.charges[1].charge`, "as of event 12"],
  "run-waiting": [`/runs/${scene.waiting}`, "an approval to call"],
  "run-events": [`/runs/${scene.done}?tab=events`, "approval.decided"],
  agents: ["/agents", "Fetcher"],
  agent: [`/agents/${scene.agent}`, "Checks a billing ticket"],
  "agent-definition": [`/agents/${scene.agent}/definition`, "ask before action"],
  "agent-children": [`/agents/${scene.lead}/children`, "Researcher"],
  "agent-chat": [
    `/agents/${scene.helpDesk}/chat`,
    "You said: Hello",
    (tab) =>
      tab
        .getByLabel("Message")
        .fill("Hello")
        .then(() => press(tab, "Send")),
  ],
  "agent-logs": [`/agents/${scene.helpDesk}/logs`, "listening for chat"],
  schedules: ["/schedules", "had not ended"],
  events: ["/events?type=run.failed", "tool_error", (tab) => tab.locator("summary").first().click()],
  templates: ["/templates", "help-desk"],
  template: ["/templates/researcher", "Changes in revision 2"],
  gallery: ["/gallery", "VIP watcher"],
  curated: ["/gallery/vip-watcher", "reply in threads unasked", (tab) => press(tab, "Dry run")],
  replay: [
    `/runs/${scene.done}`,
    "comes out the same",
    (tab) => press(tab, "Replay").then(() => confirm(tab, "Replay")),
  ],
  missing: ["/runs/nothing", "Not found"],
  finder: ["/gallery", "template", (tab) => press(tab, "Go to").then(() => tab.getByRole("combobox").fill("re"))],
});

/** @param {Tab} tab @param {string} name @returns {Promise<string[]>} */
async function flaws(tab, name) {
  const folder = process.env.WEIR_SCREENSHOTS;
  if (folder) await tab.screenshot({ path: join(folder, `${name}.png`) });
  const found = await tab.evaluate(async () => {
    const tags = ["wcag2a", "wcag2aa", "wcag21a", "wcag21aa"];
    const { violations } = await /** @type {typeof axe} */ (Reflect.get(window, "axe")).run({
      runOnly: tags,
      resultTypes: ["violations"],
      preload: false,
    });
    const overflowing = [document.documentElement, ...document.querySelectorAll(".card, dialog")].filter(
      (box) => box.scrollWidth > box.clientWidth + 1,
    );
    return [
      ...violations.map(({ id, nodes }) => `${id} at ${nodes[0].target}`),
      ...overflowing.map((box) => `${box.tagName} ${box.className} is too wide`),
    ];
  });
  return found.map((flaw) => `${name}: ${flaw}`);
}

/** @type {Record<string, import("playwright-core").BrowserContextOptions>} */
const LOOKS = {
  light: {},
  dark: { colorScheme: "dark" },
  phone: { viewport: { width: 375, height: 780 }, isMobile: true },
};

for (const [look, options] of Object.entries(LOOKS)) {
  test(`every page fits and passes axe's checks: ${look}`, async () => {
    const [tab, stranger] = [await open(scene.user, "/", options), await newTab(options)];
    await stranger.goto(weir.url);
    await sees(stranger, "Sign in to weir");
    await Promise.all([tab, stranger].map((each) => each.evaluate(axe.source)));
    const found = await flaws(stranger, `${look}-sign-in`);
    for (const [name, [address, shows, prepare]] of Object.entries(pages())) {
      await goTo(tab, address);
      await prepare?.(tab);
      await sees(tab.locator("main, dialog"), shows);
      found.push(...(await flaws(tab, `${look}-${name}`)));
    }
    assert.deepEqual(found, []);
  });
}
