// One changed file, or one change in git.

import { bytes, call } from "../base/api.js";
import { fill, h, oneLine } from "../base/dom.js";
import { size } from "../base/format.js";
import { picture } from "./binary.js";
import { diffLines, pagedCode } from "./code.js";
import { badge, banner, button, lineCounts } from "./controls.js";
import { empty, load } from "./states.js";

export const paneHeader = (path, ...rest) =>
  h("header.bar", h("h2.path", { title: oneLine(path) }, oneLine(path)), rest);

function remarks({ old, new: now, similarity, xattrs = [] }) {
  const either = now ?? old;
  const usual = { file: "0644", directory: "0755" }[now?.type];
  return [
    similarity < 100 && `${similarity}% similar`,
    old && now && old.type !== now.type
      ? `${old.type} → ${now.type}`
      : either.type !== "file" && either.type,
    old && old.type === now?.type
      ? old.mode !== now.mode && `mode ${old.mode} → ${now.mode}`
      : usual && now.mode !== usual && `mode ${now.mode}`,
    ...xattrs.map((name) => `attribute ${name}`),
  ].filter(Boolean);
}

async function binaryBody(what, found) {
  const sides = ["old", "new"].map(async (side, n) => {
    const type = found.images[n];
    return (
      type && picture(await bytes("diff_bytes", { ...what, side }), type, n ? "After" : "Before")
    );
  });
  if (found.images.some(Boolean)) return h(".pictures", await Promise.all(sides));
  const sizes = [found.old, found.new].map((side) => (side ? size(side.size ?? 0) : "nothing"));
  return empty("file", "Binary, or too large to show", sizes.join(" → "));
}

/** `review` has the `diff`, a way to `reload` it, and perhaps a `reading` and ticks for hunks. */
export function showComparison(pane, review, file, whole = false) {
  const { diff, reload } = review;
  const what = { diff, index: file.index, whole };
  const build = async () => {
    const found = await call("compare", what);
    const body = h(".body");
    const hasBothSides = found.rows?.length > 0 && found.old && found.new;
    const draw = () => {
      const split = localStorage.getItem("split") === "true";
      layout.ariaPressed = split;
      const mark = review.reading?.marker(file);
      const isEdit =
        file.kind === "modified" && [found.old, found.new].every((s) => s.type === "file");
      const tick = (header) => isEdit && !whole && review.hunkTick(file, header);
      const lines = (rows) => (mark?.(rows), diffLines(rows, split && hasBothSides, tick));
      fill(
        body,
        pagedCode(found, lines, (start) => call("compare", { ...what, start })),
      );
    };
    const switchLayout = () => {
      localStorage.setItem("split", layout.ariaPressed !== "true");
      draw();
    };
    const layout = button("Side by side", switchLayout, { key: "s" });
    const extent = button("Whole file", () => showComparison(pane, review, file, !whole), {
      key: "w",
      "aria-pressed": String(whole),
    });
    if (!found.rows) fill(body, await binaryBody(what, found));
    else if (found.rows.length) draw();
    else
      fill(
        body,
        empty(
          "file",
          "No lines changed",
          "It is empty, or only its name, mode or attributes are new.",
        ),
      );
    return [
      paneHeader(
        file.from ? `${file.from} → ${file.path}` : file.path,
        found.rows?.length && lineCounts(found.lines),
        remarks(found).map((remark) => badge(remark)),
        h(".grow"),
        hasBothSides && h(".segments", extent, layout),
      ),
      file.unread &&
        banner("warning", "This has changed since you began to read. New lines are marked."),
      found.held_back && banner("warning", `A commit leaves this pending: ${found.held_back}`),
      found.base_lost &&
        banner("warning", "The old content is gone, so every line shows as added."),
      body,
    ];
  };
  return load(pane, build, reload);
}

function hunkRows({ old_start, old_count, new_start, new_count, lines }) {
  const header = `@@ -${old_start},${old_count} +${new_start},${new_count} @@`;
  let [old, now] = [old_start, new_start];
  const row = ([sign], text) => ({
    sign,
    old: sign === "+" ? 0 : old++,
    new: sign === "-" ? 0 : now++,
    spans: [[text, ""]],
  });
  return [
    { sign: "@", spans: [[header, ""]] },
    ...lines.map((line) => row(line, line.slice(1).replace(/\n$/, ""))),
  ];
}

/** A change that the session's commits or its index hold, and its files do not. */
export function committedFile({ path, kind, commit, old_mode, new_mode, hunks }) {
  const where = commit
    ? `commit ${commit.id.slice(0, 8)} (${oneLine(commit.subject)})`
    : "the index";
  const rows = hunks?.flatMap(hunkRows);
  const page = (start) => ({ rows: rows.slice(start, start + 2000), total: rows.length });
  const isNewMode = new_mode && new_mode !== (old_mode ?? "100644");
  return [
    paneHeader(path, badge(kind), isNewMode && badge(`mode ${new_mode}`)),
    banner("note", `This change is in ${where}, and not among the session's changed files.`),
    h(
      ".body",
      rows
        ? pagedCode(page(0), (some) => diffLines(some, false), page)
        : empty("file", "Binary, or too large to show", ""),
    ),
  ];
}

export function gitChange({ repository, kind, name, before, after, commits, held_back }) {
  const fact = (term, value) => value && [h("dt", term), h("dd.mono", value)];
  const commit = ({ id, subject }) =>
    h("li", h("code.faint", id.slice(0, 8)), " ", oneLine(subject));
  return [
    paneHeader(name, badge(`git ${kind}`)),
    held_back && banner("warning", `A commit leaves this pending: ${held_back}`),
    h(
      ".body.padded",
      h("dl.facts", fact("Repository", repository), fact("Before", before), fact("After", after)),
      commits.length && [h("h3", "New commits"), h("ul.plain", commits.map(commit))],
    ),
  ];
}
