// Taking checkpoints, and returning to them.

import { call } from "../base/api.js";
import { h, oneLine } from "../base/dom.js";
import { when } from "../base/format.js";
import { toast } from "../parts/controls.js";
import { ask, field } from "../parts/dialog.js";

const TEXT = "The session's pending changes become what they were then. You can take this back.";
const UNLABELLED = {
  abort: "before a discard",
  command: "before a command",
  restore: "before a restore",
  review: "before a review",
};

async function restore(where, checkpoint) {
  const { way_back } = await call("restore", { ...where, checkpoint });
  const undo = () => call("restore", { ...where, checkpoint: way_back });
  toast(`Restored ${where.session} to checkpoint ${checkpoint}`, { undo });
}

export function takeCheckpoint(where) {
  const fields = [field("Label", "label", { placeholder: "Optional", maxlength: 200 })];
  return ask({ title: "Take a checkpoint", fields, verb: "Take" }, ({ label }) =>
    call("checkpoint", { ...where, label: label || null }),
  );
}

export const confirmRestore = (where, checkpoint) =>
  ask({ title: `Restore ${where.session}?`, text: TEXT, verb: "Restore" }, () =>
    restore(where, checkpoint),
  );

export async function chooseCheckpoint(where) {
  const all = await call("checkpoints", where);
  if (!all.length) return toast("This session has no checkpoints");
  const option = ({ id, label, time, reason }) =>
    h("option", { value: id }, `${when(time)} · ${oneLine(label ?? UNLABELLED[reason] ?? id)}`);
  const fields = [h("label.field", "Checkpoint", h("select", { name: "id" }, all.map(option)))];
  return ask({ title: `Restore ${where.session}`, text: TEXT, fields, verb: "Restore" }, ({ id }) =>
    restore(where, id),
  );
}
