// Lists of runs.

import { query } from "../core/address.js";
import { list, path } from "../core/api.js";
import { h } from "../core/dom.js";
import { elapsed, sentence, shortId, words } from "../core/format.js";
import { linkOf } from "../core/json.js";
import { agentLink, empty, muted, prose, status, tag, when } from "./basics.js";
import { pager, rowLink, statusFilter, table } from "./table.js";
import { awaited } from "./waits.js";

const GIST_CHARACTERS = 200;

/** @param {Run} run @returns {Child} */
function gist({ waiting_for: [wait], error, answer, output }) {
  if (wait) return ["Waits for ", awaited(wait)];
  if (error) return prose(sentence(error.message.slice(0, GIST_CHARACTERS)));
  const result = answer ?? output;
  if (result === null) return null;
  if (linkOf(result)) return "A large value";
  return (typeof result === "string" ? result : JSON.stringify(result)).slice(0, GIST_CHARACTERS);
}

/** @param {Run[]} runs */
export function runTable(runs) {
  return table(runs, (run) => run.id, [
    ["Status", (run) => status(run.status)],
    [
      "Run",
      (run) => [
        rowLink(path`#/runs/${run.id}`, h("span.mono", null, shortId(run.id))),
        run.mode === "test" && tag("test"),
      ],
    ],
    ["Agent", (run) => agentLink(run.agent_id), "name"],
    ["Trigger", (run) => muted(words(String(run.trigger.kind ?? ""))), "wide"],
    ["Result", (run) => muted(gist(run)), "wide fill"],
    ["Started", (run) => when(run.created_at), "end"],
    ["Duration", (run) => elapsed(run.created_at, run.ended_at), "wide end"],
  ]);
}

/** The page of runs that the address asks for. @param {string} route @returns {Promise<Listing<Run>>} */
export function loadRuns(route) {
  return list(route, { steps: "false", status: query("status"), after: query("after") });
}

/** @param {Listing<Run>} runs */
export function runList(runs) {
  const none = query("status")
    ? empty(`No ${query("status")} runs`)
    : empty("No runs yet", "A trigger starts one, and so does Run on an agent's page.");
  return [
    h(
      "div.card",
      null,
      statusFilter("All", ["running", "waiting", "queued", "completed", "failed", "cancelled"]),
      runs.items.length ? runTable(runs.items) : none,
    ),
    pager(runs),
  ];
}
