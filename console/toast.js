// Says for a few seconds how an action ended.
import { h } from "./dom.js";
import { redraw } from "./redraw.js";

const SHOWN_MS = 5000;
let message = "";
let timer = 0;

/** @param {string} text */
export function announce(text) {
  message = text;
  clearTimeout(timer);
  if (text) timer = setTimeout(announce, SHOWN_MS, "");
  redraw();
}

export function toast() {
  return h("div.toast", { role: "status" }, message);
}
