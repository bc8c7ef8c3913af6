// The page that sends requests: chooses the model, and the kind of input.
import { chat } from "./chat.js";
import { h } from "./dom.js";
import { requestForm } from "./request_form.js";
import { findModel, idOf, linkTo } from "./route.js";
import { badge, choice, emptyState } from "./widgets.js";

/** @typedef {import("./types.js").State} State */
/** @typedef {import("./request_form.js").Kind | "chat"} Kind */

/** @type {[string, Kind][]} */
const KINDS = [
  ["Chat", "chat"],
  ["Image", "file"],
  ["JSON", "json"],
  ["Text", "text"],
];

/**
 * By the model's name.
 * @type {Map<string, Kind>}
 */
const chosen = new Map();
/** @type {import("./types.js").ModelRef | undefined} */
let latest;

/** @param {State} state @param {import("./types.js").Model | undefined} model */
function picker({ models }, model) {
  const onchange = (/** @type {any} */ event) => {
    const next = models.find((other) => idOf(other) === event.target.value);
    location.hash = linkTo("playground", next);
  };
  const options = models.map((other) =>
    h("option", { key: idOf(other), value: idOf(other) }, `${other.name} ${other.version}`),
  );
  return h("select", { "aria-label": "Model", value: model ? idOf(model) : "", onchange }, options);
}

/** @param {State} state @param {import("./types.js").ModelRef | undefined} wanted */
export function playgroundPage(state, wanted) {
  const { models } = state;
  const title = h("h1", { tabindex: -1 }, "Playground");
  const model = wanted
    ? findModel(state, wanted)
    : ((latest && findModel(state, latest)) ??
      models.find((m) => m.state === "READY") ??
      models[0]);
  if (!model) {
    const why = wanted
      ? `${wanted.name} ${wanted.version} is not registered`
      : "No models are loaded";
    return [
      h("div.title", {}, title, models.length > 0 && picker(state, model)),
      h("section.card", {}, emptyState(why, "The playground needs a model to send requests to.")),
    ];
  }
  latest = model;
  const kinds = KINDS.filter(([, kind]) => kind !== "chat" || model.chats);
  const likeliest = model.chats ? "chat" : model.takesImages ? "file" : "json";
  const kind = kinds.find(([, each]) => each === chosen.get(model.name))?.[1] ?? likeliest;
  return [
    h(
      "div.title",
      {},
      title,
      picker(state, model),
      h("a", { href: linkTo("models", model), title: "The model's page" }, badge(model.state)),
      h(
        "div.controls",
        {},
        choice("Input", kinds, kind, (next) => chosen.set(model.name, next)),
      ),
    ),
    kind === "chat" ? chat(model) : requestForm(model, kind),
  ];
}
