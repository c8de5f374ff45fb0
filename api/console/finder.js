// "Go to": sections, live agents and templates by name, and any agent or run by its id.

import { go } from "./core/address.js";
import { list, path } from "./core/api.js";
import { draw, h } from "./core/dom.js";
import { openModal } from "./parts/dialog.js";
import { SECTIONS } from "./sections.js";

const SHOWN_PLACES = 9;
const RUN_ID = /^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$/i;

/** @typedef {{label: string, kind: string, link: string}} Place */

/** @param {AgentTree} agent @returns {Place[]} */
function agentPlaces(agent) {
  const own = { label: agent.name, kind: agent.id, link: path`#/agents/${agent.id}` };
  return [own, ...(agent.children ?? []).flatMap(agentPlaces)];
}

/** @returns {Promise<Place[]>} */
async function namedPlaces() {
  const [agents, types] = await Promise.all(
    ["/v1/agent-trees", "/v1/templates"].map((route) => list(route, { limit: 500 })),
  );
  const templates = types.items.map((type) => ({ label: type, kind: "template", link: path`#/templates/${type}` }));
  return [...agents.items.flatMap(agentPlaces), ...templates];
}

/** @param {Place[]} places @param {string} text @returns {Place[]} */
function matching(places, text) {
  if (RUN_ID.test(text)) return [{ label: text, kind: "run", link: path`#/runs/${text}` }];
  const found = places.filter(({ label, kind }) => `${label} ${kind}`.toLowerCase().includes(text.toLowerCase()));
  return found.length
    ? found.slice(0, SHOWN_PLACES)
    : [{ label: text, kind: "agent's id or key", link: path`#/agents/${text}` }];
}

export function openFinder() {
  const places = SECTIONS.map(({ name, label }) => ({ label, kind: "page", link: `#/${name}` }));
  let [text, chosen] = ["", 0];
  const dialog = openModal("Go to", "finder");

  /** @param {Place} place */
  const choose = (place) => {
    dialog.close();
    go(place.link);
  };

  function paint() {
    const shown = matching(places, text);
    /** @param {KeyboardEvent} event */
    const onkeydown = (event) => {
      const by = { ArrowDown: 1, ArrowUp: -1, Enter: 0 }[event.key];
      if (by === undefined) return;
      event.preventDefault();
      if (by === 0) return choose(shown[chosen]);
      chosen = (chosen + by + shown.length) % shown.length;
      paint();
    };
    /** @param {{target: HTMLInputElement}} event */
    const oninput = ({ target }) => {
      [text, chosen] = [target.value.trim(), 0];
      paint();
    };
    const options = shown.map((place, index) =>
      h(
        "li",
        {
          id: `place-${index}`,
          role: "option",
          "aria-selected": String(index === chosen),
          onclick: () => choose(place),
        },
        h("span.clip", null, place.label),
        h("span.muted.clip", null, place.kind),
      ),
    );
    const combobox = {
      role: "combobox",
      "aria-controls": "places",
      "aria-expanded": "true",
      "aria-activedescendant": `place-${chosen}`,
    };
    draw(dialog, [
      h("input", {
        ...combobox,
        "aria-label": "Go to",
        placeholder: "A page, an agent, a template or a run's id",
        oninput,
        onkeydown,
      }),
      h("ul", { id: "places", role: "listbox", "aria-label": "Places" }, options),
    ]);
  }

  paint();
  dialog.showModal();
  namedPlaces()
    .then(
      (named) => places.push(...named),
      () => {},
    )
    .then(paint);
}
