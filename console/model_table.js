// Every version of every model, to filter, sort and page through.
import { sparkline } from "./chart.js";
import { h } from "./dom.js";
import { count, duration, figure } from "./format.js";
import { changing } from "./redraw.js";
import { idOf, linkTo } from "./route.js";
import { latestTraffic, visibleTraffic } from "./traffic.js";
import { badge, card, emptyState } from "./widgets.js";

/** @typedef {import("./types.js").Model} Model */

/**
 * @typedef {object} Column
 * @property {string} title
 * @property {string} classes "wide" ones go on a narrow screen; "metric" ones need metrics.
 * @property {(model: Model) => number | string} rank Text sorts upwards first, numbers downwards.
 * @property {(model: Model) => import("./dom.js").Child} cell
 */

const PAGE_SIZE = 50;
const URGENCY = ["STOPPED", "IDLE", "READY", "LOADING", "FAILED"];
const collator = new Intl.Collator("en", { numeric: true });

/** @param {boolean} isAlarming @param {string} text */
const alarm = (isAlarming, text) => h("span", { class: isAlarming && "alarm" }, text);

/**
 * @param {string} title @param {string} classes
 * @param {import("./chart.js").Measure} measure @param {(value: number) => string} format
 * @returns {Column}
 */
function measured(title, classes, measure, format) {
  const valueOf = (/** @type {Model} */ model) => latestTraffic(model)?.[measure] ?? NaN;
  return {
    title,
    classes: `number metric ${classes}`,
    rank: (model) => valueOf(model) || 0,
    cell: (model) => alarm(measure === "failed" && valueOf(model) > 0, format(valueOf(model))),
  };
}

/** @type {Column[]} */
const COLUMNS = [
  {
    title: "Model",
    classes: "name",
    rank: (model) => model.name,
    cell: (model) => [
      h("a", { href: linkTo("models", model) }, model.name),
      " ",
      h("span.muted", {}, model.version),
      model.isDefault && several.has(model.name) && h("span.tag", {}, "default"),
    ],
  },
  {
    title: "State",
    classes: "",
    // One that serves on after a failure comes between those that are ready and those that load.
    rank: (model) => URGENCY.indexOf(model.state) + (model.error ? 0.5 : 0),
    cell: (model) => badge(model.state),
  },
  { title: "Runtime", classes: "wide", rank: (m) => m.runtime, cell: (m) => m.runtime },
  {
    title: "Workers",
    classes: "number",
    rank: (model) => model.ready,
    cell: (model) => alarm(model.ready < model.wanted, `${model.ready} / ${model.wanted}`),
  },
  { title: "Restarts", classes: "number wide", rank: (m) => m.restarts, cell: (m) => m.restarts },
  measured("Req/s", "", "answered", figure),
  measured("Failed/s", "wide", "failed", figure),
  measured("Mean", "wide", "meanMs", duration),
  measured("p99", "wide", "p99Ms", duration),
  { title: "Queue", classes: "number wide", rank: (m) => m.queued, cell: (m) => count(m.queued) },
  measured("Batch", "wide", "batch", figure),
];

const view = { filter: "", sortBy: COLUMNS[1], reversed: false, page: 0 };
/**
 * The names that have more than one version.
 * @type {Set<string>}
 */
let several = new Set();

/** @param {Model[]} models */
function arrange(models) {
  const words = view.filter.toLowerCase().split(/\s+/);
  const rows = models
    .filter(({ name, version, state, runtime }) => {
      const text = `${name} ${version} ${state} ${runtime}`.toLowerCase();
      return words.every((word) => text.includes(word));
    })
    .map((model) => ({ model, rank: view.sortBy.rank(model) }));
  rows.sort(({ rank: a }, { rank: b }) => {
    const order = typeof a === "string" ? collator.compare(a, String(b)) : Number(b) - a;
    return view.reversed ? -order : order;
  });
  return rows.map(({ model }) => model);
}

/** @param {Column} column @param {Model} sample */
function heading(column, sample) {
  const sorts = column === view.sortBy;
  const ascends = (typeof column.rank(sample) === "string") !== view.reversed;
  const onclick = changing(() => {
    Object.assign(view, { sortBy: column, reversed: sorts && !view.reversed, page: 0 });
  });
  return h(
    "th",
    {
      class: column.classes,
      scope: "col",
      "aria-sort": sorts && (ascends ? "ascending" : "descending"),
    },
    h("button", { onclick }, column.title),
  );
}

/** @param {Model} model @param {Column[]} columns @param {boolean} withTrend */
function row(model, columns, withTrend) {
  const { points, span } = visibleTraffic(model);
  const cells = columns.map((column) => h("td", { class: column.classes }, column.cell(model)));
  if (withTrend) cells.push(h("td.wide.trend", {}, sparkline(points, span)));
  const error = model.error && h("p.last-error", { title: model.error }, model.error);
  return [
    h("tr", { key: idOf(model) }, cells),
    error && h("tr.continued", { key: idOf(model) }, h("td", { colspan: cells.length }, error)),
  ];
}

/** @param {number} total */
function pager(total) {
  const first = view.page * PAGE_SIZE;
  const end = Math.min(first + PAGE_SIZE, total);
  /** @param {string} label @param {number} step @param {boolean} disabled */
  const turn = (label, step, disabled) =>
    h("button", { disabled, onclick: changing(() => (view.page += step)) }, label);
  return h(
    "footer",
    {},
    h("span.muted", {}, `${count(first + 1)}–${count(end)} of ${count(total)}`),
    turn("Previous", -1, first === 0),
    turn("Next", 1, end === total),
  );
}

/** @param {import("./types.js").State} state */
export function modelTable({ models, hasMetrics = false }) {
  if (!models.length) {
    const advice = [
      "Name one when you start the server, as in ",
      h("code", {}, "torchd serve model.onnx"),
    ];
    const other = [", or register one with ", h("code", {}, "POST /models"), "."];
    return card("Models", null, emptyState("No models are loaded", advice, other));
  }
  several = new Set(models.filter((model) => !model.isDefault).map((model) => model.name));
  const matches = arrange(models);
  view.page = Math.max(0, Math.min(view.page, Math.ceil(matches.length / PAGE_SIZE) - 1));
  const shown = matches.slice(view.page * PAGE_SIZE, (view.page + 1) * PAGE_SIZE);
  const columns = COLUMNS.filter((column) => hasMetrics || !column.classes.includes("metric"));
  const filter = h("input", {
    id: "filter",
    type: "search",
    placeholder: "Filter  ( / )",
    "aria-label": "Filter by name, version, state or runtime",
    value: view.filter,
    oninput: changing((event) => Object.assign(view, { filter: event.target.value, page: 0 })),
  });
  const headings = columns.map((column) => heading(column, models[0]));
  const table = h(
    "table.models",
    {},
    h("thead", {}, h("tr", {}, headings, hasMetrics && h("th.wide", { scope: "col" }, "Trend"))),
    h(
      "tbody",
      {},
      shown.map((model) => row(model, columns, hasMetrics)),
    ),
  );
  return card(
    "Models",
    filter,
    shown.length
      ? h("div.scrolls", {}, table)
      : emptyState("No model matches", "The filter looks at names, versions, states and runtimes."),
    matches.length > PAGE_SIZE && pager(matches.length),
  );
}
