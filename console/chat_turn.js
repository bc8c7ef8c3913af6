// One question and its reply, which streams in by the OpenAI API.
import { causeOf } from "./api.js";
import { Trial } from "./trial.js";

export class Turn {
  trial = new Trial();
  reply = "";
  firstTokenMs = NaN;
  tokens = 0;
  finishReason = "";

  /** @param {string} question */
  constructor(question) {
    this.question = question;
  }

  /** @param {import("./types.js").ModelRef} model @param {object} request */
  async fetch(model, request) {
    const options = { model: model.name, stream: true, stream_options: { include_usage: true } };
    const body = new Blob([JSON.stringify({ ...options, ...request })], {
      type: "application/json",
    });
    const decoder = new TextDecoder();
    let unread = "";
    const take = (/** @type {Uint8Array} */ chunk) => {
      unread += decoder.decode(chunk, { stream: true });
      // An error, or a handler that does not stream, gives one document and no events.
      if (!/^\s*(data|event|id|retry)?:/.test(unread)) return;
      const lines = unread.split("\n");
      unread = lines.pop() ?? "";
      const events = lines.filter((line) => line.startsWith("data:"));
      events.forEach((line) => this.#take(line.slice("data:".length)));
    };
    await this.trial.run(model, body, take, "/v1/chat/completions");
    if (unread.trim() && !this.trial.wasStopped) this.#take(unread.replace(/^\s*data:/, ""));
  }

  /** @param {string} text An event's data, or a whole answer. */
  #take(text) {
    if (text.trim() === "[DONE]") return;
    let event;
    try {
      event = JSON.parse(text);
    } catch {
      this.trial.problem ||= `The answer is not the OpenAI API's: ${text.slice(0, 500)}`;
      return;
    }
    this.trial.problem ||= causeOf(event);
    const choice = event?.choices?.[0];
    const piece = (choice?.delta ?? choice?.message)?.content ?? "";
    if (piece && !this.reply) this.firstTokenMs = this.trial.elapsedMs;
    this.reply += piece;
    this.finishReason = choice?.finish_reason ?? this.finishReason;
    this.tokens = Number(event?.usage?.completion_tokens) || this.tokens;
  }
}
