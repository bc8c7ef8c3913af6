// Wires the pages to the polls, the URL and the keyboard.
import { closeDialog } from "./dialog.js";
import { h, render } from "./dom.js";
import { connectionNotice, health, topBar } from "./frame.js";
import { lockedPage } from "./key_prompts.js";
import { modelPage } from "./model_page.js";
import { overviewPage } from "./overview.js";
import { playgroundPage } from "./playground.js";
import { live, startPolling } from "./poll.js";
import { onRedraw, redraw } from "./redraw.js";
import { currentRoute } from "./route.js";
import { applyTheme } from "./theme.js";
import { toast } from "./toast.js";

const app = /** @type {HTMLElement} */ (document.getElementById("app"));
/** @param {string} selector @returns {HTMLElement | null} */
const find = (selector) => app.querySelector(selector);

/** @param {import("./route.js").Route} route */
function page({ page, model }) {
  if (live.status === "locked") return lockedPage();
  if (!live.state) return null;
  if (page === "playground") return playgroundPage(live.state, model);
  return model ? modelPage(live.state, model) : overviewPage(live.state);
}

function draw() {
  const route = currentRoute();
  const isStale = live.status === "offline" || live.status === "refused";
  const main = h("main.stack", { class: isStale && "stale" }, connectionNotice(), page(route));
  const [focused, oldPrompt] = [document.activeElement, find(".locked input")];
  render(app, [topBar(route), main, toast()]);
  if (!oldPrompt) find(".locked input")?.focus();
  // When what had the focus has gone, the keyboard goes on from the page's title.
  if (!focused?.isConnected) find("h1[tabindex]")?.focus({ preventScroll: true });
}

applyTheme();
onRedraw(draw);
redraw();
startPolling(() => {
  if (live.status === "locked") closeDialog();
  // Here, since a tab in the background is not drawn.
  document.title = [health()[0], live.state?.host, "torchd"].filter(Boolean).join(" · ");
  redraw();
});
addEventListener("hashchange", () => {
  closeDialog();
  scrollTo(0, 0);
  redraw();
});
addEventListener("keydown", (event) => {
  const filter = document.getElementById("filter");
  const isTyping = /** @type {Element} */ (event.target).matches("input, textarea, select");
  if (event.key !== "/" || event.ctrlKey || event.metaKey || isTyping || !filter) return;
  event.preventDefault();
  filter.focus();
});
