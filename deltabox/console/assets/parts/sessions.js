// Starting, forking and stopping sessions, and showing their state.

import { call } from "../base/api.js";
import { h, oneLine } from "../base/dom.js";
import { checkpointName, commandLine, count } from "../base/format.js";
import { currentRoute, go } from "../base/routes.js";
import { pinned, refreshWorld, world } from "../base/world.js";
import { button, toast } from "./controls.js";
import { ask, field, named, option, showDialog } from "./dialog.js";
import { draftsOf } from "./editor.js";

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
    h(
      "details",
      h("summary", "In a container"),
      field("Image", "image", { placeholder: "Such as node:22, or a Containerfile" }),
      option("With a browser to watch", "browser"),
    ),
  ];
  return ask({ title: "Start a session", fields, verb: "Start" }, async (given) => {
    const container = { image: given.image || null, browser: Boolean(given.browser) };
    await announce(
      await call("start", { project: given.project, name: given.name || null, ...container }),
    );
  });
}

export function forkSession(where) {
  const text = "The fork starts with the same changes and policy, and then goes its own way.";
  return ask(
    { title: `Fork ${where.session}`, text, fields: [nameField()], verb: "Fork" },
    async (given) => announce(await call("fork", { ...pinned(where), name: given.name || null })),
  );
}

export async function stopSession(where) {
  const shown = await call("before_stop", pinned(where));
  const { paths = [], git = [], checkpoints = [], running = [], damage, identity, seal } = shown;
  const work = [...paths, ...git.map((name) => `git: ${name}`)];
  const loses = Boolean(damage || (work.length && shown.private));
  const dangerous = loses || checkpoints.length > 0;
  const text = damage
    ? `It is damaged, so what it holds cannot be listed, and all of that will be lost: ${damage}`
    : !work.length && "It has nothing pending.";
  const fields = [
    shown.private
      ? named(`${count(work.length, "pending change")} will be lost for good`, work, "warning")
      : named("These stay in the project, and can no longer be discarded", work),
    named(
      "These checkpoints go, with all the work that only they hold",
      checkpoints.map(checkpointName).reverse(),
      "warning",
    ),
    named(
      "These commands end",
      running.map(({ argv }) => commandLine(argv)),
    ),
    named("Your unsaved text in these can no longer be saved", draftsOf(where), "warning"),
  ];
  const verb = loses ? "Stop and lose the work" : "Stop";
  return ask({ title: `Stop ${where.session}?`, text, fields, verb, dangerous }, async () => {
    await call("stop", { ...where, identity, shown: seal, force: Boolean(damage || work.length) });
    await refreshWorld();
    if (currentRoute().session === where.session) go({});
    toast(`Stopped ${where.session}`);
  });
}

export function showDenials(where, denials) {
  const row = ({ message, option, value }) => {
    const allow = async () => {
      await call("allow", { ...where, option, value });
      item.lastChild.replaceWith(h("span.faint", "Allowed"));
      await refreshWorld();
    };
    const item = h(
      "li",
      h("span.grow", oneLine(message)),
      option && button(`Allow ${oneLine(value)}`, allow),
    );
    return item;
  };
  const text = h(
    "p",
    "What you allow holds until the session ends. A path shows from its next command on.",
  );
  const close = h("footer", h("button", "Close"));
  const form = h(
    "form",
    { method: "dialog" },
    text,
    h("ul.plain.denials", denials.map(row)),
    close,
  );
  showDialog(`What ${where.session} was refused`, form);
}

export function forgetProject({ root, sessions }) {
  const names = sessions.map(({ name }) => name);
  const text = "Its log and history go too. If it has only moved, move it back instead.";
  const fields = [named("These sessions will be lost, with their work", names, "warning")];
  return ask(
    { title: `Remove ${oneLine(root)}?`, text, fields, verb: "Remove", dangerous: true },
    () => call("forget", { project: root, sessions: names }).then(refreshWorld),
  );
}
