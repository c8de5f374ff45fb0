// Tables, their filters and their paging.

import { here, query } from "../core/address.js";
import { h } from "../core/dom.js";
import { sentence, words } from "../core/format.js";
import { tabs } from "./basics.js";

/**
 * A column's class may be `wide` (left out on a phone), `fill` (takes the spare width, and clips) or `end`.
 * @template Item
 * @param {Item[]} items
 * @param {(item: Item) => string} key
 * @param {[title: string, cell: (item: Item) => Child, className?: string][]} columns
 */
export function table(items, key, columns) {
  const head = columns.map(([title, , className]) => h("th", { class: className, scope: "col" }, title));
  const rows = items.map((item) =>
    h(
      "tr",
      { key: key(item) },
      columns.map(([, cell, className]) => h("td", { class: className }, cell(item))),
    ),
  );
  return h("table", null, h("thead", null, h("tr", null, head)), h("tbody", null, rows));
}

/** The link that a whole row stands for, and that `j` and `k` move between. @param {string} href @param {Child} label */
export const rowLink = (href, label) => h("a.row-link", { href, "data-row": true }, label);

/** @param {Listing<unknown>} listing */
export function pager({ next }) {
  const isFirst = !query("after");
  if (isFirst && !next) return null;
  return h(
    "nav.pager",
    { "aria-label": "Pages" },
    !isFirst && h("a.button", { href: here({ after: null }) }, "First page"),
    next && h("a.button", { href: here({ after: next }), onclick: () => scrollTo(0, 0) }, "Next page"),
  );
}

/** Tabs that set `?status=`. @param {string} unfiltered @param {string[]} statuses */
export function statusFilter(unfiltered, statuses) {
  return tabs(
    "Status",
    [null, ...statuses].map((status) => [
      status ? sentence(words(status)) : unfiltered,
      here({ status, after: null }),
      query("status") === status,
    ]),
  );
}
