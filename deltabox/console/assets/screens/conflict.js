// One conflict: base, ours and theirs, and the ways to settle it.

import { bytes, call } from "../base/api.js";
import { h, oneLine } from "../base/dom.js";
import { count, sentence, size } from "../base/format.js";
import { href } from "../base/routes.js";
import { picture } from "../parts/binary.js";
import { pagedCode, plainLines } from "../parts/code.js";
import { paneHeader } from "../parts/comparison.js";
import { banner, button, toast } from "../parts/controls.js";
import { ask } from "../parts/dialog.js";
import { editor, hasDraft } from "../parts/editor.js";
import { readingOf } from "../parts/reading.js";
import { empty, load } from "../parts/states.js";

const SIDES = { base: "where both started", ours: "this session", theirs: "the project now" };
const MARKER = /^<{7} /gm;
const WHOLE =
  "Keeping a side keeps its whole file, and drops the other's edits, even those that would merge.";

const markersIn = (text) => [...text.matchAll(MARKER)].map(({ index }) => index);
const versionOf = ({ ours, theirs }) => ({ ours: ours.version, theirs: theirs.version });

async function sideBody(where, side, found) {
  const what = { ...where, side, path: found.path };
  if (found.missing) return h("p.none", found.missing);
  if (found.image) return h(".pictures", picture(await bytes("file_bytes", what), found.image));
  if (!found.rows) return h("p.none", `Binary, or too large to show: ${size(found.size)}`);
  const { marks = [], digest: expect } = found;
  const last = marks.reduce((most, [first, length]) => Math.max(most, first + length), 0);
  const page = (start) => call("view", { ...what, start, expect });
  const code = pagedCode(found, (rows) => plainLines(rows, marks), page);
  await code.reach(last);
  requestAnimationFrame(() => code.querySelector(".marked")?.scrollIntoView({ block: "center" }));
  return code;
}

function nextMarker(box) {
  const all = markersIn(box.value);
  const at = all.find((index) => index >= box.selectionEnd) ?? all[0];
  if (at === undefined) return toast("No conflict is left in the text");
  const line = box.value.slice(0, at).split("\n").length;
  box.focus();
  box.setSelectionRange(at, at + 7);
  box.scrollTop = (line - 3) * parseFloat(getComputedStyle(box).lineHeight);
}

function unfinishedInGit(where, { path, detail }) {
  const open = h("a.button", { href: href({ ...where, tab: "commands" }) }, "Run a command");
  const text = "Finish or abort it with git in the session, then commit again.";
  return [paneHeader(path), empty("fork", sentence(detail), text, open)];
}

/** `owner.settled()` follows a choice, and `owner.requireShown()` throws if the path has moved on. */
export function showConflict(pane, where, conflict, owner, editing = false) {
  const { path, detail, sessions = [], reason } = conflict;
  if (reason === "git") return load(pane, () => unfinishedInGit(where, conflict));
  const place = { ...where, tab: "changes", item: path };
  return load(pane, async () => {
    const read = () => call("conflict", { ...where, path });
    const sides = await read();
    const settle = async (side, version, text) => {
      const { notes, written } = await call("settle", { ...where, path, side, text, ...version });
      readingOf(where).typed(written);
      toast(`Settled ${oneLine(path)}`, { detail: notes.map(sentence).join("\n") });
    };
    const take = (side) => async () => {
      if (!sides.ours.version) await owner.requireShown(); // no digest stands for a directory
      await settle(side, versionOf(sides));
      await owner.settled();
    };
    const save = (text, version) => {
      const left = markersIn(text).length;
      if (!left || document.querySelector("dialog[open]")) return settle("ours", version, text);
      const title = `The text still has the markers of ${count(left, "conflict")}`;
      return ask({ title, verb: "Save it so", dangerous: true }, () => {}).then(
        (isWanted) => isWanted && settle("ours", version, text),
      );
    };
    const again = (edit) => showConflict(pane, where, conflict, owner, edit);
    const canMerge = sides.merged !== null;
    const merging =
      ((editing && canMerge) || hasDraft(place)) &&
      editor({
        place,
        text: sides.merged,
        version: versionOf(sides),
        verb: "Save and settle",
        save,
        latest: () => read().then((now) => ({ text: now.merged, version: versionOf(now) })),
        close: (isSaved) => (isSaved ? owner.settled() : again(false)),
      });
    const columns = Object.entries(SIDES).map(async ([side, meaning]) => {
      const { path: there = path } = sides[side];
      const remark = there === path ? meaning : `renamed it to ${oneLine(there)}`;
      return h(
        `section.side.${side}`,
        { "aria-label": sentence(side) },
        h("h3", sentence(side), h("span.faint", remark)),
        h(".body", await sideBody(where, side, sides[side])),
      );
    });
    const choices = [
      canMerge && button("Merge by hand", () => again(true), { key: "e" }),
      button("Keep ours", take("ours")),
      button("Take theirs", take("theirs")),
    ];
    const why = sentence(detail) + (sessions.length ? ` (${sessions.join(", ")})` : "");
    const result = () => [
      h(
        "h3",
        "Result",
        h(
          "span.faint.grow",
          `the merge has ${count(markersIn(sides.merged ?? "").length, "conflict")}`,
        ),
        button("Next conflict", () => nextMarker(merging.box), { look: "quiet" }),
      ),
      merging.box,
    ];
    return [
      paneHeader(path, h("span.faint.grow", why), merging ? merging.buttons : choices),
      canMerge && !merging && banner("note", WHOLE),
      h(".sides", await Promise.all(columns)),
      merging && h("section.side.merged", result()),
    ];
  });
}
