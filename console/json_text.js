// JSON for people to read and edit.

const TOKEN = /"(?:[^"\\]|\\.)*"|[^\s{}[\],:"]+|\S/g;
const MAX_INDENT = 32;
const MAX_EXAMPLE_VALUES = 20000;

/**
 * Indents valid JSON, with each list of plain values on one line. It works on the text, since
 * parsing would round long integers and reorder numeric keys.
 * @param {string} text
 */
export function indent(text) {
  const tokens = text.match(TOKEN) ?? [];
  /**
   * For each bracket that is open, whether its items have lines of their own.
   * @type {boolean[]}
   */
  const open = [];
  const gap = (flat = "") =>
    open.at(-1) ? `\n${"  ".repeat(Math.min(open.length, MAX_INDENT))}` : flat;
  const pieces = tokens.map((token, i) => {
    if (token === "{" || token === "[") {
      open.push(token === "{" ? tokens[i + 1] !== "}" : "{[".includes(tokens[i + 1]));
      return token + gap();
    }
    if (token === "}" || token === "]") {
      const end = gap().replace(/ {2}$/, "");
      open.pop();
      return end + token;
    }
    return token === "," ? `,${gap(" ")}` : token === ":" ? ": " : token;
  });
  return pieces.join("");
}

/**
 * A request of zeros that fits a model's inputs.
 * @param {{name: string, datatype: string, shape: number[]}[]} inputs
 */
export function exampleFor(inputs) {
  if (!inputs?.length) throw new Error("This model does not declare its inputs.");
  let total = 0;
  const tensors = inputs.map(({ name, datatype, shape }) => {
    const sizes = shape.map((size) => (size < 0 ? 1 : size));
    total += sizes.reduce((product, size) => product * size, 1);
    if (total > MAX_EXAMPLE_VALUES) {
      throw new Error(
        `The input ${name}, of shape [${shape.join(", ")}], is too large to edit. Send a file.`,
      );
    }
    /** @type {unknown} */
    const zero = datatype === "BYTES" ? "" : datatype === "BOOL" ? false : 0;
    return [name, sizes.reduceRight((inner, size) => Array(size).fill(inner), zero)];
  });
  return indent(JSON.stringify(Object.fromEntries(tensors)));
}
