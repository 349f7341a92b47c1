// A diff to read: its files on one side, and the one under the cursor on the other.

import { call } from "../base/api.js";
import { fill, h, oneLine } from "../base/dom.js";
import { baseName, count, parentOf } from "../base/format.js";
import { committedFile, gitChange, paneHeader, showComparison } from "./comparison.js";
import { attempt, button } from "./controls.js";
import { icon } from "./icons.js";
import { List } from "./list.js";
import { empty, load } from "./states.js";

const keyOf = (item) => [item.type, item.repository, item.commit?.id, item.path].join(" ");

export class Review {
  chosen = new Map(); // by key
  #opened = new Map(); // an ignored directory's files, while it is unfolded
  #top = [];

  /** With `onChoice`, files can be ticked. `showConflict(pane, item)` draws a conflict's pane. */
  constructor({ reload, onChoice, onSelect, showConflict, main }) {
    Object.assign(this, { reload, onChoice, showConflict });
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

  /** The cursor and the ticks stay on the files that are still there. */
  set(listing, conflicts = [], wanted = this.list.current?.path) {
    this.diff = listing.diff;
    this.#opened.clear();
    const as = (type) => (item) => ({ ...item, type });
    this.#top = [
      ...conflicts.map(as("conflict")),
      ...listing.files.map(as("file")),
      ...listing.folds.map(as("fold")),
      ...listing.git.map((change) => ({ ...change, type: "git", path: change.name })),
      ...listing.committed.map(as("committed")),
    ];
    const still = this.#top.filter((item) => this.chosen.has(keyOf(item)));
    this.chosen = new Map(still.map((item) => [keyOf(item), item]));
    this.#arrange();
    const { items } = this.list;
    const isWanted = (item) =>
      item.path === wanted && (!conflicts.length || item.type === "conflict");
    const first = items.find(isWanted) ?? items[0];
    if (first) this.list.select(first);
    else fill(this.pane);
  }

  #arrange() {
    const text = this.filter.value.toLowerCase();
    const all = this.#top.flatMap((item) => [item, ...(this.#opened.get(item) ?? [])]);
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
    if (!this.chosen.delete(keyOf(item))) this.chosen.set(keyOf(item), item);
    this.list.redraw();
    this.onChoice();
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
      note && h(`span.aside.${type === "conflict" ? "deleted" : ""}`, note),
    ];
  }

  #show(item) {
    if (item.type === "file") return showComparison(this.pane, this.diff, item, this.reload);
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
