// What changes the server. Each is a call to the management API, after a confirmation.
import { manage } from "./api.js";
import { ask } from "./dialog.js";
import { h } from "./dom.js";
import { plural } from "./format.js";
import { poll } from "./poll.js";
import { linkTo } from "./route.js";
import { announce } from "./toast.js";
import { field } from "./widgets.js";

/** @typedef {import("./types.js").State} State */
/** @typedef {import("./types.js").Model} Model */

/**
 * The end of a sentence, or "" if nothing stands in the way.
 * @param {State} state
 */
export function modelApiReason(state) {
  return state.hasModelApi ? "" : "needs a server started with --enable-model-api.";
}

/**
 * Likewise.
 * @param {State} state @param {Model} model
 */
export function unregisterReason(state, model) {
  const hasOthers = state.models.some((other) => other.name === model.name && other !== model);
  const isNeeded = model.isDefault && hasOthers;
  return (
    modelApiReason(state) || (isNeeded ? "needs another version to be the default first." : "")
  );
}

/** @param {string} text */
function finish(text) {
  announce(text);
  return poll();
}

/** @param {Model} model @param {import("./types.js").Description} described */
export function scale(model, { minWorkers, maxWorkers }) {
  /** @param {string} name @param {Record<string, unknown>} props */
  const number = (name, props) => h("input", { name, type: "number", min: 0, ...props });
  const most = { defaultValue: maxWorkers > minWorkers ? maxWorkers : "", placeholder: "the same" };
  ask({
    title: `Scale ${model.name} ${model.version}`,
    body: [
      h(
        "div.row",
        {},
        field("Minimum workers", number("least", { defaultValue: minWorkers, required: true })),
        field("Maximum workers", number("most", most)),
      ),
      h(
        "p.muted",
        {},
        "Accepted requests finish first, and failed workers try again. With no workers, the model refuses requests.",
      ),
    ],
    verb: "Scale",
    async run(fields) {
      const least = Number(fields.least);
      const limit = Number(fields.most || least);
      await manage("PUT", model, `?min_worker=${least}&max_worker=${limit}`);
      const range = limit > least ? `between ${least} and ` : "";
      await finish(`Scaling ${model.name} ${model.version} to ${range}${plural(limit, "worker")}`);
    },
  });
}

/** @param {Model} model */
export function makeDefault(model) {
  const serves = model.state === "READY" || model.state === "IDLE";
  ask({
    title: `Make ${model.version} the default of ${model.name}?`,
    body: [
      h("p", {}, "Requests that name no version will go to this one."),
      !serves && h("p.error", {}, "It has no worker that is ready, so they may wait or fail."),
    ],
    verb: "Set default",
    isDangerous: !serves,
    async run() {
      await manage("PUT", model, "/set-default");
      await finish(`${model.version} is now the default of ${model.name}`);
    },
  });
}

/** @param {Model} model */
export function unregister(model) {
  const page = location.hash;
  ask({
    title: `Unregister ${model.name} ${model.version}?`,
    body: h(
      "p",
      {},
      "Accepted requests finish, its workers stop, and new requests get a 404. The console cannot register it again.",
    ),
    verb: "Unregister",
    isDangerous: true,
    async run() {
      await manage("DELETE", model);
      if (location.hash === page) location.hash = linkTo("models");
      await finish(`${model.name} ${model.version} is unregistered`);
    },
  });
}

/** @param {import("./types.js").Failure} failure */
export function dismiss({ name }) {
  ask({
    title: `Dismiss the failure of ${name}?`,
    body: h("p", {}, "The server can then be ready without this model."),
    verb: "Dismiss",
    isDangerous: true,
    async run() {
      await manage("DELETE", { name, version: "" });
      await finish(`The failure of ${name} is dismissed`);
    },
  });
}
