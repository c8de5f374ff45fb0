import { query } from "../core/address.js";
import { list, path } from "../core/api.js";
import { h } from "../core/dom.js";
import { code, empty, heading, muted, status } from "../parts/basics.js";
import { pager, rowLink, statusFilter, table } from "../parts/table.js";

/** @param {Template} template */
export const templateKind = ({ ir, runtimeSpec }) => (ir ? "program" : runtimeSpec?.image ? "image" : "command");
/** @param {Template} template */
export const templateAbout = ({ meta, ir }) => meta?.description || ir?.description;

/** @param {Template[]} templates */
function templateTable(templates) {
  return table(templates, ({ agentType }) => agentType, [
    ["Type", ({ agentType }) => rowLink(path`#/templates/${agentType}`, agentType), "name"],
    ["Status", (template) => status(template.status)],
    ["Runs as", (template) => muted(templateKind(template)), "wide"],
    ["Description", (template) => muted(templateAbout(template)), "wide fill"],
    ["Version", ({ version }) => version, "name end"],
  ]);
}

/** @returns {Page<Listing<Template>>} */
export function templatesPage() {
  return {
    title: () => "Templates",
    load: () => list("/v1/templates", { detail: "full", status: query("status"), after: query("after") }),
    view(templates) {
      const none = query("status")
        ? empty(`No ${query("status")} templates`)
        : empty("No templates", ["An admin registers one with ", code("weir apply"), "."]);
      return [
        heading({ title: "Templates", about: "The types of agent that any tenant can spawn." }),
        h(
          "div.card",
          null,
          statusFilter("In use", ["deprecated", "disabled"]),
          templates.items.length ? templateTable(templates.items) : none,
        ),
        pager(templates),
      ];
    },
  };
}
