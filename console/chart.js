// A line chart. Its SVG stretches to any size, so its labels are HTML beside it.
import { h } from "./dom.js";
import { clock } from "./format.js";
import { changing } from "./redraw.js";

/** @typedef {import("./history.js").Point} Point */
/** @typedef {Exclude<keyof Point, "afterGap">} Measure */
/** @typedef {{start: number, end: number}} Span */

/**
 * @typedef {object} Chart
 * @property {string} title
 * @property {string} unit Of the first line, which is the headline.
 * @property {(value: number) => string} format
 * @property {number} least The axis reaches this at least.
 * @property {{label: string, measure: Measure, tone: string}[]} lines
 * @property {(point: Point) => string} [remark]
 */

const SIZE = 1000;
/** @type {Record<string, number>} */
const STEPS = { ArrowLeft: -1, ArrowRight: 1, Home: -Infinity, End: Infinity };
const BOX = { viewBox: `0 0 ${SIZE} ${SIZE}`, preserveAspectRatio: "none", "aria-hidden": "true" };

/**
 * The time that is pointed at, in all charts at once.
 * @type {number | undefined}
 */
let cursor;

/**
 * A round number, with a round half.
 * @param {number} value
 */
function roundUp(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return power * ([1, 2, 3, 4, 6, 8].find((step) => step * power >= value) ?? 10);
}

/** @param {number} at @param {Span} span */
function xOf(at, span) {
  return Math.round((SIZE * (at - span.start)) / (span.end - span.start));
}

/**
 * Each unbroken run of a line, as a path and the path of the area under it.
 * @param {Point[]} points @param {Measure} measure @param {Span} span @param {number} top
 */
function trace(points, measure, span, top) {
  /** @type {number[][][]} */
  const runs = [[]];
  for (const point of points) {
    const missing = Number.isNaN(point[measure]);
    if (missing || point.afterGap) runs.push([]);
    const y = Math.round(SIZE * (1 - point[measure] / top));
    if (!missing) runs[runs.length - 1].push([xOf(point.at, span), y]);
  }
  const drawn = runs.filter((run) => run.length);
  return {
    line: drawn.map((run) => `M${run.join(" ")}h0`).join(""),
    area: drawn.map((run) => `M${run.join(" ")}V${SIZE}H${run[0][0]}z`).join(""),
  };
}

/** @param {Point[]} points @param {number} at */
function nearest(points, at) {
  const distance = (/** @type {Point} */ point) => Math.abs(point.at - at);
  return points.reduce((a, b) => (distance(b) < distance(a) ? b : a), points[0]);
}

/**
 * Pointing and the arrow keys both move the cursor.
 * @param {Point[]} points @param {Span} span
 */
function cursorHandlers(points, span) {
  const clear = changing(() => (cursor = undefined));
  return {
    onpointerleave: clear,
    onblur: clear,
    onpointermove: changing((event) => {
      const { left, width } = event.currentTarget.getBoundingClientRect();
      cursor = span.start + ((event.clientX - left) / width) * (span.end - span.start);
    }),
    onkeydown: changing((event) => {
      const step = STEPS[event.key];
      if (!step) return;
      event.preventDefault();
      cursor = points[Math.max(0, points.indexOf(nearest(points, cursor ?? span.end)) + step)]?.at;
    }),
  };
}

/**
 * @param {Chart} spec
 * @param {Point[]} points Those within the span.
 * @param {Span} span
 * @param {Point | undefined} latest Undefined while the server is out of reach.
 */
export function chart({ title, unit, format, least, lines, remark }, points, span, latest) {
  const values = lines.flatMap(({ measure }) => points.map((point) => point[measure] || 0));
  const top = roundUp(Math.max(least, ...values));
  const pointed = cursor === undefined ? undefined : nearest(points, cursor);
  const shown = pointed ?? latest;
  const [first, ...others] = lines;
  const paths = lines.map(({ measure, tone }, i) => {
    // The legend is enough for one that stays at zero.
    if (i && !points.some((point) => point[measure])) return null;
    const { line, area } = trace(points, measure, span, top);
    return [
      !i && h("path.area", { class: tone, d: area }),
      h("path.line", { class: tone, d: line }),
    ];
  });
  const x = pointed && xOf(pointed.at, span);
  const valueOf = (/** @type {Measure} */ measure) => format(shown?.[measure] ?? NaN);
  return h(
    "figure.card.chart",
    { "aria-label": title },
    h("figcaption", {}, h("h3", {}, title), pointed && h("span.muted", {}, clock(pointed.at))),
    h("p.headline", {}, h("strong", {}, valueOf(first.measure)), " ", h("span.muted", {}, unit)),
    h(
      "p.legend",
      {},
      others.map(({ label, measure, tone }) =>
        h("span.swatch", { class: tone }, `${label} `, h("b", {}, valueOf(measure))),
      ),
      shown && remark && h("span", {}, remark(shown)),
    ),
    h(
      "div.y-axis",
      {},
      [top, top / 2, 0].map((value) => h("span", {}, value ? format(value) : 0)),
    ),
    h(
      "div.plot",
      {
        tabindex: 0,
        role: "img",
        "aria-label": `${title} over time. The arrow keys move through it.`,
        ...cursorHandlers(points, span),
      },
      h(
        "svg",
        BOX,
        [0, SIZE / 2, SIZE].map((y) => h("line.grid", { x1: 0, x2: SIZE, y1: y, y2: y })),
        paths.reverse(),
        pointed && h("line.cursor", { x1: x, x2: x, y1: 0, y2: SIZE }),
      ),
    ),
    h("div.x-axis", {}, h("span", {}, clock(span.start)), h("span", {}, clock(span.end))),
  );
}

/**
 * The throughput alone, for a table's cell.
 * @param {Point[]} points @param {Span} span
 */
export function sparkline(points, span) {
  const top = Math.max(0, ...points.map((point) => point.answered));
  if (!top) return null;
  const { line, area } = trace(points, "answered", span, top);
  return h("svg.spark", BOX, h("path.area.main", { d: area }), h("path.line.main", { d: line }));
}
