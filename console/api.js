// Calls to the server. Every URL is relative to the page, so a proxy's prefix and a forwarded port
// both work.
import { keys } from "./keys.js";

/** @typedef {import("./types.js").ModelRef} ModelRef */

const POLL_TIMEOUT_MS = 10000;

export class KeyRefused extends Error {}
export class Unreachable extends Error {}

/** @param {ModelRef} model With no version, the path names the model alone. */
function pathOf({ name, version }) {
  const parts = version ? [name, version] : [name];
  // A browser would resolve these, and the call would act on something else.
  if (parts.some((part) => part === "." || part === "..")) {
    throw new Error("A browser cannot name a model or version that is only dots. Use curl.");
  }
  return parts.map(encodeURIComponent).join("/");
}

/**
 * @param {import("./keys.js").Key} key
 * @param {string} url
 * @param {RequestInit} [options]
 * @returns {Promise<Response>} With any status, unless the key was refused.
 */
async function call(key, url, options = {}) {
  const headers = new Headers(options.headers);
  const sent = key.isSet() && key.header();
  if (sent) headers.set("Authorization", sent);
  const response = await fetch(url, { ...options, headers, cache: "no-store" }).catch((error) => {
    if (error.name === "AbortError") throw error;
    throw new Unreachable("The server does not answer.");
  });
  // The status of a bad key is a setting.
  const refusal = response.ok
    ? null
    : await response
        .clone()
        .json()
        .catch(() => null);
  if (refusal?.type === "InvalidKeyException") {
    if (sent === key.header()) key.refused();
    throw new KeyRefused(`The server refused the ${key.role} key.`);
  }
  if (sent && response.ok) key.accepted();
  return response;
}

/**
 * The cause that an error's body gives, in any API's form.
 * @param {any} body
 */
export function causeOf(body) {
  const cause = body?.message ?? body?.error?.message ?? body?.error;
  return typeof cause === "string" ? cause : "";
}

/** @param {Response} response */
async function read(response) {
  const body = await response.json().catch(() => null);
  if (response.ok && body) return body;
  if (causeOf(body)) throw new Error(causeOf(body));
  throw new Unreachable(`The answer, with status ${response.status}, is not the server's.`);
}

/**
 * @param {ModelRef} [model] One to describe in full.
 * @returns {Promise<import("./types.js").State>}
 */
export async function fetchState(model) {
  const query = model
    ? `?${new URLSearchParams({ model: model.name, version: model.version })}`
    : "";
  const signal = AbortSignal.timeout(POLL_TIMEOUT_MS);
  return read(await call(keys.management, `state${query}`, { signal }));
}

/** @param {string} method @param {ModelRef} model @param {string} [tail] */
export async function manage(method, model, tail = "") {
  return read(await call(keys.management, `../models/${pathOf(model)}${tail}`, { method }));
}

/**
 * @param {ModelRef} model
 * @returns {Promise<{inputs: {name: string, datatype: string, shape: number[]}[]}>}
 */
export async function fetchMetadata(model) {
  return read(await call(keys.inference, `metadata/${pathOf(model)}`));
}

/**
 * @param {ModelRef} model
 * @param {Blob} body Its type is the request's.
 * @param {AbortSignal} signal
 * @param {string} [tail]
 */
export function predict(model, body, signal, tail = "") {
  const headers = { "Content-Type": body.type || "application/octet-stream" };
  const url = `predictions/${pathOf(model)}${tail}`;
  return call(keys.inference, url, { method: "POST", headers, body, signal });
}
