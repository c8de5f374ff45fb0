// Lists of events, each of which opens to show its data.

import { query } from "../core/address.js";
import { list } from "../core/api.js";
import { h } from "../core/dom.js";
import { clock, moment } from "../core/format.js";
import { redraw } from "../core/screen.js";
import { agentLink, empty, facts, prose, runLink, tone } from "./basics.js";
import { pager } from "./table.js";
import { value } from "./value.js";

const GIST_CHARACTERS = 160;

/** @type {Set<string>} Only these have their data drawn. */
const opened = new Set();

/** @param {LogEvent} event */
function gist({ data }) {
  const parts = [
    data.step,
    data.tool,
    data.name ?? data.agent_type ?? data.child_type,
    data.error?.message ?? data.detail,
  ];
  return parts
    .filter((part) => typeof part === "string")
    .join(" · ")
    .slice(0, GIST_CHARACTERS);
}

/** @param {LogEvent} event */
function row(event) {
  /** @param {ToggleEvent} toggle */
  const ontoggle = ({ newState }) => {
    opened[newState === "open" ? "add" : "delete"](event.id);
    redraw();
  };
  const { id, time, type, subject, data } = event;
  const summary = h(
    "summary",
    { "data-row": true },
    h("time.mono.muted", { datetime: time, title: moment(time) }, clock(time)),
    h("span.event-type.mono", { class: tone(type.split(".")[1]) }, type),
    h("span.clip.wide", null, subject),
    h("span.muted.clip", null, prose(gist(event))),
  );
  const links = () =>
    facts({
      Event: id,
      Time: moment(time),
      Agent: subject && agentLink(subject),
      Run: data.run_id && runLink(data.run_id),
    });
  return h(
    "details.event",
    { key: id, ontoggle, open: opened.has(id) },
    summary,
    opened.has(id) && h("div.padded", null, links(), value(data)),
  );
}

/** @param {string} route @param {"oldest" | "newest"} order @returns {Promise<Listing<LogEvent>>} */
export function loadEvents(route, order) {
  return list(route, { order, type: query("type"), after: query("after") });
}

/** @param {Listing<LogEvent>} events */
export function eventList(events) {
  return [
    h("div.card", { key: "events" }, events.items.length ? events.items.map(row) : empty("No events")),
    pager(events),
  ];
}
