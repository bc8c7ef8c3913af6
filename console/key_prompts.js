// Asks for the keys: for management in place of the page, and for inference when it is first needed.
import { KeyRefused } from "./api.js";
import { ask } from "./dialog.js";
import { h } from "./dom.js";
import { keys } from "./keys.js";
import { live, poll } from "./poll.js";
import { field, notice, submitting } from "./widgets.js";

/** @param {import("./keys.js").Key} key */
function keyFields({ role, problem }) {
  const input = h("input", { name: "key", type: "password", autocomplete: "off", required: true });
  return [
    problem() && notice("bad", problem()),
    field(`${role[0].toUpperCase()}${role.slice(1)} key`, input),
    h(
      "p.muted",
      {},
      "It is ",
      h("code", {}, `TORCHD_${role.toUpperCase()}_KEY`),
      " if the server was given that. Otherwise the server printed it at its start, or named the ",
      "file that holds it. This tab keeps it until you close it.",
    ),
  ];
}

export function lockedPage() {
  const onsubmit = submitting((form) => {
    keys.management.set(String(new FormData(form).get("key")));
    form.reset();
    poll();
  });
  return h(
    "form.card.stack.locked",
    { onsubmit },
    h("h1", {}, "This server needs a key"),
    keyFields(keys.management),
    h("button.primary", {}, "Open the console"),
  );
}

function askForInferenceKey() {
  return ask({
    title: "Predictions need the inference key",
    body: keyFields(keys.inference),
    verb: "Use this key",
    run: ({ key }) => keys.inference.set(key),
  });
}

/**
 * Makes the call, and again with a new key for as long as the user has another.
 * @template T
 * @param {() => Promise<T>} call
 * @returns {Promise<T>}
 */
export async function withInferenceKey(call) {
  let needsKey = live.state?.needsInferenceKey && !keys.inference.isSet();
  for (; !needsKey || (await askForInferenceKey()); needsKey = true) {
    try {
      return await call();
    } catch (error) {
      if (!(error instanceof KeyRefused)) throw error;
    }
  }
  throw new KeyRefused("Predictions need the inference key.");
}
