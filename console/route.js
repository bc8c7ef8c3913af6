// Which page is shown. It is kept after the URL's #, so links and the back button work.

/** @typedef {import("./types.js").ModelRef} ModelRef */
/** @typedef {{page: "models" | "playground", model?: ModelRef}} Route */

/** @returns {Route} */
export function currentRoute() {
  const [, first, name, version = ""] = location.hash.split("/");
  const page = first === "playground" ? first : "models";
  if (!name) return { page };
  try {
    return {
      page,
      model: { name: decodeURIComponent(name), version: decodeURIComponent(version) },
    };
  } catch {
    return { page }; // a link that was cut in mid-escape
  }
}

/** @param {Route["page"]} page @param {ModelRef} [model] */
export function linkTo(page, model) {
  const parts = model ? [model.name, model.version] : [];
  return ["#", page, ...parts.map(encodeURIComponent)].join("/");
}

/**
 * Names and versions hold no slash.
 * @param {ModelRef} model
 */
export function idOf(model) {
  return `${model.name}/${model.version}`;
}

/**
 * @param {import("./types.js").State} state
 * @param {ModelRef} wanted With no version, the default is meant.
 */
export function findModel(state, { name, version }) {
  return state.models.find(
    (model) => model.name === name && (version ? model.version === version : model.isDefault),
  );
}
