// Light, dark, or as the system has it.

const THEME_SLOT = "weir.theme";
const THEMES = ["system", "light", "dark"];

export const theme = () => localStorage.getItem(THEME_SLOT) ?? THEMES[0];

export function applyTheme() {
  document.documentElement.dataset.theme = theme();
}

export function nextTheme() {
  localStorage.setItem(THEME_SLOT, THEMES[(THEMES.indexOf(theme()) + 1) % THEMES.length]);
  applyTheme();
}
