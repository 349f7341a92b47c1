// Taking checkpoints, and returning to them.

import { call } from "../base/api.js";
import { h } from "../base/dom.js";
import { checkpointName } from "../base/format.js";
import { toast } from "../parts/controls.js";
import { ask, field, named } from "../parts/dialog.js";

export function takeCheckpoint(where) {
  const fields = [field("Label", "label", { placeholder: "Optional", maxlength: 200 })];
  return ask({ title: "Take a checkpoint", fields, verb: "Take" }, ({ label }) =>
    call("checkpoint", { ...where, label: label || null }),
  );
}

export async function confirmRestore(where, checkpoint) {
  const shown = await call("before_restore", { ...where, checkpoint });
  const { expect, identity, paths } = shown;
  const name = checkpointName(shown.checkpoint);
  const text = `Its files and git's state go back to “${name}”. You can take this back.`;
  const fields = [
    paths
      ? named("This replaces the session's", paths)
      : h("p", "That session has ended. It comes back, in place of any that has its name now."),
  ];
  return ask({ title: `Restore ${where.session}?`, text, fields, verb: "Restore" }, async () => {
    const { way_back } = await call("restore", { ...where, checkpoint, expect, identity });
    toast(`Restored ${where.session} to “${name}”`, {
      undo: () => confirmRestore(where, way_back),
    });
  });
}

export async function chooseCheckpoint(where) {
  const all = await call("checkpoints", where);
  if (!all.length) return toast("This session has no checkpoints");
  const choice = (each) => h("option", { value: each.id }, checkpointName(each));
  const select = h("select", all.map(choice));
  const fields = [h("label.field", "Checkpoint", select)];
  if (await ask({ title: `Restore ${where.session}`, fields, verb: "Next" }, () => {}))
    await confirmRestore(where, select.value);
}
