// Calls to the API, with the session's token.

import { parseJson } from "./json.js";

export const TOKEN_SLOT = "weir.session";
const PAGE_ITEMS = 50;

/** A refusal by the server, or the lack of any answer (status 0). */
export class Problem extends Error {
  /** @param {number} status @param {string} detail @param {{path: string, message: string}[]} [faults] */
  constructor(status, detail, faults = []) {
    super(detail);
    this.status = status;
    this.faults = faults;
  }
}

/** A template tag that escapes each value as one segment. @param {TemplateStringsArray} fixed @param {unknown[]} values */
export function path(fixed, ...values) {
  return String.raw(fixed, ...values.map((value) => encodeURIComponent(String(value))));
}

/** @typedef {Record<string, string | number | null | undefined>} Query */

/** @param {string} start @param {Query} query Empty values are left out. */
export function withQuery(start, query) {
  const given = Object.entries(query).filter(([, value]) => value || value === 0);
  return given.length ? `${start}?${new URLSearchParams(given.map(([name, value]) => [name, String(value)]))}` : start;
}

/**
 * @param {string} method
 * @param {string} route
 * @param {{body?: unknown, headers?: Record<string, string>, signal?: AbortSignal}} [options]
 */
export async function request(method, route, { body, headers, signal } = {}) {
  // Relative, so that the console also works behind a proxy that serves weir under a path.
  const response = await fetch(`.${route}`, {
    method,
    signal,
    body: body === undefined ? null : JSON.stringify(body),
    headers: { authorization: `Bearer ${localStorage.getItem(TOKEN_SLOT)}`, ...headers },
    cache: "no-store",
  }).catch(() => {
    throw new Problem(0, "weir does not answer");
  });
  if (response.ok) return response;
  const refusal = await response.json().catch(() => ({}));
  throw new Problem(response.status, refusal.detail ?? `the server answered ${response.status}`, refusal.errors);
}

/** @param {string} route @param {Query} [query] @returns {Promise<any>} */
export async function get(route, query = {}) {
  return parseJson(await (await request("GET", withQuery(route, query))).text());
}

/** Like `get`, but what is not there is null. @param {string} route @param {Query} [query] */
export function find(route, query) {
  return get(route, query).catch((error) => (error.status === 404 ? null : Promise.reject(error)));
}

/** @param {string} route @param {unknown} [body] @param {Record<string, string>} [headers] @returns {Promise<any>} */
export async function post(route, body = {}, headers = {}) {
  return parseJson(await (await request("POST", route, { body, headers })).text());
}

/** `crypto.randomUUID` is missing over plain HTTP. */
export const randomId = () => crypto.getRandomValues(new Uint32Array(4)).join("-");

/** One page of a list. @param {string} route @param {Query} [query] @returns {Promise<Listing<any>>} */
export async function list(route, query = {}) {
  const response = await request("GET", withQuery(route, { limit: PAGE_ITEMS, ...query }));
  const next = new URLSearchParams(response.headers.get("link")?.match(/\?(.*)>/)?.[1]).get("after");
  return { items: parseJson(await response.text()), next };
}
