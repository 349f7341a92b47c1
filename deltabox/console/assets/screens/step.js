// One step of the history: what it is called, and all that is known of it.

import { call } from "../base/api.js";
import { fill, h, oneLine } from "../base/dom.js";
import { count, number, sentence, when } from "../base/format.js";
import { poll } from "../base/poll.js";
import { href } from "../base/routes.js";
import { banner } from "../parts/controls.js";
import { Output, outcomeBadge } from "../parts/output.js";

const KINDS = {
  abort: ["close", "Discard"],
  checkpoint: ["flag", "Checkpoint"],
  commit: ["publications", "Commit"],
  "file.delete": ["close", "Delete"],
  "file.edit": ["pencil", "Edit"],
  "file.mkdir": ["pencil", "Make directory"],
  "file.rename": ["pencil", "Rename"],
  "file.upload": ["upload", "Upload to"],
  "file.write": ["pencil", "Write"],
  fork: ["fork", "Fork as"],
  gate: ["check", "Gate"],
  resolve: ["check", "Resolve with"],
  restore: ["undo", "Restore"],
  stop: ["stop", "Stop"],
  sync: ["sync", "Sync"],
  undo: ["undo", ""],
};
const NO_OUTPUT = {
  caller: "Its output went to the terminal or program that started it, and was not recorded.",
  log: "Its output goes to a log. The end of that is recorded when it stops.",
  history: "No output.",
};

export const glyphOf = (step) => (step.command ? "commands" : (KINDS[step.kind]?.[0] ?? "history"));

export function titleOf({ command, kind, summary }) {
  if (!command) return [h("strong", KINDS[kind]?.[1] ?? sentence(kind)), " ", oneLine(summary)];
  const [, quoted, bare] = /^\/bin\/sh -c (?:'([^]*)'|(\S+))$/.exec(summary) ?? [];
  return h("code", oneLine(quoted?.replaceAll(`'"'"'`, "'") ?? bare ?? summary));
}

export const pathCount = (step) => step.paths.length + step.paths_dropped;

export const badgeOf = ({ command, status, details, duration }, timed) =>
  (command || status !== "ok") &&
  outcomeBadge(status, details.exit_status, timed && command && duration);

/** The checkpoint that a step made, and what returning to it means. */
export function checkpointOf({ kind, details }) {
  if (details.way_back) return { id: details.way_back, verb: "Take this back" };
  const verb = kind === "abort" ? "Bring the changes back" : "Restore";
  return details.checkpoint && { id: details.checkpoint, verb };
}

function recordedOutput(project, step, signal) {
  const output = new Output();
  const holder = h("div");
  let after = 0;
  let destination = "history";
  poll(signal, 500, async () => {
    const events = await call("recorded", { project, command: step.command, after });
    for (const { id, kind, summary, details } of events) {
      after = id;
      destination = details.output ?? destination;
      if (kind !== "command.output") continue;
      if (!output.element.isConnected) fill(holder, output.element);
      if (details.dropped) output.remark(`${number(details.dropped)} bytes were not kept.`);
      output.add(details.stream, summary);
    }
    if (!output.element.firstChild) fill(holder, h("p.faint", NO_OUTPUT[destination]));
    if (events.length) return "more";
    return step.status === "running" ? undefined : "done";
  });
  return [h("h3", "Output"), holder];
}

export function stepDetail(project, step, actions, signal) {
  const { session, actor, details, paths } = step;
  const fact = (term, value) => value && [h("dt", term), h("dd", value)];
  const pathList = (title, some, link, dropped) => [
    h("h3", title),
    h(
      "ul.plain.mono",
      some.map((path) => h("li", link(path))),
      dropped && h("li.faint", `and ${number(dropped)} more`),
    ),
  ];
  const published = details.seq && href({ project, tab: "publications", item: details.seq });
  const link = (item) =>
    h("a", { href: published || href({ project, session, item }) }, oneLine(item));
  return [
    h("header.bar", h("h2.clip", titleOf(step)), badgeOf(step, true), h(".grow"), actions),
    details.error && banner("danger", sentence(details.error)),
    h(
      ".body.padded",
      h(
        "dl.facts",
        fact("When", when(step.time)),
        fact("By", oneLine(actor)),
        fact("Session", session),
        fact("Command", step.command && step.summary.length > 70 && h("code", step.summary)),
        fact("Directory", details.cwd !== "." && details.cwd),
        fact("Checkpoint", details.checkpoint && h("code", details.checkpoint)),
        fact("Publication", published && h("a", { href: published }, `#${details.seq}`)),
      ),
      step.command && recordedOutput(project, step, signal),
      details.conflicts?.length && pathList("Conflicts", details.conflicts, link),
      paths.length &&
        pathList(count(pathCount(step), "changed path"), paths, link, step.paths_dropped),
    ),
  ];
}
