import { heading } from "../parts/basics.js";
import { loadRuns, runList } from "../parts/run-list.js";

/** @returns {Page<Listing<Run>>} */
export function runsPage() {
  return {
    title: () => "Runs",
    load: () => loadRuns("/v1/runs"),
    view: (runs) => [heading({ title: "Runs", about: "Every execution of an agent, newest first." }), runList(runs)],
  };
}
