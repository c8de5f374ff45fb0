// The pieces of agents and templates that most tests need.

/** @param {string} text */
export const say = (text) => ({ id: "say", type: "reply", text });
/** @param {string} tool @param {unknown} [args] @param {object} [more] */
export const call = (tool, args = {}, more) => ({ id: tool, type: "tool", tool, args, ...more });
/** @param {string} signal */
export const waitFor = (signal) => ({ id: signal, type: "wait", signal });
/** @param {string} capability @param {string} level */
export const grant = (capability, level) => ({ guards: { capabilities: { [capability]: { level } } } });
/** @param {string} child */
export const withConsent = (child) => ({
  delegation: {
    allowedChildTypes: [child],
    childPolicies: { [child]: { requireUserConsent: true, consentTTL: "720h" } },
  },
});

export const CHATTY_RUNTIME = {
  command: [process.execPath, new URL("chatty-agent.js", import.meta.url).pathname],
  lifecycle: "long-lived",
  supportsChat: true,
};

/** A step that makes this many in all. @param {number} count */
export const longLoop = (count) => ({
  id: "each",
  type: "for_each",
  items: `{{ range(${count - 1}) | list }}`,
  steps: [{ id: "item", type: "set", value: "n{{ item }}" }],
});
