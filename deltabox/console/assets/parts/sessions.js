// Starting, forking and stopping sessions, and showing their state.

import { call } from "../base/api.js";
import { h } from "../base/dom.js";
import { count } from "../base/format.js";
import { currentRoute, go } from "../base/routes.js";
import { refreshWorld, statusOf, world } from "../base/world.js";
import { toast } from "./controls.js";
import { ask, field } from "./dialog.js";

export const stateOf = (status) => (status.error ? "damaged" : status.state);

export const stateDot = (status) => h(`span.dot.${stateOf(status)}`, { title: stateOf(status) });

const nameField = () =>
  field("Name", "name", { placeholder: "Leave empty for a fresh one", autofocus: true });

async function announce({ session, notices }) {
  await refreshWorld();
  toast(`Started ${session}`, { detail: notices.join("\n"), stays: notices.length > 0 });
}

export function startSession(project) {
  const roots = (world.projects ?? []).map(({ root }) => root);
  const fields = [
    field("Project directory", "project", {
      value: project ?? roots[0],
      required: true,
      list: "roots",
    }),
    h(
      "datalist",
      { id: "roots" },
      roots.map((value) => h("option", { value })),
    ),
    nameField(),
  ];
  return ask({ title: "Start a session", fields, verb: "Start" }, async (given) =>
    announce(await call("start", { project: given.project, name: given.name || null })),
  );
}

export function forkSession(where) {
  const text = "The fork starts with the same changes and policy, and then goes its own way.";
  return ask(
    { title: `Fork ${where.session}`, text, fields: [nameField()], verb: "Fork" },
    async (given) => announce(await call("fork", { ...where, name: given.name || null })),
  );
}

export async function stopSession(where) {
  await refreshWorld();
  const { pending, changed, running = [], error } = statusOf(where) ?? {};
  const force = Boolean(pending || error);
  const work = changed ? `pending work in ${count(changed, "file")}` : "pending work";
  const text = [
    running.length ? `This ends ${count(running.length, "running command")}.` : "",
    force ? `Its ${work} will be lost, and that cannot be undone.` : "It has nothing pending.",
  ].join(" ");
  const verb = force ? "Stop and lose the work" : "Stop";
  return ask({ title: `Stop ${where.session}?`, text, verb, dangerous: force }, async () => {
    await call("stop", { ...where, force });
    await refreshWorld();
    if (currentRoute().session === where.session) go({});
    toast(`Stopped ${where.session}`);
  });
}
