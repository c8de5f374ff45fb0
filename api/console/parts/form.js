// Forms. What is typed stays in the fields until it is submitted.

import { randomId } from "../core/api.js";
import { h } from "../core/dom.js";
import { sentence } from "../core/format.js";
import { code, notice, prose } from "./basics.js";

/** @typedef {Record<string, string>} Values */
/** @typedef {{"idempotency-key": string}} Once The header that makes a write happen once, however often it is sent. */

/** @param {string} label @param {View} control @param {string} [hint] */
function labelledControl(label, control, hint) {
  return h("label.field", null, h("span", null, label), control, hint && h("small.muted", null, prose(hint)));
}

/** @param {string} label @param {string} name @param {Record<string, unknown> & {hint?: string}} [more] */
export function textField(label, name, { hint, ...attributes } = {}) {
  return labelledControl(label, h("input", { name, autocomplete: "off", ...attributes }), hint);
}

/** @param {string} label @param {string} name @param {string} text @param {string} [hint] */
export function jsonField(label, name, text, hint) {
  const rows = Math.min(14, text.split("\n").length + 1);
  return labelledControl(label, h("textarea.mono", { name, rows, spellcheck: "false" }, text), hint);
}

/** @param {string} label @param {string} name @param {string} text @param {string} [hint] */
export function paragraphField(label, name, text, hint) {
  return labelledControl(label, h("textarea", { name, rows: 3 }, text), hint);
}

/** @param {string} label @param {string} name @param {[value: string, label: string][]} choices @param {string} [hint] */
export function choiceField(label, name, choices, hint) {
  return labelledControl(
    label,
    h(
      "select",
      { name },
      choices.map(([value, text]) => h("option", { value }, text)),
    ),
    hint,
  );
}

/** A form's state: it is submitted once at a time, and shows why that failed. */
export class Submission {
  isBusy = false;
  /** @type {(Error & {faults?: {path: string, message: string}[]}) | null} */
  problem = null;
  /** @type {Map<string, string>} Idempotency keys by address and values. Only a repeat here, before any success, is a retry. */
  #keys = new Map();

  /** @param {() => void} paint */
  constructor(paint) {
    this.paint = paint;
  }

  /**
   * A handler for `onsubmit`. The values include the button that was pressed.
   * @param {(values: Values, once: Once) => Promise<unknown>} work
   */
  handler(work) {
    return async (/** @type {SubmitEvent} */ event) => {
      event.preventDefault();
      if (this.isBusy) return;
      const data = new FormData(/** @type {HTMLFormElement} */ (event.target), event.submitter);
      const typed = JSON.stringify([location.hash, ...data]);
      const key = this.#keys.get(typed) ?? randomId();
      this.#keys.set(typed, key);
      [this.isBusy, this.problem] = [true, null];
      this.paint();
      await work(/** @type {Values} */ (Object.fromEntries(data)), { "idempotency-key": key }).then(
        () => this.#keys.clear(),
        (problem) => (this.problem = problem),
      );
      this.isBusy = false;
      this.paint();
    };
  }

  /** @param {string} label @param {string} [kind] @param {string} [choice] It comes among the values as `choice`. */
  button(label, kind, choice) {
    // A button that is really disabled would lose the focus.
    return h(
      "button.button",
      { class: kind, name: choice && "choice", value: choice, "aria-disabled": String(this.isBusy) },
      label,
    );
  }

  trouble() {
    if (!this.problem) return null;
    const faults = this.problem.faults?.map(({ path, message }) => h("div", null, code(path), " ", prose(message)));
    return h("div", { role: "alert" }, notice("bad", faults?.length ? faults : prose(sentence(this.problem.message))));
  }
}
