// Chromium, a server and the mocks, shared by the tests of one file.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { after, afterEach, before } from "node:test";
import { chromium } from "playwright-core";
import { Mocks } from "./mocks.js";
import { PATIENCE_MS, Weir } from "./server.js";

/** @typedef {import("playwright-core").Page} Tab */

export const [weir, mocks] = [new Weir(), new Mocks()];

/** @type {import("playwright-core").Browser} */
let browser;
/** @type {string[]} Whatever no test may cause. */
let faults = [];

/** Call it once, at the top of a file. @param {() => Promise<unknown>} [prepare] */
export function setUp(prepare) {
  before(async () => {
    const executablePath =
      process.env.CHROMIUM ?? execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim();
    await mocks.start();
    const starting = weir.start({ WEIR_MODEL_URL: `${mocks.url}/v1`, WEIR_MODEL: "mock" });
    browser = await chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
    await starting;
    await prepare?.();
  });
  afterEach(async () => {
    await Promise.all(browser.contexts().map((context) => context.close()));
    const found = faults;
    faults = [];
    assert.deepEqual(found, []);
  });
  after(async () => {
    mocks.server.close();
    await Promise.all([browser?.close(), weir.remove()]);
  });
}

/** A tab in a browser profile of its own, signed in to nothing. @param {import("playwright-core").BrowserContextOptions} [options] */
export async function newTab(options) {
  const context = await browser.newContext({
    viewport: { width: 1360, height: 860 },
    locale: "en-GB",
    timezoneId: "UTC",
    ...options,
  });
  context.setDefaultTimeout(PATIENCE_MS);
  context.on("weberror", (error) => faults.push(String(error.error().stack)));
  context.on("request", (request) => request.url().startsWith(weir.url) || faults.push(`fetched ${request.url()}`));
  // A breach of the content security policy is reported here. So is each refusal by the API, which is no fault.
  context.on(
    "console",
    (message) =>
      message.type() === "error" && !message.text().startsWith("Failed to load") && faults.push(message.text()),
  );
  return context.newPage();
}

/**
 * A tab at `address`, signed in with the client's key.
 * @param {import("./server.js").Client} client @param {string} address @param {import("playwright-core").BrowserContextOptions} [options]
 */
export async function open(client, address, options) {
  const { token } = await client.post("/v1/sessions");
  const origins = [{ origin: weir.url, localStorage: [{ name: "weir.session", value: token }] }];
  const tab = await newTab({ storageState: { cookies: [], origins }, ...options });
  await tab.goto(`${weir.url}/#${address}`);
  await tab.locator("main h1").waitFor();
  return tab;
}

/** Follows a link within the console, and waits until its page is up. @param {Tab} tab @param {string} address */
export async function goTo(tab, address) {
  await tab.evaluate(async (hash) => {
    if (location.hash === hash) return;
    location.hash = hash;
    await new Promise((resolve) => addEventListener("hashchange", resolve, { once: true }));
  }, `#${address}`);
  await tab.locator(".progress[hidden]").waitFor({ state: "attached" });
}

/** Waits until each text is in sight. @param {Tab | import("playwright-core").Locator} within @param {(string | RegExp)[]} texts */
export async function sees(within, ...texts) {
  for (const text of texts) await within.getByText(text).filter({ visible: true }).first().waitFor();
}

/** @param {Tab | import("playwright-core").Locator} within @param {string} name */
export function press(within, name) {
  return within.getByRole("button", { name, exact: true }).click();
}

/** Fills in the open dialog's fields, by their labels, and submits it. @param {Tab} tab @param {string} verb @param {Record<string, string>} [fields] */
export async function confirm(tab, verb, fields = {}) {
  const dialog = tab.getByRole("dialog");
  for (const [name, text] of Object.entries(fields)) await dialog.getByRole("textbox", { name }).fill(text);
  await press(dialog, verb);
}

/** @param {Tab} tab @param {string} name */
export const region = (tab, name) => tab.getByRole("region", { name, exact: true });
