// Every session of every project, live.

import { h, oneLine, refill } from "../base/dom.js";
import { baseName, commandLine, count, number, when } from "../base/format.js";
import { href } from "../base/routes.js";
import { onWorld, projectOf, world } from "../base/world.js";
import { badge, banner, button, lineCounts } from "../parts/controls.js";
import { icon } from "../parts/icons.js";
import {
  forgetProject,
  forkSession,
  startSession,
  stateDot,
  stateOf,
  stopSession,
} from "../parts/sessions.js";
import { empty, failure, loading } from "../parts/states.js";

function activity({ error, running, state }) {
  if (error) return h("span.deleted", { title: error.hint }, error.message);
  if (!running.length) return h("span.faint", "—");
  const [first] = running;
  const title = `${state} since ${when(first.started)}`;
  return [
    h("code", { title }, commandLine(first.argv)),
    running.length > 1 && ` and ${running.length - 1} more`,
  ];
}

function extent({ changed, unit, lines, git_changes }) {
  if (!changed) return h("span.faint", git_changes ? "only in git" : "nothing pending");
  return [count(changed, unit), lines && lineCounts(lines)];
}

function sessionRow(project, status) {
  const where = { project, session: status.name };
  const { name, unresolved = [], behind, gaps = [], denials = [], image } = status;
  return h(
    "tr",
    { "data-id": href(where) },
    h("th", { scope: "row" }, h("a", { href: href(where), "data-stop": true }, name)),
    h("td", h("span.state", stateDot(status), stateOf(status))),
    h("td.clip", activity(status)),
    h("td", !status.error && extent(status)),
    h(
      "td.notes",
      unresolved.length && badge(count(unresolved.length, "conflict"), "bad"),
      status.overlap_count && badge(count(status.overlap_count, "overlap"), "warn"),
      denials.length && badge(count(denials.length, "denial")),
      image && badge("container"),
      behind && badge(`${number(behind)} behind`),
      gaps.length && h("span.badge.warn", { title: gaps.join("\n") }, count(gaps.length, "gap")),
    ),
    h(
      "td.actions",
      button("Fork", () => forkSession(where), { look: "quiet" }),
      button("Stop", () => stopSession(where), { look: "quiet" }),
    ),
  );
}

function overlaps({ root, overlaps: listed, overlap_count: total }) {
  const unlisted = total - listed.filter(({ ignored }) => !ignored).length;
  const entry = ({ path, sessions, ignored }) =>
    h(
      "li",
      h("code", oneLine(path) + (ignored ? "/" : "")),
      ignored && h("span.faint", "ignored by git"),
      sessions.map((session) =>
        h("a", { href: href({ project: root, session, item: path }) }, session),
      ),
    );
  return h(
    ".overlaps",
    h(
      "h3",
      icon("alert"),
      `More than one session is changing ${total === 1 ? "this path" : `these ${number(total)} paths`}`,
    ),
    h("ul.plain", listed.map(entry), unlisted > 0 && h("li", `and ${number(unlisted)} more`)),
  );
}

function projectCard(project) {
  const { root, sessions, error } = project;
  const headings = ["Session", "State", "Running", "Changes", "", ""].map((text) => h("th", text));
  return h(
    "section.card",
    { "data-id": root },
    h(
      "header",
      h("h2", oneLine(baseName(root))),
      h("span.faint.grow.clip", oneLine(root)),
      h("a.button.quiet", { href: href({ project: root, tab: "history" }) }, "History"),
      h("a.button.quiet", { href: href({ project: root, tab: "publications" }) }, "Publications"),
      button("Start a session here", () => startSession(root), {
        glyph: "plus",
        look: "quiet",
        bare: true,
      }),
    ),
    project.gone
      ? banner(
          "danger",
          "Its directory is gone.",
          button("Remove…", () => forgetProject(projectOf({ project: root }))),
        )
      : error && banner("danger", `${error.message}. ${error.hint ?? ""}`),
    sessions.length
      ? h(
          "table.sessions",
          h("thead", h("tr", headings)),
          h(
            "tbody",
            sessions.map((each) => sessionRow(root, each)),
          ),
        )
      : !error && h("p.none", "No live sessions."),
    project.overlap_count && overlaps(project),
  );
}

function cards() {
  if (world.error) return failure(world.error);
  if (!world.projects) return loading();
  if (world.projects.length) {
    return world.projects
      .toSorted((a, b) => !a.sessions.length - !b.sessions.length)
      .map(projectCard);
  }
  const text = "Start one here, or run an agent in a project. It shows up at once.";
  return empty(
    "overview",
    "No sessions yet",
    text,
    h("code.sample", "deltabox run -s agent -- claude"),
  );
}

export function overview(signal) {
  const [summary, body] = [h("span.faint.grow"), h(".cards")];
  onWorld(signal, () => {
    const sessions = (world.projects ?? []).flatMap((project) => project.sessions);
    const running = sessions.filter(({ state }) => state === "running").length;
    summary.textContent = sessions.length
      ? `${count(sessions.length, "session")}, ${running} running`
      : "";
    refill(body, [world.projects, world.error?.message], cards);
  });
  const start = button("New session", () => startSession(), {
    look: "primary",
    glyph: "plus",
    key: "n",
  });
  return [h("header.title.ruled", h("h1", "Overview"), summary, start), body];
}
