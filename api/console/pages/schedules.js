import { query } from "../core/address.js";
import { list, path } from "../core/api.js";
import { h } from "../core/dom.js";
import { counted, fromNow, moment, number, sentence } from "../core/format.js";
import { code, empty, heading, muted, prose, status } from "../parts/basics.js";
import { pager } from "../parts/table.js";

/** @param {string} title @param {Child[]} lines @param {string} none */
function slots(title, lines, none) {
  return h(
    "div.slots",
    null,
    h("h3", null, title),
    lines.length
      ? h(
          "ul",
          null,
          lines.map((line) => h("li", null, line)),
        )
      : muted(none),
  );
}

/** @param {ScheduledAgent} agent @param {Schedule} schedule @param {number} place */
function entry(agent, { cron, timezone, next, missed, missed_count }, place) {
  const upcoming = next.map((slot) => [h("time", { datetime: slot }, moment(slot)), muted(fromNow(slot))]);
  const misses = missed.map(({ count, first, last, detail }) => [
    h(
      "time",
      { datetime: first },
      count === 1 ? moment(first) : `${counted(count, "slot")}, ${moment(first)} to ${moment(last)}`,
    ),
    muted(prose(sentence(detail))),
  ]);
  return h(
    "article.card.schedule",
    { key: `${agent.agent_id} ${place}` },
    h(
      "div.slots",
      null,
      h("h2", null, h("a", { href: path`#/agents/${agent.agent_id}`, "data-row": true }, agent.name)),
      h("p", null, code(cron), " ", muted(timezone)),
      h("p", null, status(agent.status)),
    ),
    slots("Next", upcoming, "None while the agent is not active."),
    slots(missed_count ? `Missed: ${number(missed_count)}` : "Missed", misses, "None."),
  );
}

/** @returns {Page<Listing<ScheduledAgent>>} */
export function schedulesPage() {
  const zone = Intl.DateTimeFormat().resolvedOptions().timeZone;
  return {
    title: () => "Schedules",
    load: () => list("/v1/schedules", { after: query("after"), limit: 25 }),
    view: (agents) => [
      heading({
        title: "Schedules",
        about: `Each slot becomes one run, or is counted as missed. Times are in ${zone}.`,
      }),
      agents.items.length
        ? agents.items.map((agent) => agent.schedules.map((schedule, place) => entry(agent, schedule, place)))
        : h("div.card", null, empty("No schedules", ["Give an agent a trigger of the kind ", code("schedule"), "."])),
      pager(agents),
    ],
  };
}
