// Times the console over a long log: `WEIR_BIN=target/release/weir node cli/tests/console/timing.js [RUNS]`.
// It is a measurement and no test, so `npm test` leaves it out.

import { test } from "node:test";
import { open, setUp, weir } from "./support/browser.js";
import { longLoop, say } from "./support/documents.js";

const RUNS = Number(process.argv[2] ?? 100_000);
const CLIENTS = 100;
const ROUNDS = 5;

setUp();

/** @param {string} name @param {(round: number) => Promise<unknown>} work @param {() => Promise<unknown>} [reset] */
async function report(name, work, reset) {
  const times = [];
  for (let round = 0; round < ROUNDS; round++) {
    await reset?.();
    const startMs = performance.now();
    await work(round);
    times.push(Math.round(performance.now() - startMs));
  }
  console.log(`${name}: ${times.sort((one, other) => one - other)[ROUNDS >> 1]} ms (${times.join(" ")})`);
}

test(`medians, after ${RUNS} runs`, { timeout: 600_000 }, async () => {
  const agent = await weir.agent("Greeter", [say("Hello, {{ input.name }}")]);
  let started = 0;
  const client = async () => {
    while (started++ < RUNS) await weir.run(agent, started % 20 ? { name: "you" } : {});
  };
  await Promise.all(Array.from({ length: CLIENTS }, client));
  const long = await weir.run(await weir.agent("Long", [longLoop(10_000)]));

  const tab = await open(weir, "/gallery");
  /** Gives once the text has been painted. It looks at every frame, where Playwright's own waits back off. @param {string} text */
  const painted = (text) =>
    tab.evaluate(async (text) => {
      do await new Promise(requestAnimationFrame);
      while (!document.querySelector("main")?.textContent?.includes(text));
      await new Promise(requestAnimationFrame);
    }, text);
  /** @param {string} address @param {string} text */
  const visit = (address, text) => tab.evaluate((hash) => (location.hash = hash), address).then(() => painted(text));
  const pages = {
    "the overview": ["/?range=7d", "Latest failures"],
    "the runs": ["/runs", "Next page"],
    "the failed runs": ["/runs?status=failed", "Duration"],
    "an agent's runs": [`/agents/${agent}`, "Next page"],
    "the events": ["/events", "Next page"],
    "the inbox": ["/inbox", "Nothing waits"],
    "a run of 10,000 steps": [`/runs/${long}`, "10,000 steps"],
  };
  for (const [name, [address, text]] of Object.entries(pages)) {
    await report(
      name,
      () => visit(address, text),
      () => visit("/gallery", "VIP watcher"),
    );
  }
  await report("a step of it", (round) => visit(`/runs/${long}?step=each[${7_000 + round}].item`, `n${7_000 + round}`));
  await report("a move of its slider", (round) =>
    visit(`/runs/${long}?at=${10_000 + round}`, `as of event 10,00${round}`),
  );
});
