// Keeps asking the server for its state.
import { fetchState, KeyRefused, Unreachable } from "./api.js";
import { interrupt, record } from "./history.js";
import { currentRoute } from "./route.js";

const INTERVAL_MS = 1000;
const MODELS_PER_INTERVAL = 500;
const SLOW_INTERVAL_MS = 10000;

export const live = {
  /** @type {"connecting" | "live" | "locked" | "offline" | "refused"} */
  status: "connecting",
  /** The last that came. */
  state: /** @type {import("./types.js").State | undefined} */ (undefined),
  seenAt: 0,
  problem: "",
};

let changed = () => {};
let timer = 0;
let latest = 0;

/** A refusal is a line in the access log, so it is seldom repeated. */
function pause() {
  if (document.hidden || live.status === "refused") return SLOW_INTERVAL_MS;
  return INTERVAL_MS * Math.ceil((live.state?.models.length || 1) / MODELS_PER_INTERVAL);
}

/** @param {Error} error */
function noteFailure(error) {
  interrupt();
  live.problem = error.message;
  if (error instanceof KeyRefused) live.status = "locked";
  else live.status = error instanceof Unreachable ? "offline" : "refused";
}

/** Asks now, and from then on, until a key is refused. */
export async function poll() {
  clearTimeout(timer);
  const own = ++latest;
  const { page, model } = currentRoute();
  const answer = await fetchState(page === "models" ? model : undefined).catch(
    (/** @type {Error} */ error) => error,
  );
  if (own !== latest) return;
  if (answer instanceof Error) {
    noteFailure(answer);
  } else {
    Object.assign(live, { status: "live", state: answer, seenAt: Date.now() });
    record(answer, live.seenAt);
  }
  if (live.status !== "locked") timer = setTimeout(poll, pause());
  changed();
}

/** @param {() => void} callback Called after each poll. */
export function startPolling(callback) {
  changed = callback;
  const hurry = () => live.status !== "locked" && !document.hidden && poll();
  addEventListener("hashchange", hurry);
  document.addEventListener("visibilitychange", hurry);
  poll();
}
