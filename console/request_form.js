// The playground for one request: an image or any other file, JSON, or text.
import { Answer, answerCard } from "./answer.js";
import { fetchMetadata } from "./api.js";
import { h } from "./dom.js";
import { bytes } from "./format.js";
import { exampleFor } from "./json_text.js";
import { withInferenceKey } from "./key_prompts.js";
import { rasterUrl } from "./raster.js";
import { changing, redraw } from "./redraw.js";
import { idOf } from "./route.js";
import { bound, card, notice, submitting } from "./widgets.js";

/** @typedef {import("./types.js").Model} Model */
/** @typedef {"file" | "json" | "text"} Kind */

// What was entered stays when the model changes, so that two can be compared.
const draft = {
  json: "",
  text: "",
  /** @type {File | undefined} */
  file: undefined,
  previewUrl: "",
};
/** @type {{id: string, kind: string, problem: string, answer?: Answer}} */
let last = { id: "", kind: "", problem: "" };

/**
 * Shows its failure under the field.
 * @param {() => unknown} step
 */
async function attempt(step) {
  last.problem = "";
  try {
    await step();
  } catch (error) {
    last.problem = /** @type {Error} */ (error).message;
  }
  redraw();
}

/** @param {File | undefined} file */
function takeFile(file) {
  if (!file) return;
  attempt(async () => {
    const previewUrl = await rasterUrl(file);
    URL.revokeObjectURL(draft.previewUrl);
    Object.assign(draft, { file, previewUrl });
  });
}

/** @param {Kind} kind */
function bodyOf(kind) {
  if (kind === "text") return new Blob([draft.text], { type: "text/plain; charset=utf-8" });
  if (kind === "file") {
    if (!draft.file) throw new Error("Choose a file first.");
    return draft.file;
  }
  const json = draft.json.trim(); // and so of a byte order mark
  try {
    JSON.parse(json);
  } catch (error) {
    throw new Error(`That is not JSON: ${/** @type {Error} */ (error).message}`);
  }
  return new Blob([json], { type: "application/json" });
}

/** @param {Model} model @param {Kind} kind */
function send(model, kind) {
  attempt(() => {
    const body = bodyOf(kind);
    last.answer?.discard();
    last.answer = new Answer();
    return last.answer.fetch(model, body);
  });
}

function filePicker() {
  const { file, previewUrl } = draft;
  return h(
    "label.drop",
    {
      ondragover: (/** @type {DragEvent} */ event) => event.preventDefault(),
      ondrop: (/** @type {DragEvent} */ event) => {
        event.preventDefault();
        takeFile(event.dataTransfer?.files[0]);
      },
    },
    h("input", { type: "file", onchange: changing((event) => takeFile(event.target.files[0])) }),
    previewUrl && h("img.picture", { src: previewUrl, alt: "" }),
    h("strong", {}, file ? `${file.name} · ${bytes(file.size)}` : "Choose an image, or any file"),
    h("span.muted", {}, "You can also drop or paste one. It is sent as the request's body."),
  );
}

/** @param {"json" | "text"} kind */
function editor(kind) {
  const placeholder = kind === "json" ? '{"input": [[1, 2, 3]]}' : "Any text";
  const label = kind === "json" ? "JSON" : "Text";
  return h("textarea.code", {
    ...bound(draft, kind),
    key: kind,
    placeholder,
    "aria-label": label,
    spellcheck: "false",
  });
}

/** @param {Model} model */
async function fillExample(model) {
  draft.json = exampleFor((await withInferenceKey(() => fetchMetadata(model))).inputs);
}

document.addEventListener("paste", (event) => {
  if (document.querySelector(".drop")) takeFile(event.clipboardData?.files[0]);
});

/** @param {Model} model @param {Kind} kind */
export function requestForm(model, kind) {
  if (last.id !== idOf(model) || last.kind !== kind) {
    last.answer?.discard();
    last = { id: idOf(model), kind, problem: "" };
  }
  const trial = last.answer?.trial;
  const form = h(
    "form.stack.padded",
    {
      onsubmit: submitting(() => send(model, kind)),
      onkeydown: (/** @type {any} */ event) => {
        if (event.key === "Enter" && (event.ctrlKey || event.metaKey))
          event.currentTarget.requestSubmit();
      },
    },
    kind === "file" ? filePicker() : editor(kind),
    last.problem && notice("bad", last.problem),
    h(
      "div.row",
      {},
      h("button.primary", {}, "Send"),
      trial?.isRunning && h("button", { type: "button", onclick: () => trial.stop() }, "Stop"),
      h("span.muted.wide", {}, "Ctrl+Enter"),
    ),
  );
  const example =
    kind === "json" &&
    model.runtime !== "python" &&
    h("button", { onclick: () => attempt(() => fillExample(model)) }, "Fill in an example");
  return h("div.columns", {}, card("Request", example, form), answerCard(last.answer));
}
