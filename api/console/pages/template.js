import { amend, go, here, query } from "../core/address.js";
import { get, path, post, request, withQuery } from "../core/api.js";
import { h } from "../core/dom.js";
import { typedJson } from "../core/json.js";
import { isAdmin, mayAct, me } from "../core/session.js";
import { button, card, empty, facts, heading, muted, padded, status } from "../parts/basics.js";
import { ask } from "../parts/dialog.js";
import { choiceField, jsonField, textField } from "../parts/form.js";
import { toast } from "../parts/toast.js";
import { value } from "../parts/value.js";
import { templateAbout, templateKind } from "./templates.js";

const SHOWN_DIFF_LINES = 2_000;

/** @typedef {{revision: number, version: string | null}} Revision */
/** @typedef {{revisions: Revision[], to: number, from?: number, template: Template, diff?: string}} Loaded */

/** @param {string} unified */
function diffView(unified) {
  const lines = unified.split("\n").slice(0, -1);
  if (!lines.length) return empty("These revisions are the same");
  const rows = lines
    .slice(0, SHOWN_DIFF_LINES)
    .map((line) => h({ "+": "ins", "-": "del", "@": "span.muted" }[line[0]] ?? "span", null, line));
  return h("pre.diff", { tabindex: 0 }, rows, lines.length > SHOWN_DIFF_LINES && muted("… and more"));
}

/** @param {Template} template */
function buttons({ agentType, status: present }) {
  const spawn = () => {
    const content = [
      textField("Task", "task"),
      jsonField("Input", "input", ""),
      isAdmin() && textField("Tenant", "tenant", { value: me.tenant_id, hint: "Leave it empty for a global agent." }),
    ];
    ask({ title: `Spawn ${agentType}`, content, verb: "Spawn" }, async ({ task, input, tenant }, once) => {
      const body = { agentType, task, input: typedJson("Input", input), tenantId: tenant };
      const { workloadName } = await post("/spawn", body, once);
      go(path`#/agents/${workloadName}`);
    });
  };
  const changeStatus = () => {
    const others = ["active", "deprecated", "disabled"].filter((name) => name !== present);
    const content = choiceField(
      "Status",
      "status",
      others.map((name) => [name, name]),
    );
    ask({ title: `Change the status of ${agentType}`, content, verb: "Change" }, (body) =>
      request("PATCH", path`/v1/templates/${agentType}`, { body }).then(() => toast("Changed")),
    );
  };
  return [
    isAdmin() && button("Change status", changeStatus),
    mayAct() && present === "active" && button("Spawn", spawn, "primary"),
  ];
}

/** @param {Loaded} loaded */
function changes({ revisions, from, to, diff }) {
  const others = revisions.filter(({ revision }) => revision !== to);
  const onchange = (/** @type {{target: HTMLSelectElement}} */ { target }) => amend({ from: target.value });
  const options = others.map(({ revision }) =>
    h("option", { value: revision, selected: revision === from }, `from revision ${revision}`),
  );
  return (
    diff !== undefined &&
    card(
      `Changes in revision ${to}`,
      diffView(diff),
      h("select", { key: to, "aria-label": "Compare with", onchange }, options),
    )
  );
}

/** @param {string[]} segments @returns {Page<Loaded>} */
export function templatePage([type]) {
  const route = path`/v1/templates/${type}`;
  return {
    title: () => type,
    async load() {
      /** @type {Revision[]} */
      const revisions = await get(`${route}/revisions`, { limit: 1_000 });
      const to = Number(query("revision")) || revisions[0].revision;
      const from = Number(query("from")) || revisions.find(({ revision }) => revision < to)?.revision;
      const comparing = from
        ? request("GET", withQuery(`${route}/diff`, { from, to })).then((response) => response.text())
        : undefined;
      const [template, diff] = await Promise.all([get(route, { revision: to }), comparing]);
      return { revisions, to, from, template, diff };
    },
    view(loaded) {
      const { template, revisions, to } = loaded;
      const children = template.delegation?.allowedChildTypes?.map((child) => [
        h("a", { href: path`#/templates/${child}` }, child),
        " ",
      ]);
      const links = revisions.map(({ revision, version }) =>
        h(
          "a",
          { href: here({ revision, from: null }), "aria-current": revision === to && "true", "data-row": true },
          `Revision ${revision}`,
          h("span.muted.clip", null, version),
        ),
      );
      return [
        heading({
          title: type,
          within: ["Templates", "#/templates"],
          badges: status(template.status),
          about: templateAbout(template),
          buttons: buttons(template),
        }),
        facts({
          Name: template.meta?.displayName,
          "Runs as": templateKind(template),
          Version: template.version,
          "May spawn": children?.length ? children : null,
        }),
        h(
          "div.beside",
          null,
          card("Revisions", h("nav.revisions", { "aria-label": "Revision" }, links)),
          h("div.stack", null, changes(loaded), card(`Revision ${to}`, padded(value(template)))),
        ),
      ];
    },
  };
}
