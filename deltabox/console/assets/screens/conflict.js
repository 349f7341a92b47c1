// One conflict: base, ours and theirs, and the three ways to settle it.

import { bytes, call } from "../base/api.js";
import { h } from "../base/dom.js";
import { sentence, size } from "../base/format.js";
import { picture } from "../parts/binary.js";
import { pagedCode, plainLines } from "../parts/code.js";
import { paneHeader } from "../parts/comparison.js";
import { button, toast } from "../parts/controls.js";
import { editor, hasDraft } from "../parts/editor.js";
import { load } from "../parts/states.js";

const SIDES = { base: "where both started", ours: "this session", theirs: "the project now" };

async function sideBody(what, found) {
  if (found.missing) return h("p.none", found.missing);
  if (found.image) return h(".pictures", picture(await bytes("file_bytes", what), found.image));
  if (!found.rows) return h("p.none", `Binary, or too large to show: ${size(found.size)}`);
  const draw = (rows) => plainLines(rows, found.marks);
  const code = pagedCode(found, draw, (start) => call("view", { ...what, start }));
  requestAnimationFrame(() => code.querySelector(".marked")?.scrollIntoView({ block: "center" }));
  return code;
}

export function showConflict(pane, where, conflict, onSettled, editing = false) {
  const { path, detail, sessions = [] } = conflict;
  const id = [where, "merge", path];
  return load(pane, async () => {
    const sides = await call("conflict", { ...where, path });
    const shown = { ours: sides.ours.digest, theirs: sides.theirs.digest };
    const settle = async (side, version, text) => {
      const { notes } = await call("settle", { ...where, path, side, text, ...version });
      toast(`Settled ${path}`, { detail: notes.map(sentence).join("\n") });
    };
    const take = (side) => () => settle(side, shown).then(onSettled);
    const again = (edit) => showConflict(pane, where, conflict, onSettled, edit);
    let isSettled = false;
    const merging =
      (editing || hasDraft(id)) &&
      editor({
        id,
        text: sides.ours.text ?? "",
        version: shown,
        verb: "Save and settle",
        save: (text, version) => settle("ours", version, text).then(() => (isSettled = true)),
        close: () => (isSettled ? onSettled() : again(false)),
      });
    const columns = Object.entries(SIDES).map(async ([side, meaning]) =>
      h(
        `section.side.${side}`,
        { "aria-label": sentence(side) },
        h("h3", sentence(side), h("span.faint", meaning)),
        h(".body", await sideBody({ ...where, path, side }, sides[side])),
      ),
    );
    const choices = [
      typeof sides.ours.text === "string" &&
        button("Merge by hand", () => again(true), { key: "e" }),
      button("Keep ours", take("ours")),
      button("Take theirs", take("theirs")),
    ];
    const why = sentence(detail) + (sessions.length ? ` (${sessions.join(", ")})` : "");
    return [
      paneHeader(
        path,
        h("span.faint.grow.clip", { title: why }, why),
        merging ? merging.buttons : choices,
      ),
      h(".sides", await Promise.all(columns)),
      merging &&
        h("section.side.merged", h("h3", "Result", h("span.faint", "starts as ours")), merging.box),
    ];
  });
}
