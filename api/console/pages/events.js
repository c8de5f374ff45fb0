import { here, query } from "../core/address.js";
import { heading, tabs } from "../parts/basics.js";
import { eventList, loadEvents } from "../parts/event-list.js";

/** The address may name any type. These are the ones that say that something went wrong. */
const TYPES = ["run.failed", "step.retrying", "spawn.denied", "trigger.suppressed", "command.rejected"];

/** @returns {Page<Listing<LogEvent>>} */
export function eventsPage() {
  return {
    title: () => "Events",
    load: () => loadEvents("/v1/events", "newest"),
    view: (events) => [
      heading({ title: "Events", about: "The log, newest first." }),
      tabs(
        "Type",
        [null, ...TYPES].map((type) => [type ?? "All", here({ type, after: null }), query("type") === type]),
      ),
      eventList(events),
    ],
  };
}
