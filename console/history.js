// Turns the server's running sums into rates, and keeps them. The server keeps no history, so it
// starts when the page is opened.
import { idOf } from "./route.js";

/** @typedef {import("./types.js").State} State */

/**
 * The traffic of the few seconds before `at`. What nothing was measured for is NaN.
 * @typedef {object} Point
 * @property {number} at
 * @property {boolean} afterGap
 * @property {number} answered A second, like the next two.
 * @property {number} failed
 * @property {number} invalid
 * @property {number} meanMs
 * @property {number} p95Ms
 * @property {number} p99Ms
 * @property {number} waitMs
 * @property {number} queued At that moment.
 * @property {number} batch
 */

export const KEPT_MS = 15 * 60 * 1000;
const WINDOW_US = 5e6;
const FAILURES = ["failed", "expired", "queue_full", "unavailable"];
const ALL = "";

/** @type {Map<string, Point[]>} */
const series = new Map();
/**
 * The polls in the window.
 * @type {{uptimeUs: number, sums: Map<string, number[]>}[]}
 */
let recent = [];
let startedUs = 0;

/** @param {import("./types.js").ModelRef} [model] Without one, the whole server's. */
export function pointsOf(model) {
  return series.get(model ? idOf(model) : ALL) ?? [];
}

/** Leaves a gap, rather than spread what happens until the next poll over the time between. */
export function interrupt() {
  recent = [];
}

/**
 * In the order in which `measure` reads them.
 * @param {import("./types.js").Model} model @param {State} state
 */
function sumsOf(model, state) {
  const { outcomes, durations = [], totalUs = 0, queuedUs = 0, batches = 0, batched = 0 } = model;
  if (!outcomes) return [];
  const ended = (/** @type {string} */ name) => outcomes[state.outcomeNames.indexOf(name)];
  const failed = FAILURES.reduce((sum, name) => sum + ended(name), 0);
  const counts = [ended("answered"), failed, ended("invalid")];
  return [...counts, totalUs, queuedUs, batches, batched, ...durations];
}

/**
 * In ms, estimated as Prometheus's histogram_quantile does.
 * @param {number} share @param {number[]} counts @param {number[]} bounds
 */
function quantile(share, counts, bounds) {
  let rank = share * counts.reduce((sum, count) => sum + count, 0);
  if (!rank) return NaN;
  for (const [i, bound] of bounds.entries()) {
    const lower = bounds[i - 1] ?? 0;
    if (rank <= counts[i]) return 1000 * (lower + ((bound - lower) * rank) / counts[i]);
    rank -= counts[i];
  }
  return 1000 * bounds[bounds.length - 1];
}

/** @param {number[]} growth @param {number} seconds @param {number[]} bounds */
function measure(growth, seconds, bounds) {
  const [answered = 0, failed = 0, invalid = 0, totalUs, queuedUs, batches, batched, ...durations] =
    growth;
  return {
    answered: answered / seconds,
    failed: failed / seconds,
    invalid: invalid / seconds,
    meanMs: totalUs / answered / 1000,
    p95Ms: quantile(0.95, durations, bounds),
    p99Ms: quantile(0.99, durations, bounds),
    waitMs: queuedUs / answered / 1000,
    batch: batched / batches,
  };
}

/** @param {string} id @param {Point} point */
function append(id, point) {
  const points = series.get(id) ?? [];
  series.set(id, points);
  points.push(point);
  while (points[0].at < point.at - KEPT_MS) points.shift();
}

/** @param {State} state @param {number} at */
export function record(state, at) {
  if (state.startedUs !== startedUs) interrupt();
  startedUs = state.startedUs;
  // A model that is replaced counts from nothing again, under the same name.
  const loads = state.models.map((model) => `${idOf(model)}/${model.addedUs}`);
  const sums = new Map(state.models.map((model, i) => [loads[i], sumsOf(model, state)]));
  const afterGap = recent.length === 1;
  while (recent.length > 1 && recent[1].uptimeUs <= state.uptimeUs - WINDOW_US) recent.shift();
  const base = recent[0];
  recent.push({ uptimeUs: state.uptimeUs, sums });
  if (!base) return;

  const seconds = (state.uptimeUs - base.uptimeUs) / 1e6;
  /** @param {number[]} growth @param {number} queued @returns {Point} */
  const pointOf = (growth, queued) => ({
    at,
    afterGap,
    queued,
    ...measure(growth, seconds, state.bounds),
  });
  const idle = pointOf([], 0); // shared, since most of a thousand models are
  /** @type {number[]} */
  const total = [];
  let queued = 0;
  state.models.forEach((model, i) => {
    const before = base.sums.get(loads[i]) ?? [];
    const growth = (sums.get(loads[i]) ?? []).map((sum, j) => sum - (before[j] ?? 0));
    growth.forEach((grown, j) => (total[j] = (total[j] ?? 0) + grown));
    queued += model.queued;
    const isIdle = !model.queued && !growth.some(Boolean);
    append(idOf(model), isIdle ? idle : pointOf(growth, model.queued));
  });
  append(ALL, pointOf(total, queued));
  for (const [id, points] of series) {
    if (points[points.length - 1].at < at - KEPT_MS) series.delete(id);
  }
}
