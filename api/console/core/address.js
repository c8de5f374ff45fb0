// The address bar. All that selects what a page shows is kept there, after the `#`, so any view can be linked to.

import { withQuery } from "./api.js";

/** Browsers limit how often a page may change its address, and a slider would go past that. */
const WRITE_PAUSE_MS = 150;

/** @type {{hash: string, over: string} | null} An amendment that is in force, and not yet in the address bar. */
let unwritten = null;

function address() {
  const hash = unwritten?.over === location.hash ? unwritten.hash : location.hash;
  const [, path, query] = hash.match(/^#?\/?([^?]*)\??(.*)/) ?? [];
  return { path, query: new URLSearchParams(query) };
}

export function segments() {
  // As a query's value, a broken escape is left as it is and throws nothing.
  const decode = (/** @type {string} */ segment) => new URLSearchParams(`=${segment}`).get("") ?? "";
  return address().path.split("/").filter(Boolean).map(decode);
}

/** @param {string} name */
export function query(name) {
  return address().query.get(name);
}

/** A link to this page with some of its query changed. @param {import("./api.js").Query} changes */
export function here(changes) {
  return withQuery(`#/${address().path}`, { ...Object.fromEntries(address().query), ...changes });
}

function write() {
  if (unwritten?.over === location.hash) history.replaceState(null, "", unwritten.hash);
  unwritten = null;
}

/** Changes the query without adding to the history. @param {import("./api.js").Query} changes */
export function amend(changes) {
  if (!unwritten) setTimeout(write, WRITE_PAUSE_MS);
  unwritten = { hash: here(changes), over: location.hash };
  dispatchEvent(new Event("hashchange"));
}

/** @param {string} link */
export function go(link) {
  location.hash = link;
}
