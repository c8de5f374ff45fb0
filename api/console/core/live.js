// Live updates. The event stream serves as a bell: at its first event it is closed, and the page is loaded again. So a
// busy server costs the browser a couple of loads a second, however many events it has.

import { request } from "./api.js";
import { redraw, refresh, screen } from "./screen.js";
import { leaveIfSignedOut } from "./session.js";

const SHORTEST_ROUND_MS = 500;
/** A connection can die without a word, as when a laptop sleeps. */
const LONGEST_ROUND_MS = 60_000;
const RECONNECT_MS = 1_000;

let round = new AbortController();

/** @param {number} ms */
export const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

export function togglePaused() {
  screen.connection = screen.connection === "paused" ? "live" : "paused";
  round.abort();
  redraw();
}

/** Ends at the first event, or when the stream does. @param {Response} stream */
async function firstEvent(stream) {
  const reader = stream.body?.pipeThrough(new TextDecoderStream()).getReader();
  for (let chunk; (chunk = (await reader?.read())?.value);) {
    if (chunk.includes("data:")) return;
  }
}

/** @param {"live" | "offline"} connection */
function report(connection) {
  if (screen.connection !== "paused") screen.connection = connection;
  redraw();
}

/** The stream is opened before the load, so nothing can happen unnoticed between the two. */
async function listenOnce() {
  const headers = { accept: "text/event-stream" };
  const signal = AbortSignal.any([round.signal, AbortSignal.timeout(LONGEST_ROUND_MS)]);
  const stream = await request("GET", "/v1/events?after=latest", { headers, signal });
  report("live");
  const rung = Promise.allSettled([firstEvent(stream)]).then(() => round.abort());
  const startMs = performance.now();
  await refresh();
  // A page that is slow to load is loaded less often.
  await Promise.all([rung, pause(Math.max(SHORTEST_ROUND_MS, 2 * (performance.now() - startMs)))]);
}

export async function stayLive() {
  // A browser allows a server six connections, so a tab that nobody sees must not hold one.
  document.addEventListener("visibilitychange", () => round.abort());
  for (;;) {
    round = new AbortController();
    if (document.hidden || screen.connection === "paused") {
      await new Promise((resolve) => round.signal.addEventListener("abort", resolve));
      continue;
    }
    await listenOnce().catch((problem) => {
      leaveIfSignedOut(problem);
      if (round.signal.aborted) return;
      report("offline");
      return pause(RECONNECT_MS);
    });
  }
}
