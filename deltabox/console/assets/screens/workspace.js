// The frame around one session, or one project: its title and its tabs.

import { h, oneLine, refill } from "../base/dom.js";
import { baseName, commandLine, count, number, sentence } from "../base/format.js";
import { href } from "../base/routes.js";
import { onWorld, pinned, statusOf, world } from "../base/world.js";
import { badge, button } from "../parts/controls.js";
import { icon } from "../parts/icons.js";
import {
  forkSession,
  showDenials,
  startSession,
  stateDot,
  stateOf,
  stopSession,
} from "../parts/sessions.js";
import { changes } from "./changes.js";
import { commands } from "./commands.js";
import { files } from "./files.js";
import { history } from "./history.js";
import { publications } from "./publications.js";

const SCREENS = { changes, files, commands, history, publications };

function sessionFacts(where, status) {
  if (!status) return world.projects && h("span.faint", "not live");
  const cautions = [...(status.gaps ?? []), ...(status.warnings ?? [])];
  return [
    h("span.state", stateDot(status), stateOf(status)),
    h("code.grow.clip.faint", status.running?.length && commandLine(status.running[0].argv)),
    cautions.length &&
      h("span.badge.warn", { title: cautions.join("\n") }, count(cautions.length, "warning")),
    status.denials?.length &&
      button(
        count(status.denials.length, "denial"),
        () => showDenials(pinned(where), statusOf(where).denials),
        { glyph: "lock" },
      ),
    status.image && badge(`${status.engine}: ${oneLine(status.image)}`, "accent"),
    status.browser_url &&
      h(
        "a.button",
        { href: status.browser_url, target: "_blank", rel: "noreferrer" },
        "Watch its browser",
      ),
    status.view && [badge(`${status.view} view`), badge(`network: ${status.network}`)],
    button("Fork", () => forkSession(where), { glyph: "fork" }),
    button("Stop", () => stopSession(where), { glyph: "stop" }),
  ];
}

export function workspace(route, signal) {
  const { project, session } = route;
  const where = { project, session };
  const names = Object.keys(SCREENS).slice(session ? 0 : 3);
  const tab = names.includes(route.tab) ? route.tab : names[0];
  const [facts, tally] = [h(".facts-line.grow"), h("span.tally")];
  const link = (name) =>
    h(
      "a",
      {
        href: href({ ...where, tab: name }),
        "data-key": Object.keys(SCREENS).indexOf(name) + 1,
        "aria-current": name === tab && "page",
      },
      icon(name),
      sentence(name),
      name === "changes" && tally,
    );
  const projectFacts = () => [
    h("span.faint.grow.clip", oneLine(project)),
    button("New session", () => startSession(project), { glyph: "plus" }),
  ];
  onWorld(signal, () => {
    const status = statusOf(where);
    tally.textContent = status?.changed ? number(status.changed) : "";
    refill(facts, [status, !world.projects], () =>
      session ? sessionFacts(where, status) : projectFacts(),
    );
  });
  const name = oneLine(baseName(project));
  return [
    h("header.title", h("h1", session ? [h("span.parent", `${name} / `), session] : name), facts),
    h("nav.tabs", { "aria-label": "Screens" }, names.map(link)),
    h(".tab", SCREENS[tab](where, route.item, signal)),
  ];
}
