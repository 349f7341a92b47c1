// Every project and session, always in sight.

import { fill, h, oneLine, refill } from "../base/dom.js";
import { baseName, number } from "../base/format.js";
import { href } from "../base/routes.js";
import { onWorld, world } from "../base/world.js";
import { button } from "./controls.js";
import { icon } from "./icons.js";
import { showHelp } from "./keys.js";
import { stateDot } from "./sessions.js";
import { switchTheme } from "./theme.js";

export function sidebar(element, route, signal) {
  const projects = h(".projects");
  const current = (is) => ({ "aria-current": is && "page" });
  const sessionLink = (project, status) =>
    h(
      "a.session",
      {
        href: href({ project, session: status.name, tab: route.session ? route.tab : "changes" }),
        ...current(project === route.project && status.name === route.session),
      },
      stateDot(status),
      h("span.grow.clip", { title: status.name }, status.name),
      (status.overlap_count || status.unresolved?.length) && h("span.warning", icon("alert")),
      status.changed && h("span.tally", number(status.changed)),
    );
  const section = ({ root, sessions }) => [
    h(
      "a.project",
      {
        href: href({ project: root, tab: "publications" }),
        title: oneLine(root),
        ...current(root === route.project && !route.session),
      },
      h("span.clip", oneLine(baseName(root))),
    ),
    sessions.map((status) => sessionLink(root, status)),
  ];
  fill(
    element,
    h(".brand", h("img", { src: "icon.svg", alt: "" }), "deltabox"),
    h(
      "a",
      { href: "#/", "data-key": "o", ...current(!route.project) },
      icon("overview"),
      "Overview",
    ),
    projects,
    h(
      "footer",
      button("Shortcuts", showHelp, { look: "quiet", glyph: "keys", key: "?" }),
      button("Light or dark", switchTheme, { look: "quiet", glyph: "theme", key: "t", bare: true }),
    ),
  );
  onWorld(signal, () => refill(projects, world.projects, () => world.projects?.map(section)));
}
