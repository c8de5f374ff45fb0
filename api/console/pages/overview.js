import { here, query } from "../core/address.js";
import { get, list } from "../core/api.js";
import { h } from "../core/dom.js";
import { number } from "../core/format.js";
import { card, empty, heading, muted, tabs } from "../parts/basics.js";
import { chart } from "../parts/chart.js";
import { runTable } from "../parts/run-list.js";

const SHOWN_RUNS = 6;
const MINUTES = new Intl.DateTimeFormat("en-GB", { timeStyle: "short" });
const DAYS = new Intl.DateTimeFormat("en-GB", { weekday: "short", hour: "2-digit", minute: "2-digit" });

const RANGES = [
  { name: "10m", interval: "10s", count: 60, unit: "10 seconds", times: MINUTES },
  { name: "1h", interval: "1m", count: 60, unit: "minute", times: MINUTES },
  { name: "24h", interval: "1h", count: 24, unit: "hour", times: DAYS },
  { name: "7d", interval: "1h", count: 168, unit: "hour", times: DAYS },
];

/** @param {Stats} stats */
function tiles(stats) {
  /** @type {[string, number, string][]} */
  const counts = [
    ["Live agents", stats.live_agents, "#/agents"],
    ["Running", stats.running_runs, "#/runs?status=running"],
    ["Waiting", stats.waiting_runs, "#/runs?status=waiting"],
    ["Queued", stats.queued_runs, "#/runs?status=queued"],
    ["Need a person", stats.pending, "#/inbox"],
  ];
  return h(
    "div.tiles",
    null,
    counts.map(([label, count, href]) => h("a.card", { href }, muted(label), h("strong", null, number(count)))),
  );
}

/** @param {Interval[]} intervals */
function failureRate(intervals) {
  const failed = intervals.reduce((sum, interval) => sum + interval.failed, 0);
  const ended = intervals.reduce((sum, interval) => sum + interval.completed + interval.cancelled, failed);
  return ended ? `${Number(((100 * failed) / ended).toPrecision(3))}% of runs` : "";
}

/** @returns {Page<{range: typeof RANGES[0], stats: Stats, latest: Listing<Run>, failed: Listing<Run>}>} */
export function overviewPage() {
  return {
    title: () => "Overview",
    reloadsEverySeconds: 10,
    async load() {
      const range = RANGES.find(({ name }) => name === query("range")) ?? RANGES[0];
      const [stats, latest, failed] = await Promise.all([
        get("/v1/stats", { interval: range.interval, count: range.count }),
        list("/v1/runs", { steps: "false", limit: SHOWN_RUNS }),
        list("/v1/runs", { steps: "false", limit: SHOWN_RUNS, status: "failed" }),
      ]);
      return { range, stats, latest, failed };
    },
    view({ range, stats, latest, failed }) {
      const start = empty("No runs yet", [
        "Install an agent from the ",
        h("a", { href: "#/gallery" }, "gallery"),
        " and try it.",
      ]);
      return [
        heading({
          title: "Overview",
          buttons: tabs(
            "Range",
            RANGES.map(({ name }) => [name, here({ range: name }), name === range.name]),
          ),
        }),
        tiles(stats),
        h(
          "div.halves",
          null,
          card(
            "Throughput",
            chart(stats.intervals, ["completed", "failed", "cancelled"], range.times),
            muted(`runs ended per ${range.unit}`),
          ),
          card("Failures", chart(stats.intervals, ["failed"], range.times), muted(failureRate(stats.intervals))),
        ),
        card(
          "Latest runs",
          latest.items.length ? runTable(latest.items) : start,
          h("a", { href: "#/runs" }, "All runs"),
        ),
        failed.items.length > 0 &&
          card("Latest failures", runTable(failed.items), h("a", { href: "#/runs?status=failed" }, "All failures")),
      ];
    },
  };
}
