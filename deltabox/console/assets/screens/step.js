// One step of the history: what it is called, and all that is known of it.

import { call } from "../base/api.js";
import { fill, h, oneLine } from "../base/dom.js";
import { checkpointName, count, number, sentence, when } from "../base/format.js";
import { poll } from "../base/poll.js";
import { href } from "../base/routes.js";
import { banner, button } from "../parts/controls.js";
import { showDialog } from "../parts/dialog.js";
import { Output, outcomeBadge } from "../parts/output.js";
import { Review } from "../parts/review.js";

const KINDS = {
  abort: ["close", "Discard"],
  "agent.done": ["check", "Finished"],
  "agent.prompt": ["flag", "Prompt"],
  "agent.tool": ["commands", "Step"],
  allow: ["lock", "Allow"],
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
const OVERLAPPED =
  "Other commands ran in the session meanwhile, so it cannot be told which changed these paths.";
const NO_OUTPUT = {
  caller: "Its output went to the terminal or program that started it, and was not recorded.",
  log: "Its output goes to a log. The end of that is recorded when it stops.",
  history: "No output.",
};

export const glyphOf = (step) => (step.command ? "commands" : (KINDS[step.kind]?.[0] ?? "history"));

export function titleOf({ command, kind, summary, restored }) {
  if (kind === "restore") summary = restored ? checkpointName(restored) : "an earlier checkpoint";
  if (!command) return [h("strong", KINDS[kind]?.[1] ?? sentence(kind)), " ", oneLine(summary)];
  const [, quoted, bare] = /^\/bin\/sh -c (?:'([^]*)'|(\S+))$/.exec(summary) ?? [];
  return h("code", oneLine(quoted?.replaceAll(`'"'"'`, "'") ?? bare ?? summary));
}

export const pathCount = (step) => step.paths.length + step.paths_dropped;

export const badgeOf = ({ command, status, details, duration }, timed) =>
  (command || status !== "ok") &&
  outcomeBadge(status, details.exit_status, timed && command && duration);

/** The checkpoints around a step, each with what returning to it means. */
export function checkpointsOf({ kind, details: { way_back, before, checkpoint } }) {
  const verb = kind === "abort" ? "Restore to before it" : "Restore";
  const ways = before
    ? [
        ["Restore to before it", before],
        ["Restore to after it", checkpoint !== before && checkpoint],
      ]
    : [
        ["Take this back", way_back],
        [verb, checkpoint],
      ];
  return ways.filter(([, id]) => id);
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

async function showStepDiff(project, { session, summary, details }) {
  const between = { since: details.before, until: details.checkpoint };
  const listing = await call("step_diff", { project, session, ...between });
  const review = new Review({ main: false });
  const close = h("form", { method: "dialog" }, h("footer", h("button", "Close")));
  showDialog(oneLine(summary.slice(0, 200)), review.element, close);
  review.set(listing);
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
  const seq = details.seq ?? details.publication;
  const published = (path) => href({ project, tab: "publications", item: seq, path });
  const link = (item) =>
    h("a", { href: seq ? published(item) : href({ project, session, item }) }, oneLine(item));
  const changed = h("div");
  const listPaths = (some) => {
    const dropped = pathCount(step) - some.length;
    const all = async () =>
      listPaths(await call("event_paths", { project, id: step.ended ?? step.id }));
    const list = pathList(count(pathCount(step), "changed path"), some, link, dropped);
    fill(changed, list, dropped && some === paths && button("List them all", all));
  };
  if (paths.length) listPaths(paths);
  const hasDiff = details.before && details.checkpoint && details.before !== details.checkpoint;
  const diff = hasDiff && button("What it did", () => showStepDiff(project, step));
  return [
    h("header.bar", h("h2.clip", titleOf(step)), badgeOf(step, true), h(".grow"), diff, actions),
    details.error && banner("danger", sentence(details.error)),
    details.overlapped && paths.length && banner("warning", OVERLAPPED),
    h(
      ".body.padded",
      h(
        "dl.facts",
        fact("When", when(step.time)),
        fact("By", oneLine(actor)),
        fact("Session", session),
        fact("Command", step.command && step.summary.length > 70 && h("code", step.summary)),
        fact("Directory", details.cwd !== "." && details.cwd),
        fact("Landing", details.landing),
        fact("Publication", seq && h("a", { href: published() }, `#${seq}`)),
      ),
      step.command && recordedOutput(project, step, signal),
      details.conflicts?.length && pathList("Conflicts", details.conflicts, link),
      changed,
    ),
  ];
}
