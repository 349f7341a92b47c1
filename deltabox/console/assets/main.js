// Starts the page, and shows the screen that the address names.

import { connection, takeToken } from "./base/api.js";
import { fill } from "./base/dom.js";
import { currentRoute } from "./base/routes.js";
import { watchWorld } from "./base/world.js";
import { listenForKeys } from "./parts/keys.js";
import { sidebar } from "./parts/sidebar.js";
import { empty } from "./parts/states.js";
import { applyTheme } from "./parts/theme.js";
import { overview } from "./screens/overview.js";
import { workspace } from "./screens/workspace.js";

const screen = document.getElementById("screen");
const banner = document.getElementById("connection");
const launch = new AbortController();
let visit = new AbortController();

function show() {
  visit.abort();
  visit = new AbortController();
  const route = currentRoute();
  const signal = AbortSignal.any([visit.signal, launch.signal]);
  document.title = route.project ? `${route.session ?? route.project} · deltabox` : "deltabox";
  sidebar(document.getElementById("sidebar"), route, signal);
  fill(screen, route.project ? workspace(route, signal) : overview(signal));
}

connection.addEventListener("lost", () => {
  fill(banner, "The console does not answer. Trying again; your sessions are not affected.");
  banner.hidden = false;
});
connection.addEventListener("back", () => (banner.hidden = true));
connection.addEventListener("refused", () => {
  launch.abort();
  const text = "Open the whole link that “deltabox console” printed. Each launch has its own.";
  fill(screen, empty("lock", "This page has no valid token", text));
});
addEventListener("hashchange", () => {
  if (takeToken()) location.reload();
  else if (!launch.signal.aborted) show();
});

takeToken();
applyTheme();
listenForKeys();
watchWorld(launch.signal);
show();
