// The first page: the whole server.
import { dismiss, modelApiReason } from "./actions.js";
import { h } from "./dom.js";
import { count, plural } from "./format.js";
import { modelTable } from "./model_table.js";
import { trafficSection } from "./traffic.js";
import { card, notice, traceback } from "./widgets.js";

/** @typedef {import("./types.js").State} State */

/** @param {State} state */
function summary({ models }) {
  const names = models.filter((model) => model.isDefault).length;
  const failed = models.filter((model) => model.state === "FAILED").length;
  const workers = models.reduce((sum, model) => sum + model.ready, 0);
  return [
    plural(names, "model"),
    models.length > names && plural(models.length, "version"),
    `${plural(workers, "worker")} ready`,
    failed && `${count(failed)} failed`,
  ]
    .filter(Boolean)
    .join(" · ");
}

/** @param {State} state */
function readiness({ reasons, reasonCount }) {
  const more = reasonCount - reasons.length;
  return notice(
    "warn",
    h("strong", {}, "The server is not ready, so its readiness probe fails."),
    h(
      "ul",
      {},
      reasons.map((reason) => h("li", {}, reason)),
      more > 0 && h("li", {}, `and ${count(more)} more`),
    ),
  );
}

/** @param {State} state */
function failures(state) {
  const reason = state.failures.some((failure) => failure.atStartup) && modelApiReason(state);
  const items = state.failures.map((failure) =>
    h(
      "li",
      { key: failure.name },
      h(
        "div",
        {},
        h("strong", {}, failure.name),
        h("p.error", {}, failure.error),
        traceback(failure.traceback),
      ),
      failure.atStartup &&
        h("button", { disabled: Boolean(reason), onclick: () => dismiss(failure) }, "Dismiss"),
    ),
  );
  return card(
    "Could not be loaded",
    reason && h("span.muted", {}, `Dismissing ${reason}`),
    h("ul.failures", {}, items.reverse()),
  );
}

/** @param {State} state */
export function overviewPage(state) {
  return [
    h("div.title", {}, h("h1", { tabindex: -1 }, "Overview"), h("span.muted", {}, summary(state))),
    state.reasonCount > 0 && readiness(state),
    state.models.length > 0 && trafficSection(state),
    modelTable(state),
    state.failures.length > 0 && failures(state),
  ];
}
