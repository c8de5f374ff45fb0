import { query } from "../core/address.js";
import { Problem, get, list, path } from "../core/api.js";
import { h } from "../core/dom.js";
import { sentence, words } from "../core/format.js";
import { hasSayOver, mayAct } from "../core/session.js";
import { agentTable } from "../parts/agent-tree.js";
import {
  agentLink,
  card,
  code,
  empty,
  facts,
  heading,
  muted,
  padded,
  status,
  tabs,
  tag,
  when,
} from "../parts/basics.js";
import { eventList, loadEvents } from "../parts/event-list.js";
import { loadRuns, runList } from "../parts/run-list.js";
import { pager, table } from "../parts/table.js";
import { value } from "../parts/value.js";
import { agentButtons } from "./agent-actions.js";
import { chatTab } from "./agent-chat.js";
import { logsTab } from "./agent-logs.js";

/** @typedef {{load?: () => Promise<any>, view: (agent: Agent, loaded: any) => Child}} Tab */

/** @type {Record<string, {isFor?: (agent: Agent) => boolean, make: (id: string, left: AbortSignal) => Tab}>} */
const TABS = {
  runs: { make: (id) => ({ load: () => loadRuns(path`/v1/agents/${id}/runs`), view: (_, runs) => runList(runs) }) },
  children: {
    make: (parent) => ({
      load: () => list("/v1/agent-trees", { parent, after: query("after") }),
      view: (_, children) => [
        h("div.card", null, children.items.length ? agentTable(children.items) : empty("It has spawned nothing")),
        pager(children),
      ],
    }),
  },
  events: {
    make: (id) => ({
      load: () => loadEvents(path`/v1/agents/${id}/events`, "newest"),
      view: (_, events) => eventList(events),
    }),
  },
  definition: { make: () => ({ view: definition }) },
  logs: { isFor: (agent) => agent.host !== null && hasSayOver(agent), make: logsTab },
  chat: { isFor: (agent) => agent.supports_chat && mayAct(), make: chatTab },
};

/** @param {Trigger} trigger */
function triggerDetail({ cron, timezone, type, url, filter }) {
  const detail = cron ?? type ?? url ?? (filter && JSON.stringify(filter));
  return [detail && code(detail), " ", muted(timezone)];
}

/** @param {Agent} agent */
function definition({ triggers, permissions, scopes, spiffe_id, ir, workstation }) {
  const triggerTable = table(triggers, (trigger) => String(triggers.indexOf(trigger)), [
    ["Kind", (trigger) => words(trigger.kind)],
    ["Fires on", triggerDetail, "fill wraps"],
  ]);
  const grants = Object.entries(permissions);
  const grantTable = table(grants, ([capability]) => capability, [
    ["Capability", ([capability]) => code(capability), "fill"],
    ["Level", ([, { level }]) => tag(level), "end"],
  ]);
  return [
    h(
      "div.halves",
      null,
      card("Triggers", triggers.length ? triggerTable : empty("No triggers")),
      card("Authority", grants.length ? grantTable : empty("No grants", "Any write asks first.")),
    ),
    card("Identity", padded(facts({ "SPIFFE id": code(spiffe_id), Scopes: scopes.join(" ") }))),
    workstation ? card("Workstation", padded(value(workstation.definition))) : ir && card("Program", padded(value(ir))),
  ];
}

/** @param {Agent} agent */
function templateLink({ template, template_revision: revision }) {
  // A curated agent has revision 0.
  const href = revision ? path`#/templates/${template}?revision=${revision}` : path`#/gallery/${template}`;
  return template && h("a", { href }, revision ? `${template}, revision ${revision}` : template);
}

/** @param {string[]} segments @param {AbortSignal} left @returns {Page<{agent: Agent, loaded: unknown}>} */
export function agentPage([id, tabName = "runs"], left) {
  const tab = Object.hasOwn(TABS, tabName) ? TABS[tabName].make(id, left) : null;
  return {
    title: ({ agent }) => agent.name,
    async load() {
      if (!tab) throw new Problem(404, "an agent has no such tab");
      const [agent, loaded] = await Promise.all([get(path`/v1/agents/${id}`), tab.load?.()]);
      return { agent, loaded };
    },
    view({ agent, loaded }) {
      const offered = Object.keys(TABS).filter((name) => TABS[name].isFor?.(agent) ?? true);
      return [
        heading({
          title: agent.name,
          within: ["Agents", "#/agents"],
          badges: status(agent.status),
          about: agent.ir?.description,
          buttons: agentButtons(agent),
        }),
        facts({
          Id: h("span.mono", null, agent.id),
          Key: agent.key,
          Template: !agent.workstation && templateLink(agent),
          Parent: agent.parent_id && agentLink(agent.parent_id),
          Tenant: agent.tenant_id ?? "global",
          User: agent.user_id,
          Host: agent.host,
          Workstation: agent.workstation && `${agent.workstation.platform}, ${agent.workstation.workspace}`,
          Folder: agent.workstation?.path,
          Created: when(agent.created_at),
        }),
        tabs(
          "About this agent",
          offered.map((name) => [sentence(name), path`#/agents/${id}/${name}`, name === tabName]),
        ),
        h(
          "div.stack",
          { key: tabName },
          offered.includes(tabName) ? tab?.view(agent, loaded) : empty("This agent, or your key, has no such tab"),
        ),
      ];
    },
  };
}
