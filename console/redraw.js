// Whoever changes what a view reads calls `redraw`. The page is drawn once a frame at most.

let draw = () => {};
let due = false;

/** @param {() => void} callback */
export function onRedraw(callback) {
  draw = callback;
}

export function redraw() {
  if (due) return;
  due = true;
  requestAnimationFrame(() => {
    due = false;
    draw();
  });
}

/**
 * An event handler that changes something, and has the page drawn.
 * @param {(event: any) => unknown} change
 */
export function changing(change) {
  return (/** @type {Event} */ event) => {
    change(event);
    redraw();
  };
}
