// Small pieces that several pages use.
import { h } from "./dom.js";
import { changing } from "./redraw.js";

/** @typedef {import("./dom.js").Child} Child */

/** @type {Record<string, string>} */
const TONES = { READY: "good", FAILED: "bad", LOADING: "warn", RESTARTING: "warn" };

/** @param {string} state A model's or a worker's. */
export function badge(state) {
  return h("span.badge", { class: TONES[state] }, state[0] + state.slice(1).toLowerCase());
}

/** @param {"bad" | "warn" | "plain"} tone @param {...Child} content */
export function notice(tone, ...content) {
  return h("div.notice", { class: tone, role: tone === "bad" ? "alert" : "status" }, content);
}

/** @param {string | undefined} text */
export function traceback(text) {
  return text && h("details", {}, h("summary", {}, "Traceback"), h("pre", { tabindex: 0 }, text));
}

/** @param {string} title @param {Child} tools @param {...Child} content */
export function card(title, tools, ...content) {
  return h("section.card", { key: title }, h("header", {}, h("h2", {}, title), tools), content);
}

/** @param {string} title @param {...Child} advice */
export function emptyState(title, ...advice) {
  return h("div.empty", {}, h("strong", {}, title), h("p", {}, advice));
}

/** @param {string} label @param {Child} control */
export function field(label, control) {
  return h("label.field", {}, h("span", {}, label), control);
}

/**
 * A row of buttons, of which one is pressed.
 * @template T
 * @param {string} label
 * @param {[string, T][]} options
 * @param {T} chosen
 * @param {(value: T) => void} choose
 */
export function choice(label, options, chosen, choose) {
  const buttons = options.map(([text, value]) => {
    const onclick = changing(() => choose(value));
    return h("button", { type: "button", "aria-pressed": `${value === chosen}`, onclick }, text);
  });
  return h("div.choice", { role: "group", "aria-label": label }, buttons);
}

/**
 * The props of a field whose text is kept in `owner[name]`.
 * @param {Record<string, any>} owner @param {string} name
 */
export function bound(owner, name) {
  return { name, value: owner[name], oninput: changing((e) => (owner[name] = e.target.value)) };
}

/**
 * A form's handler, which keeps the browser from submitting it.
 * @param {(form: HTMLFormElement) => unknown} run
 */
export function submitting(run) {
  return changing((event) => {
    event.preventDefault();
    run(event.currentTarget);
  });
}
