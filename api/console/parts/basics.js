// The small pieces that every page is made of.

import { path } from "../core/api.js";
import { h } from "../core/dom.js";
import { fromNow, moment, sentence, shortId, words } from "../core/format.js";
import { icon } from "./icons.js";

const TONES = {
  good: ["completed", "active", "auto", "auto_act_limited"],
  bad: ["failed", "refuse", "resolution"],
  busy: ["running", "pending", "draft", "draft_only", "propose"],
  held: [
    "waiting",
    "queued",
    "paused",
    "awaiting_consent",
    "deprecated",
    "ask",
    "ask_before_action",
    "approval",
    "consent",
  ],
};

/** The colour of a status, a decision or a level. @param {string} name */
export function tone(name) {
  return Object.entries(TONES).find(([, names]) => names.includes(name))?.[0] ?? "idle";
}

/** @param {string} name */
export const status = (name) => h("span.badge", { class: tone(name) }, icon(tone(name)), words(name));
/** @param {string} name */
export const tag = (name, label = words(name)) => h("span.tag", { class: tone(name) }, label);
/** @param {Child} text */
export const code = (text) => h("code", null, text);
/** One of weir's messages, which put names between backticks. @param {string} text */
export const prose = (text) => text.split(/`([^`]{1,200})`/).map((piece, place) => (place % 2 ? code(piece) : piece));
/** @param {Child} text */
export const muted = (text) => h("span.muted", null, text);
/** @param {string} time */
export const when = (time) => h("time", { datetime: time, title: moment(time) }, fromNow(time));
/** @param {string} id */
export const agentLink = (id, label = id) => h("a", { href: path`#/agents/${id}` }, label);
/** @param {string} id */
export const runLink = (id) => h("a.mono", { href: path`#/runs/${id}`, title: id }, shortId(id));
/** @param {Child[]} children */
export const actions = (...children) => h("div.actions", null, children);

/** @param {string} label @param {() => unknown} onclick @param {"primary" | "danger"} [kind] */
export function button(label, onclick, kind) {
  return h("button.button", { type: "button", key: label, class: kind, onclick }, label);
}

/** @param {{title: string, within?: [string, string], badges?: Child, about?: Child, buttons?: Child}} parts */
export function heading({ title, within, badges, about, buttons }) {
  return h(
    "div.heading",
    null,
    h(
      "div",
      null,
      within && h("a.within", { href: within[1] }, icon("earlier"), within[0]),
      h("div.title", null, h("h1", null, title), badges),
      about && h("p.muted", null, about),
    ),
    actions(buttons),
  );
}

/** @param {string} title @param {Child} content @param {Child} [aside] */
export function card(title, content, aside) {
  return h("section.card", { "aria-label": title }, h("div.card-head", null, h("h2", null, title), aside), content);
}

/** @param {Child[]} content */
export const padded = (...content) => h("div.padded", null, content);

/** @param {Child} title @param {Child} [advice] */
export function empty(title, advice) {
  return h("div.empty", null, h("strong", null, title), advice && h("p.muted", null, advice));
}

/** Labelled values. Those that are absent are left out. @param {Record<string, Child>} values */
export function facts(values) {
  const known = Object.entries(values).filter(([, value]) => value || value === 0);
  return h(
    "dl.facts",
    null,
    known.map(([label, value]) => h("div", { key: label }, h("dt", null, label), h("dd", null, value))),
  );
}

/** @param {string} label @param {[label: string, link: string, isCurrent: boolean][]} choices */
export function tabs(label, choices) {
  const links = choices.map(([text, href, isCurrent]) => h("a", { href, "aria-current": isCurrent && "true" }, text));
  return h("nav.tabs", { "aria-label": label }, links);
}

/** @param {string} toneName @param {Child} content @param {Child} [buttons] */
export function notice(toneName, content, buttons) {
  return h(
    "div.notice",
    { class: toneName },
    icon(toneName),
    h("div.words", null, content),
    buttons && actions(buttons),
  );
}

/** @param {Failure} error */
export const failure = (error) =>
  notice(error.code === "cancelled" ? "idle" : "bad", [prose(sentence(error.message)), " ", muted(`(${error.code})`)]);
