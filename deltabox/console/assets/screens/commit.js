// The commit dialog: what will land, how, and a gate's output while it runs.

import { CallError, call } from "../base/api.js";
import { fill, h, oneLine } from "../base/dom.js";
import { poll } from "../base/poll.js";
import { ask, field, named, option } from "../parts/dialog.js";
import { Output } from "../parts/output.js";

const WAYS = {
  plain: "As it is",
  sync: "Merge others' work first",
  rebase: "Rebase its git commits",
  squash: "Squash into one git commit",
};

function landingFields({ gate, rebase }, isWhole) {
  const skip = gate && option(`Skip the project's gate: ${oneLine(gate)}`, "skip");
  if (!isWhole) return skip;
  const way = ([value, text]) =>
    h("option", { value, selected: rebase && value === "rebase" }, text);
  return h(
    "details",
    { open: Boolean(gate || rebase) },
    h("summary", "Rebase, gate or branch"),
    h("label.field", "Land it", h("select", { name: "how" }, Object.entries(WAYS).map(way))),
    field("Gate", "gate", { placeholder: "A command that must pass, such as make test" }),
    skip,
    field("Branch", "branch", { placeholder: "To publish there, and not to the checkout" }),
  );
}

/** Draw a commit's output until the function that this returns is called, and then the rest. */
function follow(id, holder) {
  const [output, watch] = [new Output(), new AbortController()];
  let cursor = 0;
  const read = async () => {
    const from = cursor;
    const { pieces, cursor: next } = await call("commit_output", { id, cursor });
    if (from !== cursor) return read();
    cursor = next;
    for (const [stream, text] of pieces)
      if (stream === "remark") output.remark(text);
      else output.add(stream, text);
  };
  fill(holder, output.element);
  poll(watch.signal, 300, read);
  return () => (watch.abort(), read());
}

/** `choice` has the `expect`, `paths` and `hunks` to send, and the `names` of what they cover. */
export async function askToCommit(where, choice, onResult) {
  const { expect, paths, hunks, label, names, unread } = choice;
  const defaults = await call("landing_defaults", where);
  const holder = h("div");
  let [id, isCancelled] = [null, false];
  const fields = [
    named("This publishes just these, as they were shown, or nothing", names),
    named("These have changed since you began to read", unread, "warning"),
    unread.length && option("Commit them unread", "unread", { required: true }),
    field("Message", "message", { placeholder: "Optional" }),
    landingFields(defaults, !paths),
    holder,
  ];
  const stop = () => {
    isCancelled = true;
    call("cancel_commit", { id }).catch(() => {}); // the commit's own answer tells how it went
  };
  const title = `Commit ${paths ? label : "all changes"}`;
  return ask({ title, fields, verb: "Commit", stop }, async (given) => {
    [id, isCancelled] = [crypto.randomUUID(), false];
    const { message, how, gate, branch, skip } = given;
    const terms = { message, how, gate: gate || null, branch: branch || null, default_gate: !skip };
    const result = await call("commit", {
      ...where,
      ...terms,
      id,
      expect,
      paths: paths?.length ? paths : null,
      hunks: hunks.length ? hunks : null,
    }).finally(follow(id, holder));
    if (result.cancelled) throw new CallError({ message: "cancelled: nothing was published" });
    if (isCancelled && result.committed)
      result.notes.unshift("It was too late to cancel. Publications can undo it.");
    await onResult(result);
  });
}
