// The four charts, of the server or of one model.
import { chart } from "./chart.js";
import { h } from "./dom.js";
import { duration, figure } from "./format.js";
import { KEPT_MS, pointsOf } from "./history.js";
import { live } from "./poll.js";
import { choice, notice } from "./widgets.js";

/** @typedef {import("./types.js").ModelRef} ModelRef */

/** @type {import("./chart.js").Chart[]} */
const CHARTS = [
  {
    title: "Throughput",
    unit: "answered/s",
    format: figure,
    least: 1,
    lines: [
      { label: "answered", measure: "answered", tone: "main" },
      { label: "failed", measure: "failed", tone: "bad" },
      { label: "invalid", measure: "invalid", tone: "warn" },
    ],
  },
  {
    title: "Latency",
    unit: "mean",
    format: duration,
    least: 1,
    lines: [
      { label: "mean", measure: "meanMs", tone: "main" },
      { label: "p95", measure: "p95Ms", tone: "second" },
      { label: "p99", measure: "p99Ms", tone: "third" },
    ],
  },
  {
    title: "Queue",
    unit: "waiting",
    format: figure,
    least: 4,
    lines: [{ label: "waiting", measure: "queued", tone: "main" }],
    remark: (point) => `mean wait ${duration(point.waitMs)}`,
  },
  {
    title: "Batch size",
    unit: "mean",
    format: figure,
    least: 2,
    lines: [{ label: "mean", measure: "batch", tone: "main" }],
  },
];

/** @type {[string, number][]} */
const RANGES = [
  ["1 min", 60000],
  ["5 min", 300000],
  ["15 min", KEPT_MS],
];
let rangeMs = RANGES[0][1];

/**
 * The time that is chosen, and what lies in it.
 * @param {ModelRef} [model]
 */
export function visibleTraffic(model) {
  const isLive = live.status === "live";
  const end = isLive ? live.seenAt : Date.now();
  const span = { start: end - rangeMs, end };
  const points = pointsOf(model).filter((point) => point.at >= span.start);
  return { span, points, latest: latestTraffic(model) };
}

/**
 * Undefined unless the last poll gave it.
 * @param {ModelRef} [model]
 */
export function latestTraffic(model) {
  const point = pointsOf(model).at(-1);
  return live.status === "live" && point?.at === live.seenAt ? point : undefined;
}

/** @param {import("./types.js").State} state @param {ModelRef} [model] */
export function trafficSection(state, model) {
  if (!state.hasMetrics) {
    return notice(
      "plain",
      "There are no charts, since the server runs with enable_metrics_api=false.",
    );
  }
  const { span, points, latest } = visibleTraffic(model);
  return h(
    "section.traffic",
    {},
    h(
      "header",
      {},
      h("h2", {}, "Traffic"),
      choice("Time shown", RANGES, rangeMs, (ms) => (rangeMs = ms)),
    ),
    h(
      "div.charts",
      {},
      CHARTS.map((spec) => chart(spec, points, span, latest)),
    ),
  );
}
