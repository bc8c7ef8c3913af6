// Numbers for people. Each takes NaN for "nothing to measure".

const NONE = "–";
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const digits = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });

/** @param {number} value */
export function figure(value) {
  if (Number.isNaN(value)) return NONE;
  return (value >= 10000 ? compact : value >= 1000 ? whole : digits).format(value);
}

/** @param {number} value */
export function count(value) {
  return whole.format(value);
}

/** @param {number} value @param {string} noun */
export function plural(value, noun) {
  return `${count(value)} ${noun}${value === 1 ? "" : "s"}`;
}

/** @param {number} ms */
export function duration(ms) {
  if (Number.isNaN(ms)) return NONE;
  if (ms >= 1000) return `${figure(ms / 1000)} s`;
  return ms >= 1 || ms === 0 ? `${figure(ms)} ms` : `${figure(Math.round(ms * 1000))} µs`;
}

/** @param {number} value */
export function bytes(value) {
  const power = Math.min(3, Math.floor(Math.log2(Math.max(value, 1)) / 10));
  return `${figure(value / 1024 ** power)} ${["B", "KiB", "MiB", "GiB"][power]}`;
}

/** @param {number} ms */
export function age(ms) {
  const seconds = Math.floor(ms / 1000);
  const minutes = Math.floor(seconds / 60);
  const hours = Math.floor(minutes / 60);
  if (hours >= 24) return `${Math.floor(hours / 24)} d ${hours % 24} h`;
  if (hours) return `${hours} h ${minutes % 60} min`;
  return minutes ? `${minutes} min` : `${seconds} s`;
}

/**
 * The local time of day.
 * @param {number} at
 */
export function clock(at) {
  return new Date(at).toLocaleTimeString("en-GB");
}

/**
 * The local date and time.
 * @param {number | string} at
 */
export function moment(at) {
  return new Date(at).toLocaleString("sv"); // which is ISO 8601's order
}
