import { query } from "../core/address.js";
import { list } from "../core/api.js";
import { h } from "../core/dom.js";
import { words } from "../core/format.js";
import { agentTable } from "../parts/agent-tree.js";
import { code, empty, heading } from "../parts/basics.js";
import { pager, statusFilter } from "../parts/table.js";

const STATUSES = ["paused", "awaiting_consent", "completed", "failed", "revoked"];

/** @returns {Page<Listing<AgentTree>>} */
export function agentsPage() {
  return {
    title: () => "Agents",
    load: () =>
      list(query("status") ? "/v1/agents" : "/v1/agent-trees", { status: query("status"), after: query("after") }),
    view(agents) {
      const advice = [
        "Install one from the ",
        h("a", { href: "#/gallery" }, "gallery"),
        ", or run ",
        code("weir apply"),
        ".",
      ];
      const none = empty(`No ${words(query("status") ?? "live")} agents`, !query("status") && advice);
      return [
        heading({ title: "Agents", about: "Live agents, each above those that it spawned." }),
        h("div.card", null, statusFilter("Live", STATUSES), agents.items.length ? agentTable(agents.items) : none),
        pager(agents),
      ];
    },
  };
}
