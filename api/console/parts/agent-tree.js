// Agents as a table, each above those that it spawned.

import { path } from "../core/api.js";
import { h } from "../core/dom.js";
import { muted, status, when } from "./basics.js";
import { rowLink, table } from "./table.js";

/** Deeper agents are indented no further, or their names would have no room. */
const SHOWN_GUIDES = 6;

/**
 * A row is an agent or, with `isRest`, the link to its other children. `guides` are the lines to its left.
 * @typedef {{agent: AgentTree, guides: string[], isRest?: boolean}} Row
 */

/** @param {AgentTree} agent @param {string[]} guides @returns {Row[]} */
function rows(agent, guides) {
  const { children = [], has_more_children } = agent;
  const above = guides.map((guide) => (guide === "tee" || guide === "line" ? "line" : "blank"));
  const isLast = (/** @type {number} */ place) => place === children.length - 1 && !has_more_children;
  return [
    { agent, guides },
    ...children.flatMap((child, place) => rows(child, [...above, isLast(place) ? "corner" : "tee"])),
    ...(has_more_children ? [{ agent, guides: [...above, "corner"], isRest: true }] : []),
  ];
}

/** @param {Row} row */
function name({ agent, guides, isRest }) {
  const label = isRest
    ? rowLink(path`#/agents/${agent.id}/children`, muted("All its children…"))
    : [rowLink(path`#/agents/${agent.id}`, agent.name), h("span.muted.mono.wide", null, agent.id)];
  return h(
    "div.branch",
    null,
    guides.slice(-SHOWN_GUIDES).map((guide) => h("i", { class: guide })),
    h("span.clip", null, label),
  );
}

/** @param {AgentTree[]} trees */
export function agentTable(trees) {
  /** @param {(agent: AgentTree) => Child} cell @returns {(row: Row) => Child} */
  const own = (cell) => (row) => !row.isRest && cell(row.agent);
  return table(
    trees.flatMap((tree) => rows(tree, [])),
    ({ agent, isRest }) => `${agent.id} ${isRest}`,
    [
      ["Agent", name, "fill"],
      ["Status", own((agent) => status(agent.status))],
      ["Template", own((agent) => muted(agent.template)), "wide name"],
      ["Tenant", own((agent) => muted(agent.tenant_id ?? "global")), "wide name"],
      ["User", own((agent) => muted(agent.user_id)), "wide name"],
      ["Created", own((agent) => when(agent.created_at)), "wide end"],
    ],
  );
}
