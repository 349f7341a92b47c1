// A diff to read: its files on one side, and the one under the cursor on the other.

import { call } from "../base/api.js";
import { h, oneLine } from "../base/dom.js";
import { baseName, count, isWithin, parentOf } from "../base/format.js";
import { committedFile, gitChange, paneHeader, showComparison } from "./comparison.js";
import { attempt, badge, button } from "./controls.js";
import { icon } from "./icons.js";
import { List } from "./list.js";
import { keyOf } from "./reading.js";
import { empty, load } from "./states.js";

export const pathsOf = (item) => (item.from ? [item.from, item.path] : [item.path]);

/** A path, and every directory above it. */
const lineage = (path) => (path ? [path, ...lineage(parentOf(path))] : ["."]);

/** What a dialog calls an item. */
export function nameOf({ type, path, from, count: files, commit }) {
  if (type === "fold") return `${path}/ (${count(files, "file")})`;
  if (type === "git") return `git: ${path}`;
  if (type === "committed")
    return `${path}, ${commit ? `in commit ${commit.id.slice(0, 8)}` : "staged"}`;
  return from ? `${from} → ${path}` : path;
}

export class Review {
  chosen = new Map(); // by key
  hunks = new Map(); // the ticked ones, each as a commit names it, with its file
  items = [];
  #opened = new Map(); // an ignored directory's files, while it is unfolded

  /**
   * With `onChoice`, files can be ticked. `showConflict(pane, item)` draws a conflict's pane, and
   * `absent(path)` that of a path which the diff lacks. `reading` points out what is new.
   */
  constructor({ reload, onChoice, onSelect, showConflict, absent, reading, main }) {
    Object.assign(this, { reload, onChoice, showConflict, absent, reading });
    this.pane = h("section.pane");
    this.filter = h("input", {
      type: "search",
      placeholder: "Filter files",
      "aria-label": "Filter files",
      "data-key": "/",
      onclick: () => this.filter.focus(),
      oninput: () => this.#arrange(),
    });
    this.list = new List({
      label: "Changed files",
      height: 30,
      main,
      key: keyOf,
      row: (item) => this.#row(item),
      onSelect: (item) => {
        onSelect?.(item);
        this.#show(item);
      },
      onOpen: (item) => item.type === "fold" && attempt(() => this.#toggleFold(item)),
    });
    const chooser =
      onChoice &&
      button("Choose", () => this.#choose(this.list.current), { key: "x", hidden: true });
    const side = h("aside", h(".bar", this.filter, chooser), this.list.element);
    this.element = h(".columns", side, this.pane);
  }

  /** The cursor and the ticks stay on the files that are still there. A link names what is `wanted`. */
  set(listing, conflicts = [], wanted = null) {
    const current = this.list.current?.path;
    this.diff = listing.diff;
    this.#opened.clear();
    const as = (type) => (item) => ({ ...item, type });
    const changes = [
      ...listing.files.map(as("file")),
      ...listing.folds.map(as("fold")),
      ...listing.git.map((change) => ({ ...change, type: "git", path: change.name })),
      ...listing.committed.map(as("committed")),
    ];
    this.reading?.compare(changes);
    this.items = [...conflicts.map(as("conflict")), ...changes];
    const still = this.items.filter((item) => this.chosen.has(keyOf(item)));
    this.chosen.clear();
    this.hunks.clear();
    this.#spread(still, true);
    this.#arrange();
    if (wanted) return attempt(() => this.reveal(wanted));
    const { items } = this.list;
    const isCurrent = (item) =>
      item.path === current && (!conflicts.length || item.type === "conflict");
    const first = items.find(isCurrent) ?? items[0];
    if (first) this.list.select(first);
    else load(this.pane, () => []);
  }

  /** Show a path's change, and never another's in its place. */
  async reveal(path) {
    this.filter.value = "";
    const fold = this.items.find((item) => item.type === "fold" && isWithin(path, item.path));
    if (fold && fold.path !== path && !this.#opened.has(fold)) await this.#toggleFold(fold);
    this.#arrange();
    const find = (test) => this.list.items.find((item) => pathsOf(item).some(test));
    const found = find((each) => each === path) ?? find((each) => isWithin(each, path));
    if (found) return this.list.select(found);
    const title = `${oneLine(path)} is not among these changes`;
    return load(this.pane, () => empty("file", title, "", this.absent?.(path)));
  }

  /** Draw the rows and the pane again, after a change to what is ticked or unread. */
  redraw() {
    this.list.redraw();
    if (this.list.current?.type === "file") this.#show(this.list.current);
  }

  /** The box that ticks the hunk under this header. */
  hunkTick(file, header) {
    if (!this.#canChoose(file)) return;
    const span = /\+(\S+)/.exec(header)[1];
    const name = `${file.path}:${span}`;
    const isWhole = this.chosen.has(keyOf(file));
    const onchange = () => {
      if (!this.hunks.delete(name)) this.hunks.set(name, file);
      this.list.redraw();
      this.onChoice();
    };
    const state = { checked: isWhole || this.hunks.has(name), disabled: isWhole };
    return h("input", {
      type: "checkbox",
      "aria-label": `Choose hunk ${span}`,
      ...state,
      onchange,
    });
  }

  #arrange() {
    const text = this.filter.value.toLowerCase();
    const all = this.items.flatMap((item) => [item, ...(this.#opened.get(item) ?? [])]);
    this.list.set(all.filter((item) => item.path.toLowerCase().includes(text)));
  }

  async #toggleFold(fold) {
    if (!this.#opened.delete(fold)) {
      const files = await call("unfold", { diff: this.diff, directory: fold.path });
      this.#opened.set(
        fold,
        files.map((file) => ({ ...file, type: "file", folded: true })),
      );
    }
    this.#arrange();
  }

  #canChoose = (item) =>
    this.onChoice && (item?.type === "fold" || (item?.type === "file" && !item.folded));

  #choose(item) {
    if (!this.#canChoose(item)) return;
    this.#spread([item], !this.chosen.has(keyOf(item)));
    this.redraw();
    this.onChoice();
  }

  /** Tick items and all that they cover, or untick them and all that covers them. */
  #spread(items, isOn) {
    let rest = this.items.filter(
      (item) => this.#canChoose(item) && this.chosen.has(keyOf(item)) !== isOn,
    );
    for (let due = items; due.length; ) {
      for (const item of due)
        if (isOn) this.chosen.set(keyOf(item), item);
        else this.chosen.delete(keyOf(item));
      rest = rest.filter((item) => this.chosen.has(keyOf(item)) !== isOn);
      const paths = due.flatMap(pathsOf);
      const [tops, above] = [new Set(paths), new Set(paths.flatMap(lineage))];
      const isReached = (path) =>
        isOn ? lineage(path).some((up) => tops.has(up)) : above.has(path);
      due = rest.filter((item) => pathsOf(item).some(isReached));
    }
    for (const [name, file] of this.hunks)
      if (this.chosen.has(keyOf(file))) this.hunks.delete(name);
  }

  #row(item) {
    const { type, path } = item;
    const tick = h("input", {
      type: "checkbox",
      tabindex: -1,
      checked: this.chosen.has(keyOf(item)),
      "aria-label": `Choose ${oneLine(path)}`,
      onchange: () => this.#choose(item),
    });
    tick.indeterminate = [...this.hunks.values()].includes(item);
    const marks = {
      file: () => h(`span.kind.${item.kind}`, { title: item.kind }, item.kind[0].toUpperCase()),
      fold: () => h("span.kind", icon(this.#opened.has(item) ? "open" : "closed")),
      git: () => h("span.kind", icon("fork")),
      committed: () => h("span.kind", icon("fork")),
      conflict: () => h("span.kind.deleted", icon("alert")),
    };
    const note = {
      fold: count(item.count ?? 0, "file"),
      git: "git",
      committed: item.commit ? `only in ${item.commit.id.slice(0, 8)}` : "only staged",
      conflict: "conflict",
    }[type];
    return [
      this.#canChoose(item) ? tick : (this.onChoice || item.folded) && h("span.no-tick"),
      marks[type](),
      h(
        "span.grow.clip",
        { title: oneLine(path) },
        oneLine(baseName(path)) + (type === "fold" ? "/ " : " "),
        h("span.directory", oneLine(parentOf(path))),
      ),
      item.unread && badge("new", "warn"),
      note && h(`span.aside.${type === "conflict" ? "deleted" : ""}`, note),
    ];
  }

  #show(item) {
    if (item.type === "file") return showComparison(this.pane, this, item);
    if (item.type === "conflict") return this.showConflict(this.pane, item);
    if (item.type === "git") return load(this.pane, () => gitChange(item));
    if (item.type === "committed") return load(this.pane, () => committedFile(item));
    const text = "git ignores this directory, so it is folded. It is published like the rest.";
    const unfold = button("Fold or unfold", () => this.#toggleFold(item));
    return load(this.pane, () => [
      paneHeader(`${item.path}/`),
      empty("files", count(item.count, "changed file"), text, unfold),
    ]);
  }
}
