// Why a run is not moving.

import { code, runLink } from "./basics.js";

/** @param {Wait} wait @returns {Child} */
export function awaited({ kind, tool, host, name, run_id }) {
  /** @type {Record<string, () => Child>} */
  const phrases = {
    approval: () => ["an approval to call ", code(tool)],
    resolution: () => ["word on whether ", tool ? ["the call to ", code(tool)] : "its launch", " took effect"],
    consent: () => "its user's consent",
    signal: () => ["the signal ", code(name)],
    event: () => ["the event ", code(name)],
    timer: () => "a timer",
    retry: () => "its next attempt",
    child: () => ["the child run ", runLink(run_id ?? "")],
    slot: () => "a slot under its agent's concurrency limit",
    worker: () =>
      host ? ["the host ", code(host), " to start it"] : ["a worker", tool && [" that serves ", code(tool)]],
    paused: () => "its agent to be resumed",
    effects_paused: () => ["an admin to run ", code("weir resume"), ", since the log was restored"],
    parked: () => "an operator, since the engine has parked it",
  };
  return phrases[kind]?.() ?? kind;
}
