// Shows a model's answer: as a picture, as scores, or as text. HTML and SVG are text here.
import { causeOf } from "./api.js";
import { h } from "./dom.js";
import { bytes } from "./format.js";
import { indent } from "./json_text.js";
import { rasterUrl } from "./raster.js";
import { redraw } from "./redraw.js";
import { Trial, trialSummary } from "./trial.js";
import { card, emptyState, notice } from "./widgets.js";

const MAX_SHOWN_BYTES = 256 * 1024;
const MAX_SCORES = 20;

/**
 * A classifier's labels, the likeliest first; else none.
 * @param {any} json @returns {[string, number][]}
 */
function scoresOf(json) {
  const entries =
    json && typeof json === "object" && !Array.isArray(json) ? Object.entries(json) : [];
  const areScores = entries.every(
    ([, value]) => typeof value === "number" && value >= 0 && value <= 1,
  );
  return areScores && entries.length > 1
    ? entries.sort((a, b) => b[1] - a[1]).slice(0, MAX_SCORES)
    : [];
}

export class Answer {
  trial = new Trial();
  text = "";
  isBinary = false;
  cause = "";
  /** @type {[string, number][]} */
  scores = [];
  pictureUrl = "";
  downloadUrl = "";

  /** @param {import("./types.js").ModelRef} model @param {Blob} body */
  async fetch(model, body) {
    /** @type {Uint8Array[]} */
    const chunks = [];
    const decoder = new TextDecoder("utf-8", { fatal: true });
    await this.trial.run(model, body, (chunk) => {
      chunks.push(chunk);
      const room = Math.max(0, MAX_SHOWN_BYTES - (this.trial.size - chunk.length));
      try {
        this.text += decoder.decode(chunk.subarray(0, room), { stream: true });
        this.isBinary ||= chunk.includes(0);
      } catch {
        this.isBinary = true;
      }
    });
    // With this type, a browser can only save it.
    const whole = new Blob(chunks, { type: "application/octet-stream" });
    if (whole.size) this.downloadUrl = URL.createObjectURL(whole);
    this.#readJson();
    this.pictureUrl = await rasterUrl(whole);
    redraw();
  }

  #readJson() {
    try {
      const json = JSON.parse(this.text);
      if (this.trial.response?.ok) this.scores = scoresOf(json);
      else this.cause = causeOf(json);
      this.text = indent(this.text);
    } catch {} // it stays as it came
  }

  discard() {
    this.trial.stop();
    URL.revokeObjectURL(this.pictureUrl);
    URL.revokeObjectURL(this.downloadUrl);
  }
}

/** @param {Answer} answer */
function content({ trial, text, isBinary, scores, pictureUrl }) {
  if (pictureUrl) return h("img.picture", { src: pictureUrl, alt: "The model's answer" });
  if (isBinary) return h("p.muted", {}, "The answer is not text. Download it to see it.");
  const bars = scores.map(([label, score]) => [
    h("span", {}, label),
    h("progress", { value: score, "aria-label": label }),
    h("span.number", {}, `${(100 * score).toFixed(1)}%`),
  ]);
  return [
    bars.length > 0 && h("div.scores", {}, bars),
    text && h("pre", { tabindex: 0 }, text),
    trial.size > MAX_SHOWN_BYTES &&
      h("p.muted", {}, `These are its first ${bytes(MAX_SHOWN_BYTES)}.`),
  ];
}

/** @param {Answer | undefined} answer */
export function answerCard(answer) {
  if (!answer) {
    return card(
      "Answer",
      null,
      emptyState(
        "Nothing is sent yet",
        "A request from here is a real one, and counts in the metrics.",
      ),
    );
  }
  const { trial, cause, downloadUrl } = answer;
  const id = trial.response?.headers.get("x-request-id");
  return card(
    "Answer",
    downloadUrl && h("a", { href: downloadUrl, download: "answer" }, "Download"),
    h(
      "div.stack.padded.answer",
      {},
      h(
        "div",
        { role: "status" },
        trialSummary(trial, Boolean(id) && bytes(trial.size), trial.type),
      ),
      (trial.problem || cause) && notice("bad", trial.problem || cause),
      content(answer),
      id && h("p.muted", {}, "Request ", h("code", {}, id)),
    ),
  );
}
