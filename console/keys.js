// The two keys. They stay in this tab, and leave it only in the Authorization header.
import { remembered } from "./storage.js";

/** @typedef {"management" | "inference"} Role */

/** @param {Role} role */
function makeKey(role) {
  const text = remembered("sessionStorage", `${role} key`);
  let hasWorked = Boolean(text.get());
  let problem = "";
  return {
    role,
    isSet: () => Boolean(text.get()),
    /** Why the last one was refused. */
    problem: () => problem,
    /** @param {string} pasted Perhaps with spaces, quotes or its "Bearer". */
    set(pasted) {
      const clean = pasted.replace(/\p{Cc}/gu, "").trim();
      text.set(clean.replace(/^Bearer\s+/i, "").replace(/^"(.+)",?$/, "$1"));
      hasWorked = false;
      problem = "";
    },
    /** A header's value is bytes, so any other letters go as their UTF-8. */
    header() {
      const bytes = new TextEncoder().encode(text.get());
      return `Bearer ${Array.from(bytes, (byte) => String.fromCharCode(byte)).join("")}`;
    },
    accepted() {
      hasWorked = true;
    },
    refused() {
      if (!text.get()) return;
      problem = hasWorked
        ? `The ${role} key has expired or been replaced. Enter the current one.`
        : `That is not the ${role} key, or it has expired.`;
      text.set("");
    },
  };
}

/** @typedef {ReturnType<typeof makeKey>} Key */

export const keys = { management: makeKey("management"), inference: makeKey("inference") };
