// What a launched agent prints, followed as it comes.

import { path, request, withQuery } from "../core/api.js";
import { h } from "../core/dom.js";
import { sentence } from "../core/format.js";
import { pause } from "../core/live.js";
import { redraw } from "../core/screen.js";
import { card, muted } from "../parts/basics.js";

const KEPT_CHARACTERS = 300_000;
const PAUSE_MS = 300;
const RETRY_MS = 2_000;
// eslint-disable-next-line no-control-regex -- a terminal's colours and cursor moves begin with ESC
const TERMINAL_CODES = /\u001b\[[0-9;?]*[A-Za-z]/g;

/** @param {string} id @param {AbortSignal} left @returns {import("./agent.js").Tab} */
export function logsTab(id, left) {
  let [text, state, isFollowing] = ["", "following", false];

  async function follow() {
    const decoder = new TextDecoder();
    for (let after = 0; !left.aborted && state !== "ended"; await pause(state === "following" ? PAUSE_MS : RETRY_MS)) {
      if (document.hidden) continue;
      try {
        const response = await request("GET", withQuery(path`/v1/agents/${id}/logs`, { after, wait: "20s" }), {
          signal: left,
        });
        const bytes = await response.arrayBuffer();
        after = Number(response.headers.get("log-offset")) + bytes.byteLength;
        text = (text + decoder.decode(bytes, { stream: true })).replace(TERMINAL_CODES, "").slice(-KEPT_CHARACTERS);
        state = response.headers.get("log-ended") === "true" ? "ended" : "following";
      } catch (problem) {
        state = /** @type {Error} */ (problem).message;
      }
      redraw();
    }
  }

  return {
    view() {
      if (!isFollowing) follow();
      isFollowing = true;
      const log = h(
        "div.log",
        { role: "log", tabindex: 0, "aria-label": "Printed text" },
        h("pre", null, text || muted("Nothing yet.")),
      );
      return card("Output and errors", log, muted(sentence(state)));
    },
  };
}
