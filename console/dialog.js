// A modal question. The browser's own <dialog> keeps the focus in it, and closes it on Escape.
import { h, render } from "./dom.js";
import { announce } from "./toast.js";
import { notice, submitting } from "./widgets.js";

/**
 * @typedef {object} Question
 * @property {string} title
 * @property {import("./dom.js").Child} body
 * @property {string} verb On the button that confirms.
 * @property {boolean} [isDangerous] Then Enter alone cancels.
 * @property {(fields: Record<string, string>) => unknown} run If it fails, the dialog stays, and
 *   shows why.
 */

/** @param {Question} question @returns {Promise<boolean>} Whether it was confirmed, and ran. */
export function ask({ title, body, verb, isDangerous = false, run }) {
  const dialog = document.body.appendChild(document.createElement("dialog"));
  dialog.setAttribute("aria-labelledby", "question");
  let busy = false;

  /** @param {HTMLFormElement} form */
  async function confirm(form) {
    if (busy) return;
    busy = true;
    draw();
    try {
      await run(/** @type {Record<string, string>} */ (Object.fromEntries(new FormData(form))));
      dialog.close("done");
    } catch (error) {
      const { message } = /** @type {Error} */ (error);
      busy = false;
      if (dialog.open) draw(message);
      else announce(`${verb} failed: ${message}`);
    }
  }

  function draw(problem = "") {
    const cancel = { type: "button", autofocus: isDangerous, onclick: () => dialog.close() };
    const submit = { class: isDangerous && "danger", "aria-disabled": `${busy}` };
    const footer = h(
      "footer",
      {},
      h("button", cancel, busy ? "Close" : "Cancel"),
      h("button.primary", submit, busy ? "Working…" : verb),
    );
    const content = [h("h2", { id: "question" }, title), body, problem && notice("bad", problem)];
    render(dialog, h("form.stack", { onsubmit: submitting(confirm) }, content, footer));
  }

  draw();
  dialog.showModal();
  dialog.querySelector("input")?.select();
  return new Promise((resolve) => {
    dialog.onclose = () => {
      dialog.remove();
      resolve(dialog.returnValue === "done");
    };
  });
}

export function closeDialog() {
  document.querySelector("dialog")?.close();
}
