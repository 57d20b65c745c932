import { Store } from "./store";

const KEY = "firn.theme";
const systemDark = matchMedia("(prefers-color-scheme: dark)");

export const isDark = new Store(false);

function apply() {
  const chosen = localStorage.getItem(KEY);
  const dark = chosen ? chosen === "dark" : systemDark.matches;
  document.documentElement.dataset.theme = dark ? "dark" : "light";
  isDark.set(dark);
}

export function followTheme() {
  systemDark.addEventListener("change", apply);
  apply();
}

/** Going back to the system's theme follows the system again. */
export function toggleTheme() {
  if (isDark.value === systemDark.matches)
    localStorage.setItem(KEY, isDark.value ? "light" : "dark");
  else localStorage.removeItem(KEY);
  apply();
}
