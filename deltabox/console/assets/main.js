// Starts the page, and shows the screen that the address names.

import { connection, takeToken } from "./base/api.js";
import { fill } from "./base/dom.js";
import { currentRoute } from "./base/routes.js";
import { watchWorld } from "./base/world.js";
import { listenForKeys } from "./parts/keys.js";
import { sidebar } from "./parts/sidebar.js";
import { applyTheme } from "./parts/theme.js";
import { overview } from "./screens/overview.js";
import { workspace } from "./screens/workspace.js";

const screen = document.getElementById("screen");
const banner = document.getElementById("connection");
let visit = new AbortController();

function show() {
  visit.abort();
  visit = new AbortController();
  const route = currentRoute();
  const { signal } = visit;
  document.title = route.project ? `${route.session ?? route.project} · deltabox` : "deltabox";
  sidebar(document.getElementById("sidebar"), route, signal);
  fill(screen, route.project ? workspace(route, signal) : overview(signal));
}

const NEW_LINK = "open the whole link that “deltabox console” printed: each launch has its own";
const TROUBLES = {
  lost: `The console does not answer. Your sessions are not affected. If it was restarted, ${NEW_LINK}.`,
  stalled: "The console is slow to answer, so what this page shows may be out of date.",
  refused: `This page has no valid token. To go on, ${NEW_LINK}.`,
  back: "",
};
for (const [trouble, text] of Object.entries(TROUBLES))
  connection.addEventListener(trouble, () => (fill(banner, text).hidden = !text));
addEventListener("hashchange", () => (takeToken(), show()));

takeToken();
applyTheme();
listenForKeys();
watchWorld(new AbortController().signal);
show();
