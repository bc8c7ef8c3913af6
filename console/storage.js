// What the browser remembers for us. It may be set to refuse, and then a value lasts as long as
// the page does.

/**
 * @param {"localStorage" | "sessionStorage"} area
 * @param {string} name
 */
export function remembered(area, name) {
  // Behind one proxy, several servers share an origin.
  const key = `torchd ${location.pathname} ${name}`;
  let value = "";
  try {
    value = window[area].getItem(key) ?? "";
  } catch {}
  return {
    get: () => value,
    /** @param {string} next Empty forgets it. */
    set(next) {
      value = next;
      try {
        if (next) window[area].setItem(key, next);
        else window[area].removeItem(key);
      } catch {}
    },
  };
}
