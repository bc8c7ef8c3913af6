// One request of the playground: sends it, follows its answer as it comes, and times it.
import { predict } from "./api.js";
import { h } from "./dom.js";
import { bytes, duration } from "./format.js";
import { withInferenceKey } from "./key_prompts.js";
import { live } from "./poll.js";
import { redraw } from "./redraw.js";

const MAX_ANSWER_BYTES = 64 * 1024 * 1024;

export class Trial {
  isRunning = true;
  wasStopped = false;
  problem = "";
  /**
   * Once its head has come.
   * @type {Response | undefined}
   */
  response;
  size = 0;
  tookMs = NaN;
  #started = NaN;
  #abort = new AbortController();

  get elapsedMs() {
    return performance.now() - this.#started;
  }

  /** Without its parameters. */
  get type() {
    return (this.response?.headers.get("Content-Type") ?? "").split(";")[0].trim().toLowerCase();
  }

  /** Hangs up, which cancels the request on the server too. */
  stop() {
    this.wasStopped = this.isRunning;
    this.#abort.abort();
  }

  /**
   * Never fails: `problem` tells what went wrong.
   * @param {import("./types.js").ModelRef} model
   * @param {Blob} body
   * @param {(chunk: Uint8Array) => void} take
   * @param {string} [tail] Of the path.
   */
  async run(model, body, take, tail) {
    try {
      const limit = live.state?.maxRequestBytes ?? Infinity;
      if (body.size > limit) {
        throw new Error(
          `The request has ${bytes(body.size)}, and max_request_size is ${bytes(limit)}.`,
        );
      }
      this.response = await withInferenceKey(() => {
        this.#started = performance.now();
        return predict(model, body, this.#abort.signal, tail);
      });
      await this.#read(this.response, take);
    } catch (error) {
      if (!this.wasStopped) this.problem ||= /** @type {Error} */ (error).message;
      this.#abort.abort();
    }
    this.tookMs = this.elapsedMs;
    this.isRunning = false;
    redraw();
  }

  /** @param {Response} response @param {(chunk: Uint8Array) => void} take */
  async #read(response, take) {
    const reader = response.body?.getReader();
    while (reader) {
      redraw();
      const { value } = await reader.read().catch(() => {
        throw new Error("The answer was cut off before its end. The server's log tells why.");
      });
      if (!value) return;
      this.size += value.length;
      if (this.size > MAX_ANSWER_BYTES) {
        throw new Error(`The console reads only ${bytes(MAX_ANSWER_BYTES)} of an answer.`);
      }
      take(value);
    }
  }
}

/**
 * Its status and time.
 * @param {Trial} trial @param {...(string | false)} details
 */
export function trialSummary({ response, isRunning, wasStopped, tookMs }, ...details) {
  const status = response && `${response.status} ${response.statusText}`.trim();
  const time = isRunning ? "running…" : !Number.isNaN(tookMs) && duration(tookMs);
  return h(
    "p.summary",
    {},
    status && h("span.badge", { class: response.ok ? "good" : "bad" }, status),
    h("span.muted", {}, [wasStopped && "stopped", time, ...details].filter(Boolean).join(" · ")),
  );
}
