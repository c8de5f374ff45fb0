import { get, path } from "../core/api.js";
import { h } from "../core/dom.js";
import { heading, tag } from "../parts/basics.js";

/** @param {Curated} curated */
function entry({ id, title, description, category }) {
  return h(
    "a.card",
    { href: path`#/gallery/${id}`, "data-row": true },
    h("h2", null, title),
    h("p.muted", null, description),
    tag(category),
  );
}

/** @returns {Page<Curated[]>} */
export function galleryPage() {
  /** @type {Curated[] | undefined} They come with the binary, and never change. */
  let all;
  return {
    title: () => "Gallery",
    load: async () => (all ??= await get("/v1/agent-templates")),
    view: (curated) => [
      heading({ title: "Gallery", about: "Ready-made agents. See what one would do, install it, and test it." }),
      h("div.gallery", null, curated.map(entry)),
    ],
  };
}
