// Light or dark: the system's choice, until the user makes another.
import { h } from "./dom.js";
import { changing, redraw } from "./redraw.js";
import { remembered } from "./storage.js";

const choice = remembered("localStorage", "theme");
const prefersDark = matchMedia("(prefers-color-scheme: dark)");
const system = () => (prefersDark.matches ? "dark" : "light");
const current = () => choice.get() || system();

export function applyTheme() {
  document.documentElement.dataset.theme = current();
  prefersDark.onchange = () => {
    applyTheme();
    redraw();
  };
}

export function themeButton() {
  const other = current() === "dark" ? "light" : "dark";
  const onclick = changing(() => {
    choice.set(other === system() ? "" : other);
    applyTheme();
  });
  const label = `Use the ${other} theme`;
  return h("button.quiet.theme", { onclick, "aria-label": label, title: label });
}
