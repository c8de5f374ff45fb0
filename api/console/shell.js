// The frame around every page.

import { draw, h } from "./core/dom.js";
import { sentence, shortNumber } from "./core/format.js";
import { togglePaused } from "./core/live.js";
import { redraw, screen } from "./core/screen.js";
import { isAdmin, me, signOut } from "./core/session.js";
import { nextTheme, theme } from "./core/theme.js";
import { openFinder } from "./finder.js";
import { showShortcuts } from "./keyboard.js";
import { empty, heading, prose } from "./parts/basics.js";
import { icon } from "./parts/icons.js";
import { attempt } from "./parts/toast.js";
import { SECTIONS } from "./sections.js";

const CONNECTION_LABELS = { live: "Live", paused: "Paused", offline: "Reconnecting" };

/** @type {string | undefined} */
let lastSubject;
/** @type {Child} */
let content;

const focusPage = () => document.querySelector("main")?.focus({ preventScroll: true });

/** @param {Element} root */
export function drawShell(root) {
  const { shown, wanted } = screen;
  // A subject's tabs are one place: going between them moves neither the focus nor the scroll.
  const subject = shown?.segments.slice(0, 2).join("/");
  const failure = shown?.problem && (shown.problem.status === 404 ? "Not found" : "This page could not be loaded");
  // Views read the address, so a page that is being left stays as it was last drawn.
  if (shown === wanted)
    content = failure
      ? [
          heading({ title: failure }),
          h("div.card", { key: "problem" }, empty(prose(sentence(shown.problem?.message ?? "")))),
        ]
      : shown?.page.view(shown.data);
  draw(root, [
    h("button.skip.button", { onclick: focusPage }, "Skip to the page"),
    h("div.progress", { hidden: shown === wanted }),
    h("div.shell", null, sidebar(), h("main", { key: subject, tabindex: -1 }, content)),
  ]);
  document.title = shown ? `${failure || shown.page.title(shown.data)} · weir` : "weir";
  if (subject !== lastSubject && lastSubject !== undefined) {
    scrollTo(0, 0);
    focusPage();
  }
  lastSubject = subject;
}

function sidebar() {
  const current = screen.wanted?.segments[0] ?? "";
  const links = SECTIONS.map(({ name, label }) =>
    h(
      "a",
      { href: `#/${name}`, "aria-current": name === current && "page" },
      icon(name || "overview"),
      label,
      name === "inbox" && screen.pendingCount > 0 && h("span.count", null, shortNumber(screen.pendingCount)),
    ),
  );
  return h(
    "header.sidebar",
    null,
    h("a.brand", { href: "#/" }, h("img", { src: "console/logo.svg", alt: "" }), "weir"),
    h(
      "button.finder-button",
      { onclick: openFinder, "aria-label": "Go to" },
      icon("search"),
      h("span", null, "Go to…"),
      h("kbd", null, "/"),
    ),
    h("nav", { "aria-label": "Sections" }, links),
    h(
      "div.identity",
      null,
      h("strong", null, me.user_id ?? "Admin"),
      h("span.muted", null, isAdmin() ? "all tenants" : `${me.role} in ${me.tenant_id}`),
    ),
    h("div.tools", null, tools()),
  );
}

function tools() {
  /** @param {string} name @param {string} label @param {() => unknown} onclick */
  const tool = (name, label, onclick) =>
    h("button.tool", { class: name, onclick, title: label, "aria-label": label }, icon(name));
  const title = screen.connection === "paused" ? "Resume live updates" : "Pause live updates";
  const changeTheme = () => {
    nextTheme();
    redraw();
  };
  return [
    h(
      "button.connection",
      { class: screen.connection, onclick: togglePaused, title },
      CONNECTION_LABELS[screen.connection],
    ),
    tool(theme(), `Theme: ${theme()}`, changeTheme),
    tool("keyboard", "Keyboard shortcuts", showShortcuts),
    tool("exit", "Sign out", () => attempt(signOut)),
  ];
}
