// One version of a model: its controls, traffic, workers and settings.
import { makeDefault, scale, unregister, unregisterReason } from "./actions.js";
import { h } from "./dom.js";
import { bytes, count, duration, moment } from "./format.js";
import { live } from "./poll.js";
import { findModel, linkTo } from "./route.js";
import { trafficSection } from "./traffic.js";
import { badge, card, emptyState, notice, traceback } from "./widgets.js";

/** @typedef {import("./types.js").State} State */
/** @typedef {import("./types.js").Model} Model */
/** @typedef {import("./types.js").Description} Description */

/** @param {State} state @param {Model} model @param {Description | undefined} described */
function controls(state, model, described) {
  const disabled = live.status !== "live";
  const reason = unregisterReason(state, model);
  return h(
    "div.controls",
    {},
    h("a.button", { href: linkTo("playground", model) }, "Try it"),
    h(
      "button",
      { disabled: disabled || !described, onclick: () => described && scale(model, described) },
      "Scale",
    ),
    !model.isDefault && h("button", { disabled, onclick: () => makeDefault(model) }, "Set default"),
    h(
      "button.danger",
      {
        disabled: disabled || Boolean(reason),
        "aria-describedby": reason ? "why-not" : null,
        onclick: () => unregister(model),
      },
      "Unregister",
    ),
  );
}

/** @param {State} state @param {Model} model */
function versions(state, model) {
  const links = state.models
    .filter((other) => other.name === model.name)
    .map((other) =>
      h(
        "a",
        {
          key: other.version,
          href: linkTo("models", other),
          "aria-current": other === model && "page",
        },
        other.version,
        other.isDefault && h("span.tag", {}, "default"),
      ),
    );
  const reason = unregisterReason(state, model);
  return h(
    "div.versions",
    {},
    h("nav", { "aria-label": "Versions" }, h("span.muted", {}, "Version"), links),
    reason && h("span.muted", { id: "why-not" }, `Unregistering ${reason}`),
  );
}

/** @param {import("./types.js").Worker} worker */
function workerRow(worker) {
  const runs = worker.pid > 0;
  return [
    h(
      "tr",
      { key: worker.id },
      h("td", {}, worker.id, worker.gpu && h("span.tag", {}, "GPU")),
      h("td", {}, badge(worker.status)),
      h("td.number", {}, runs ? worker.pid : "–"),
      h("td.number", {}, runs ? bytes(worker.memoryUsage) : "–"),
      h("td.number", {}, worker.restarts),
      h("td.number", {}, runs ? moment(worker.startTime) : "–"),
    ),
    worker.lastFailure &&
      h(
        "tr.continued",
        { key: worker.id },
        h("td.error", { colspan: 6 }, `Last failure: ${worker.lastFailure}`),
      ),
  ];
}

/** @param {Model} model @param {Description} described */
function workers(model, described) {
  const titles = ["Worker", "State", "PID", "Memory", "Restarts", "Started"];
  const headings = titles.map((title, i) =>
    h("th", { scope: "col", class: i > 1 && "number" }, title),
  );
  const table = h(
    "table.workers",
    {},
    h("thead", {}, h("tr", {}, headings)),
    h("tbody", {}, described.workers.map(workerRow)),
  );
  const advice =
    model.state === "IDLE" ? "The next request starts one." : "Scale the model up to serve it.";
  return card(
    "Workers",
    h("span.muted", {}, `${model.ready} of ${model.wanted} ready`),
    described.workers.length ? h("div.scrolls", {}, table) : emptyState("No workers", advice),
  );
}

/** @param {[string, import("./dom.js").Child][]} entries */
function facts(entries) {
  return h(
    "dl",
    {},
    entries.map(([term, value]) => h("div", {}, h("dt", {}, term), h("dd", {}, value))),
  );
}

/** @param {Model} model @param {Description} d */
function settings(model, d) {
  const { pendingRequests, remainingCapacity } = d.jobQueueStatus;
  const range = d.minWorkers === d.maxWorkers ? d.minWorkers : `${d.minWorkers} to ${d.maxWorkers}`;
  return card(
    "Settings",
    null,
    facts([
      ["Source", d.modelUrl],
      ["Runtime", [d.runtime, d.runtimeReason && h("span.muted", {}, ` (${d.runtimeReason})`)]],
      ["Device", [d.deviceType.toUpperCase(), d.deviceIds && ` ${d.deviceIds.join(", ")}`]],
      ["Workers", range],
      ["Batch", `up to ${d.batchSize}, within ${duration(Number(d.maxBatchDelay))}`],
      ["Queue", `${count(pendingRequests)} of ${count(pendingRequests + remainingCapacity)}`],
      ["Time-out", `${d.responseTimeout} s`],
      ["Registered", moment(model.addedUs / 1000)],
    ]),
  );
}

/** @param {State} state @param {Model} model */
function outcomes(state, model) {
  const figures = state.outcomeNames.map((name, i) =>
    h("div", {}, h("dt", {}, name.replace("_", " ")), h("dd", {}, count(model.outcomes?.[i] ?? 0))),
  );
  return card("Requests since it was registered", null, h("dl.figures", {}, figures));
}

/** @param {State} state @param {import("./types.js").ModelRef} wanted */
export function modelPage(state, wanted) {
  const model = findModel(state, wanted);
  if (!model) {
    const back = h("a", { href: linkTo("models") }, "See the models that are.");
    const title = `${wanted.name} ${wanted.version} is not registered`;
    return h("section.card", {}, emptyState(title, back));
  }
  // Just after a link is followed, the last poll has described another.
  const { described: last } = state;
  const isOurs = last?.modelName === model.name && last.modelVersion === model.version;
  const described = isOurs ? last : undefined;
  return [
    h(
      "div.title",
      {},
      h("h1", { tabindex: -1 }, model.name),
      badge(model.state),
      controls(state, model, described),
    ),
    versions(state, model),
    model.error &&
      notice(
        "bad",
        h("strong", {}, "Last error"),
        h("p", {}, model.error),
        traceback(described?.traceback),
      ),
    trafficSection(state, model),
    described &&
      h(
        "div.columns.uneven",
        {},
        h("div.stack", {}, workers(model, described), state.hasMetrics && outcomes(state, model)),
        settings(model, described),
      ),
  ];
}
