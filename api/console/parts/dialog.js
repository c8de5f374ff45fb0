// Modal dialogs. The browser keeps the focus inside one, and gives it back when Escape closes it.

import { draw, h, layer } from "../core/dom.js";
import { refresh } from "../core/screen.js";
import { actions, button } from "./basics.js";
import { Submission } from "./form.js";

/** An empty dialog that is not yet shown, and removes itself once closed. @param {string} label */
export function openModal(label, className = "") {
  const dialog = Object.assign(layer("dialog"), { className, ariaLabel: label });
  dialog.addEventListener("close", () => dialog.remove());
  addEventListener("hashchange", () => dialog.close(), { once: true });
  return dialog;
}

/** @param {string} title @param {Child} content */
export function tell(title, content) {
  const dialog = openModal(title);
  draw(dialog, h("div.stack", null, h("h2", null, title), content, actions(button("Close", () => dialog.close()))));
  dialog.showModal();
}

/**
 * Asks before doing something. If `work` gives something to show, the dialog stays open with it; else it closes.
 * @param {{title: string, content: Child, verb: string, isDangerous?: boolean}} question
 * @param {(values: import("./form.js").Values, once: import("./form.js").Once) => Promise<Child | void>} work
 */
export function ask({ title, content, verb, isDangerous }, work) {
  const [dialog, submission] = [openModal(title), new Submission(paint)];
  /** @type {Child} */
  let result = null;
  const onsubmit = submission.handler(async (values, once) => {
    result = null;
    result = (await work(values, once)) ?? null;
    if (!result) dialog.close();
    refresh();
  });

  function paint() {
    const buttons = actions(
      button("Close", () => dialog.close()),
      submission.button(verb, isDangerous ? "danger" : "primary"),
    );
    const outcome = result && h("div.stack", { role: "status" }, result);
    draw(dialog, h("form.stack", { onsubmit }, h("h2", null, title), content, outcome, submission.trouble(), buttons));
  }

  paint();
  dialog.showModal();
}
