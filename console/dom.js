// A view is a function that describes elements, and `render` changes the page to match. Only what
// differs is touched, so focus, selection and scrolling outlast each poll. A string is always text.

/** @typedef {{tag: string, props: Record<string, any>, children: (View | string)[]}} View */
/** @typedef {View | string | number | false | null | undefined | any[]} Child */

const SVG_TAGS = new Set(["svg", "path", "line"]);
/** @type {WeakMap<Node, View>} */
const shown = new WeakMap();

/**
 * @param {string} tag With any classes, as in "td.number".
 * @param {Record<string, any>} [props] Attributes; `on…` handlers; `value`; `class`, for classes
 *   that come and go; and `key`, which ties the element to an item of a list.
 * @param {...Child} children
 * @returns {View}
 */
export function h(tag, props = {}, ...children) {
  return { tag, props, children: flatten(children) };
}

/** @param {Child} child @returns {(View | string)[]} */
function flatten(child) {
  if (Array.isArray(child)) return child.flatMap(flatten);
  if (typeof child === "number") return [String(child)];
  return child ? [child] : [];
}

/** @param {View | string | undefined} view */
function identity(view) {
  return typeof view === "object" ? `${view.tag} ${view.props.key ?? ""}` : "";
}

/** @param {View | string} view */
function create(view) {
  if (typeof view === "string") return document.createTextNode(view);
  const name = view.tag.split(".")[0];
  return SVG_TAGS.has(name)
    ? document.createElementNS("http://www.w3.org/2000/svg", name)
    : document.createElement(name);
}

/** @param {any} node @param {View | string} view */
function update(node, view) {
  if (typeof view === "string") {
    if (node.data !== view) node.data = view;
    return;
  }
  const before = shown.get(node)?.props;
  for (const name in { ...before, ...view.props }) {
    const value = view.props[name];
    if (["key", "value", "class"].includes(name) || value === before?.[name]) continue;
    if (name.startsWith("on") || name === "defaultValue") node[name] = value ?? null;
    else if (value === false || value == null) node.removeAttribute(name);
    else node.setAttribute(name, value === true ? "" : value);
  }
  if (!before || before.class !== view.props.class) {
    const classes = [...view.tag.split(".").slice(1), view.props.class || ""].join(" ").trim();
    if (classes || before) node.setAttribute("class", classes);
  }
  shown.set(node, view);
  updateChildren(node, view.children);
  // Last, since a <select> needs its options.
  if ("value" in view.props && node.value !== view.props.value) node.value = view.props.value;
}

/** @param {Element} parent @param {(View | string)[]} views */
function updateChildren(parent, views) {
  /** @type {Map<string, ChildNode[]>} */
  const spare = new Map();
  for (const node of parent.childNodes) {
    const id = identity(shown.get(node));
    if (!spare.get(id)?.push(node)) spare.set(id, [node]);
  }
  const nodes = views.map((view) => spare.get(identity(view))?.shift() ?? create(view));
  for (const unused of spare.values()) unused.forEach((node) => node.remove());
  let next = parent.firstChild;
  nodes.forEach((node, i) => {
    update(node, views[i]);
    if (node === next) next = node.nextSibling;
    else parent.insertBefore(node, next);
  });
}

/** @param {Element} root @param {Child} view */
export function render(root, view) {
  const focused = /** @type {HTMLElement | null} */ (document.activeElement);
  updateChildren(root, flatten(view));
  // A row that moves loses the focus.
  if (focused?.isConnected && focused !== document.activeElement) {
    focused.focus({ preventScroll: true });
  }
}
