// Light or dark: as the system has it, until the user chooses.

const systemIsDark = matchMedia("(prefers-color-scheme: dark)");

export function applyTheme() {
  const theme = localStorage.getItem("theme") ?? (systemIsDark.matches ? "dark" : "light");
  document.documentElement.dataset.theme = theme;
}

export function switchTheme() {
  const isDark = document.documentElement.dataset.theme === "dark";
  localStorage.setItem("theme", isDark ? "light" : "dark");
  applyTheme();
}

systemIsDark.addEventListener("change", applyTheme);
