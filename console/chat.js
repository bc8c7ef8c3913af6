// The playground for a language model: a conversation.
import { Turn } from "./chat_turn.js";
import { h } from "./dom.js";
import { duration, figure, plural } from "./format.js";
import { changing, redraw } from "./redraw.js";
import { idOf } from "./route.js";
import { trialSummary } from "./trial.js";
import { bound, card, emptyState, field, notice, submitting } from "./widgets.js";

/** @typedef {import("./types.js").Model} Model */

const draft = { message: "", system: "", temperature: "", max_tokens: "" };
/** @type {Turn[]} */
let turns = [];
let partner = "";

function clear() {
  turns.at(-1)?.trial.stop();
  turns = [];
}

/** Options that are left empty are not sent, since a handler may refuse any of them. */
function request() {
  const messages = turns
    .filter(({ reply, trial }) => trial.isRunning || (reply && !trial.problem))
    .flatMap(({ question, reply }) => [
      { role: "user", content: question },
      { role: "assistant", content: reply },
    ])
    .slice(0, -1);
  if (draft.system.trim()) messages.unshift({ role: "system", content: draft.system });
  const number = (/** @type {string} */ text) => (text ? Number(text) : undefined);
  return { messages, temperature: number(draft.temperature), max_tokens: number(draft.max_tokens) };
}

/** @param {Model} model */
async function send(model) {
  if (!draft.message.trim() || turns.at(-1)?.trial.isRunning) return;
  const turn = new Turn(draft.message);
  turns.push(turn);
  draft.message = "";
  await turn.fetch(model, request());
  if (turn.trial.problem && !turn.reply) draft.message ||= turn.question;
  redraw();
}

/** @param {Turn} turn */
function bubbles({ question, reply, trial, firstTokenMs, tokens, finishReason }) {
  const summary = trialSummary(
    trial,
    firstTokenMs >= 0 && `first token ${duration(firstTokenMs)}`,
    tokens > 0 && plural(tokens, "token"),
    tokens > 0 && !trial.isRunning && `${figure((1000 * tokens) / trial.tookMs)} tokens/s`,
    finishReason === "length" && "reached the token limit",
  );
  return [
    h("p.bubble.question", {}, question),
    h(
      "div.stack.turn",
      { "aria-busy": `${trial.isRunning}` },
      reply && h("p.bubble.reply", {}, reply),
      trial.problem && notice("bad", trial.problem),
      summary,
    ),
  ];
}

/** @param {Model} model */
function composer(model) {
  const running = turns.at(-1)?.trial.isRunning;
  const stop = () => {
    turns.at(-1)?.trial.stop();
    document.getElementById("message")?.focus();
  };
  const onkeydown = (/** @type {any} */ event) => {
    if (event.key === "Escape") stop();
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    event.target.form.requestSubmit();
  };
  const placeholder = "Enter sends, Shift+Enter breaks the line, Escape stops";
  return h(
    "form.composer",
    { id: "chat", onsubmit: submitting(() => send(model)) },
    h("textarea", {
      ...bound(draft, "message"),
      id: "message",
      rows: 2,
      placeholder,
      onkeydown,
      "aria-label": "Message",
    }),
    running
      ? h("button", { type: "button", onclick: stop }, "Stop")
      : h("button.primary", {}, "Send"),
  );
}

function options() {
  /** @param {string} name @param {object} limits */
  const number = (name, limits) =>
    h("input", {
      ...bound(draft, name),
      ...limits,
      type: "number",
      form: "chat",
      placeholder: "the model's default",
    });
  return h(
    "div.stack.padded",
    {},
    field("System prompt", h("textarea", { ...bound(draft, "system"), rows: 5 })),
    field("Temperature", number("temperature", { min: 0, max: 2, step: "any" })),
    field("Token limit", number("max_tokens", { min: 1 })),
  );
}

/** @param {Model} model */
export function chat(model) {
  if (partner !== idOf(model)) clear();
  partner = idOf(model);
  const transcript = turns.length
    ? h("div.stack", {}, turns.map(bubbles))
    : emptyState("Say something", "Each message goes with those before it.");
  return h(
    "div.columns.uneven",
    {},
    card(
      "Chat",
      h("button", { disabled: !turns.length, onclick: changing(clear) }, "New chat"),
      h("div.transcript", { role: "log", tabindex: 0, "aria-label": "Conversation" }, transcript),
      composer(model),
    ),
    card("Options", null, options()),
  );
}
