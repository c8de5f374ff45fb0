// What is on the screen: the page, its data, and the loading of both.

import { segments } from "./address.js";
import { get } from "./api.js";
import { leaveIfSignedOut } from "./session.js";

/**
 * @typedef {object} Visit
 * @property {string[]} segments
 * @property {Page} page
 * @property {AbortController} stay
 * @property {() => Promise<void>} reload
 * @property {unknown} [data]
 * @property {import("./api.js").Problem} [problem]
 */

export const screen = {
  /** @type {Visit | undefined} The last page stays up until the next has loaded. */
  shown: undefined,
  /** @type {Visit | undefined} */
  wanted: undefined,
  pendingCount: 0,
  /** @type {"live" | "paused" | "offline"} */
  connection: "live",
  paint() {},
};

let isPaintDue = false;

export function redraw() {
  if (isPaintDue) return;
  isPaintDue = true;
  queueMicrotask(() => {
    isPaintDue = false;
    screen.paint();
  });
}

/** Runs `work` one at a time. Calls made meanwhile share one more run. @param {() => Promise<void>} work */
function oneAtATime(work) {
  let last = Promise.resolve();
  let isQueued = false;
  return () => {
    if (!isQueued) {
      isQueued = true;
      last = last.then(() => {
        isQueued = false;
        return work();
      });
    }
    return last;
  };
}

/** @param {Visit} visit */
async function load(visit) {
  if (screen.wanted !== visit) return;
  try {
    [visit.data, visit.problem] = [await visit.page.load(), undefined];
  } catch (error) {
    const problem = /** @type {import("./api.js").Problem} */ (error);
    leaveIfSignedOut(problem);
    // Through an outage, what was last known is more use than an error.
    const isOutage = problem.status === 0 || problem.status >= 502;
    if (!isOutage || visit.data === undefined) visit.problem = problem;
  }
  if (screen.wanted === visit) screen.shown = visit;
  redraw();
}

/** Shows what the address names. @param {PageMaker} makePage */
export function visit(makePage) {
  if (screen.wanted?.segments.join("/") !== segments().join("/")) {
    screen.wanted?.stay.abort();
    const stay = new AbortController();
    /** @type {Visit} */
    const next = {
      segments: segments(),
      stay,
      page: makePage(segments(), stay.signal),
      reload: oneAtATime(() => load(next)),
    };
    screen.wanted = next;
  }
  screen.wanted.reload();
  redraw();
}

export async function refresh() {
  const counting = get("/v1/stats", { count: 0 }).then((stats) => (screen.pendingCount = stats.pending));
  await Promise.allSettled([counting, screen.wanted?.reload()]);
  redraw();
}
