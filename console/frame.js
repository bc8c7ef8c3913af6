// What surrounds every page: the bar at the top, and how the connection stands.
import { h } from "./dom.js";
import { age, clock } from "./format.js";
import { keys } from "./keys.js";
import { live } from "./poll.js";
import { linkTo } from "./route.js";
import { themeButton } from "./theme.js";
import { notice } from "./widgets.js";

/** In a word or two, with its tone. */
export function health() {
  const isReady = !live.state?.reasonCount;
  return {
    connecting: ["Connecting", ""],
    live: isReady ? ["Ready", "good"] : ["Not ready", "warn"],
    locked: ["Locked", ""],
    offline: ["Offline", "bad"],
    refused: ["Refused", "bad"],
  }[live.status];
}

/** Loading the page again drops all that was shown under them, too. */
function forgetKeys() {
  keys.management.set("");
  keys.inference.set("");
  location.reload();
}

/** @param {import("./route.js").Route} route */
export function topBar(route) {
  const state = live.status === "locked" ? undefined : live.state;
  const [word, tone] = health();
  /** @param {import("./route.js").Route["page"]} page @param {string} label */
  const tab = (page, label) => {
    const href = linkTo(page, page === "playground" ? route.model : undefined);
    return h("a", { href, "aria-current": route.page === page && "page" }, label);
  };
  const server = state && `${state.host} · v${state.torchd} · up ${age(state.uptimeUs / 1000)}`;
  return h(
    "header.top",
    {},
    h("span.brand", {}, h("img", { src: "icon.svg", alt: "" }), h("span", {}, "torchd")),
    h("nav", { "aria-label": "Pages" }, tab("models", "Models"), tab("playground", "Playground")),
    h(
      "div.controls",
      {},
      h("span.muted.wide", {}, server),
      h("span.badge", { id: "health", class: tone, role: "status" }, word),
      (keys.management.isSet() || keys.inference.isSet()) &&
        h("button.quiet", { onclick: forgetKeys }, "Forget keys"),
      themeButton(),
    ),
  );
}

export function connectionNotice() {
  if (live.status !== "offline" && live.status !== "refused") return null;
  const stale = live.state ? `What you see is from ${clock(live.seenAt)}. ` : "";
  return notice(
    "bad",
    h("strong", {}, live.problem),
    h("p", {}, `${stale}The console keeps trying.`),
  );
}
