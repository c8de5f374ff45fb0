// One run: as it is, or as it stood after any of its events.

import { here, query } from "../core/address.js";
import { find, get, path } from "../core/api.js";
import { h } from "../core/dom.js";
import { counted, elapsed, moment, number, shortId, tokenUse, words } from "../core/format.js";
import { agentLink, facts, failure, heading, runLink, status, tabs, tag } from "../parts/basics.js";
import { eventList, loadEvents } from "../parts/event-list.js";
import { copyButton } from "../parts/value.js";
import { runButtons, waitNotices } from "./run-actions.js";
import { runPanel, stepPanel } from "./run-panel.js";
import { slider } from "./run-slider.js";
import { waterfall } from "./run-waterfall.js";

/** @typedef {{agent: Agent, latest: Timeline, shown: Timeline, detail: StepHistory | null, events: Listing<LogEvent> | null}} Loaded */

/** Fetches again only when `key` has changed. A long run is large, and most events are other runs'. */
function remembered() {
  let last = { key: "", value: /** @type {any} */ (null) };
  return async (/** @type {string} */ key, /** @type {() => Promise<any>} */ fetch) => {
    if (last.key !== key) last = { key, value: await fetch() };
    return last.value;
  };
}

/** @param {Timeline} timeline @param {boolean} isPast */
function runFacts({ run, event }, isPast) {
  return facts({
    Run: h("span.mono.copyable", null, run.id, copyButton(run.id, "Copy the run's id")),
    Agent: agentLink(run.agent_id),
    Trigger: words(String(run.trigger.kind ?? "")),
    Started: moment(run.created_at),
    Duration: elapsed(run.created_at, run.ended_at ?? (isPast ? event.time : null)),
    Tokens: run.tokens && tokenUse(run.tokens),
    "Parent run": run.parent_run_id && runLink(run.parent_run_id),
    "Forked from": run.forked_from && runLink(run.forked_from),
  });
}

/** @param {string[]} segments @returns {Page<Loaded>} */
export function runPage([id]) {
  const route = path`/v1/runs/${id}`;
  const [present, past, step] = [remembered(), remembered(), remembered()];
  const drawWaterfall = waterfall(id);
  return {
    title: ({ agent }) => `${agent.name} ${shortId(id)}`,
    async load() {
      const [at, chosen] = [query("at"), query("step")];
      /** @type {LogEvent[]} */
      const [last] = await get(`${route}/events`, { order: "newest", limit: 1 });
      const [agent, latest, earlier, detail, events] = await Promise.all([
        get(path`/v1/agents/${last.subject}`),
        present(last.id, () => get(`${route}/timeline`)),
        at && past(at, () => get(`${route}/timeline`, { at })),
        chosen ? step(`${last.id} ${at} ${chosen}`, () => find(route + path`/steps/${chosen}`, { at })) : null,
        query("tab") === "events" ? loadEvents(`${route}/events`, "oldest") : null,
      ]);
      return { agent, latest, shown: earlier || latest, detail, events };
    },
    view({ agent, latest, shown, detail, events }) {
      const [{ run }, isPast] = [shown, shown.at < latest.at];
      const nowMs = isPast ? Date.parse(shown.event.time) : Date.now();
      const panel = query("step") && (detail || isPast) ? stepPanel(detail, nowMs) : runPanel(run);
      return [
        heading({
          title: agent.name,
          within: ["Runs", "#/runs"],
          badges: [
            status(run.status),
            run.mode === "test" && tag("test"),
            isPast && tag("pending", `as of event ${number(shown.at)}`),
          ],
          buttons: runButtons(latest.run, agent),
        }),
        runFacts(shown, isPast),
        tabs("About this run", [
          [counted(latest.run.steps.length, "step"), here({ tab: null, after: null }), !events],
          [counted(latest.event_count, "event"), here({ tab: "events" }), !!events],
        ]),
        !events && slider(shown, latest.event_count),
        h("div.notices", null, run.error && failure(run.error), waitNotices(run, agent, isPast)),
        events ? eventList(events) : h("div.trace", { key: "trace" }, drawWaterfall(latest.run, run, nowMs), panel),
      ];
    },
  };
}
