// The console's sections, and the page for each address.

import { Problem } from "./core/api.js";
import { agentPage } from "./pages/agent.js";
import { agentsPage } from "./pages/agents.js";
import { curatedPage } from "./pages/curated.js";
import { eventsPage } from "./pages/events.js";
import { galleryPage } from "./pages/gallery.js";
import { inboxPage } from "./pages/inbox.js";
import { overviewPage } from "./pages/overview.js";
import { runPage } from "./pages/run.js";
import { runsPage } from "./pages/runs.js";
import { schedulesPage } from "./pages/schedules.js";
import { templatePage } from "./pages/template.js";
import { templatesPage } from "./pages/templates.js";

/**
 * `key` goes there after `g`. `all` is the page at `#/name`, and `one` at `#/name/id`.
 * @type {{name: string, label: string, key: string, all: PageMaker, one?: PageMaker}[]}
 */
export const SECTIONS = [
  { name: "", label: "Overview", key: "o", all: overviewPage },
  { name: "inbox", label: "Inbox", key: "i", all: inboxPage },
  { name: "runs", label: "Runs", key: "r", all: runsPage, one: runPage },
  { name: "agents", label: "Agents", key: "a", all: agentsPage, one: agentPage },
  { name: "schedules", label: "Schedules", key: "s", all: schedulesPage },
  { name: "events", label: "Events", key: "e", all: eventsPage },
  { name: "templates", label: "Templates", key: "t", all: templatesPage, one: templatePage },
  { name: "gallery", label: "Gallery", key: "g", all: galleryPage, one: curatedPage },
];

/** @type {Page} */
const NO_PAGE = {
  load: () => Promise.reject(new Problem(404, "there is no page at this address")),
  view: () => null,
  title: () => "",
};

/** @type {PageMaker} */
export function makePage([name = "", ...rest], left) {
  const section = SECTIONS.find((section) => section.name === name);
  return (rest.length ? section?.one : section?.all)?.(rest, left) ?? NO_PAGE;
}
