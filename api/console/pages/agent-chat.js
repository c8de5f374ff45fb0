// Chat with a launched agent. weir does not record it, so a conversation lasts as long as this browser tab's page.

import { path, post, randomId } from "../core/api.js";
import { h } from "../core/dom.js";
import { redraw } from "../core/screen.js";
import { card, empty, muted } from "../parts/basics.js";
import { Submission } from "../parts/form.js";
import { value } from "../parts/value.js";

/** The agent keeps each session's memory apart. */
const SESSION_ID = `console-${randomId()}`;

/** @type {Map<string, {from: "person" | "agent", content: unknown}[]>} */
const conversations = new Map();

/** @param {string} id @returns {import("./agent.js").Tab} */
export function chatTab(id) {
  const messages = conversations.get(id) ?? [];
  conversations.set(id, messages);
  const submission = new Submission(redraw);
  let unsent = "";
  const onsubmit = submission.handler(async ({ message }) => {
    messages.push({ from: "person", content: message });
    unsent = "";
    const answer = await post(path`/v1/agents/${id}/message`, { message, sessionId: SESSION_ID });
    messages.push({ from: "agent", content: answer?.response ?? answer });
  });
  const oninput = (/** @type {{target: HTMLInputElement}} */ { target }) => (unsent = target.value);
  return {
    view() {
      const bubbles = messages.map(({ from, content }) =>
        h("div.bubble", { class: from }, typeof content === "string" ? content : value(content)),
      );
      const thread = h("div.thread", null, bubbles, submission.isBusy && h("div.bubble.agent", null, muted("…")));
      const form = h(
        "form.composer",
        { onsubmit },
        h("input", {
          name: "message",
          "aria-label": "Message",
          placeholder: "Message",
          required: true,
          autocomplete: "off",
          ".value": unsent,
          oninput,
        }),
        submission.button("Send", "primary"),
      );
      const history = h(
        "div.conversation",
        { role: "log", tabindex: 0, "aria-label": "Conversation" },
        messages.length ? thread : empty("Say something to this agent"),
      );
      return card("Chat", [history, h("div.padded", null, submission.trouble(), form)], muted("Not recorded"));
    },
  };
}
