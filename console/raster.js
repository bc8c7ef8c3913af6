// Recognizes pictures by their first bytes, whatever they are said to be. Only formats that can
// hold no script are among them, so SVG is not.

/** @type {[string, RegExp][]} */
const SIGNATURES = [
  ["image/png", /^\x89PNG/],
  ["image/jpeg", /^\xff\xd8\xff/],
  ["image/gif", /^GIF8[79]a/],
  ["image/webp", /^RIFF[^]{4}WEBP/],
];

/**
 * A URL that shows it, for the caller to revoke; or "" if it is no picture.
 * @param {Blob} blob
 */
export async function rasterUrl(blob) {
  const head = String.fromCharCode(...new Uint8Array(await blob.slice(0, 12).arrayBuffer()));
  const type = SIGNATURES.find(([, signature]) => signature.test(head))?.[0];
  return type ? URL.createObjectURL(new Blob([blob], { type })) : "";
}
