// Reviewing a session's pending changes, and deciding on them.
//
// A banner says when the session has moved on, and what a later diff adds is marked as unread.
// A commit or a discard carries the identity of the session and the digest of what is shown.

import { call } from "../base/api.js";
import { fill, h, oneLine, refill } from "../base/dom.js";
import { count, isWithin } from "../base/format.js";
import { poll } from "../base/poll.js";
import { href, remember } from "../base/routes.js";
import { onWorld, refreshWorld, statusOf } from "../base/world.js";
import { banner, button, toast } from "../parts/controls.js";
import { ask, named } from "../parts/dialog.js";
import { readingOf } from "../parts/reading.js";
import { Review, nameOf, pathsOf } from "../parts/review.js";
import { empty, failure, loading } from "../parts/states.js";
import { askToCommit } from "./commit.js";
import { showConflict } from "./conflict.js";

const GIT_STAYS =
  "The session has changes in git. A file that it has staged or committed stays there, and lands " +
  "when you commit all. Take it out with git, or discard all.";

const filesIn = (items) => items.reduce((sum, item) => sum + (item.count ?? 1), 0);
const isEmpty = ({ files, folds, git }) => !(files.length + folds.length + git.length);

const few = (names) =>
  oneLine(names.slice(0, 3).join(", ")) + (names.length > 3 ? ` and ${names.length - 3} more` : "");

export const changes = (where, item, signal) => new Changes(where, item, signal).element;

class Changes {
  listing = null;
  outdated = false;
  conflicts = []; // as the last commit or sync reported them
  #loads = 0;

  constructor(where, item, signal) {
    Object.assign(this, { where, signal });
    this.review = new Review({
      reload: () => this.reload(),
      onChoice: () => this.drawBars(),
      onSelect: ({ path }) => signal.aborted || remember(path),
      reading: readingOf(where),
      absent: (item) =>
        h("a.button", { href: href({ ...where, tab: "files", item }) }, "Look for it in Files"),
      showConflict: (pane, conflict) =>
        showConflict(pane, this.pinned, conflict, {
          settled: () => this.settled(conflict),
          requireShown: () => this.narrow([conflict.path], "settled"),
        }),
    });
    [this.toolbar, this.banners, this.body] = [
      h(".bar.toolbar"),
      h(".banners"),
      h(".tab", loading()),
    ];
    this.element = [this.toolbar, this.banners, this.body];
    onWorld(signal, () => this.drawBars());
    this.reload(item).then(() => poll(signal, 1500, () => this.check()));
  }

  get pinned() {
    return { ...this.where, identity: this.listing?.identity };
  }

  async reload(wanted) {
    const turn = ++this.#loads;
    try {
      const [listing] = await Promise.all([call("pending", this.where), refreshWorld()]);
      if (turn !== this.#loads) return;
      Object.assign(this, { listing, outdated: false });
    } catch (error) {
      this.listing = null;
      fill(
        this.body,
        failure(error, () => this.reload()),
      );
      return this.drawBars();
    }
    if (isEmpty(this.listing)) {
      this.conflicts = [];
      const run = h(
        "a.button",
        { href: href({ ...this.where, tab: "commands" }) },
        "Run a command",
      );
      fill(
        this.body,
        empty("check", "Nothing is pending", "What this session changes will show here.", run),
      );
    } else if (!this.review.element.isConnected) {
      fill(this.body, this.review.element);
    }
    this.review.set(this.listing, this.allConflicts(), wanted);
    this.drawBars();
  }

  async check() {
    const shown = this.listing;
    if (!shown || this.outdated) return;
    const digest = await call("digest", this.where);
    if (shown !== this.listing || digest === shown.digest) return;
    if (isEmpty(shown)) return this.reload();
    this.outdated = true;
    this.drawBars();
  }

  allConflicts() {
    const known = new Set(this.conflicts.map(({ path }) => path));
    const others = (statusOf(this.where)?.unresolved ?? []).filter((path) => !known.has(path));
    const detail = "a sync could not merge it";
    return [...this.conflicts, ...others.map((path) => ({ path, detail, unresolved: true }))];
  }

  /** What the buttons act on: the ticked files and hunks, else everything. */
  choice() {
    const { chosen, items, hunks: parts } = this.review;
    const [ticked, hunks] = [[...chosen.values()], [...parts.keys()]];
    const isAll = !ticked.length && !hunks.length;
    const whole = isAll ? items.filter(({ type }) => type !== "conflict") : ticked;
    const touched = [...new Set([...whole, ...parts.values()])];
    const sizes = [
      ticked.length && count(filesIn(ticked), "file"),
      hunks.length && count(hunks.length, "hunk"),
    ];
    return {
      paths: isAll ? null : ticked.flatMap(pathsOf),
      hunks,
      touched,
      label: isAll ? "all" : sizes.filter(Boolean).join(" and "),
      names: [...whole.map(nameOf), ...hunks],
      unread: touched.filter((item) => item.unread).map(nameOf),
    };
  }

  narrow(paths, done) {
    return call("narrow", { ...this.pinned, diff: this.listing.diff, paths, done });
  }

  /** The choice, with the digest that stands for it. */
  async sealedChoice(done) {
    const choice = this.choice();
    const paths = choice.touched.flatMap(pathsOf);
    const expect = choice.paths ? await this.narrow(paths, done) : this.listing.digest;
    return { ...choice, expect };
  }

  showUnread() {
    const { items, list } = this.review;
    const later = items.slice(items.indexOf(list.current) + 1);
    return this.review.reveal([...later, ...items].find((item) => item.unread).path);
  }

  drawBars() {
    const { listing, outdated, review } = this;
    const unread = listing ? review.items.filter((item) => item.unread) : [];
    const acknowledge = () => {
      review.reading.acknowledge(review.items);
      review.redraw();
      this.drawBars();
    };
    const behind = statusOf(this.where)?.behind;
    const conflicts = listing ? this.allConflicts() : [];
    const canMerge = conflicts.some(({ unresolved }) => !unresolved);
    const sync = (label) => button(label, () => this.sync());
    refill(this.banners, [outdated, behind, conflicts.length, canMerge, unread.map(nameOf)], () => [
      unread.length &&
        banner(
          "warning",
          `Changed since you began to read: ${few(unread.map(nameOf))}`,
          button("Show the next", () => this.showUnread()),
          button("Mark as read", acknowledge),
        ),
      outdated &&
        banner(
          "note",
          "The session has changed since this diff was made.",
          button("Load the latest", () => this.reload(), { key: "r" }),
        ),
      conflicts.length
        ? banner(
            "danger",
            `${count(conflicts.length, "conflict")} must be settled before a commit.`,
            canMerge && sync("Merge what can be merged"),
          )
        : behind &&
          banner("note", `The project has ${count(behind, "newer publication")}.`, sync("Sync")),
    ]);
    this.toolbar.hidden = !listing || isEmpty(listing);
    if (this.toolbar.hidden) return;
    const { label, hunks } = this.choice();
    const total = filesIn([...listing.files, ...listing.folds]);
    refill(this.toolbar, [listing.digest, label], () => [
      h("strong", count(total, "changed file")),
      h("code.faint.grow", { title: listing.digest }, listing.digest.slice(0, 19)),
      !hunks.length && button(`Discard ${label}`, () => this.discard(), { key: "d" }),
      button(`Commit ${label}`, () => this.commit(), { look: "primary", glyph: "check", key: "c" }),
    ]);
  }

  async commit() {
    const where = this.pinned;
    await askToCommit(where, await this.sealedChoice("committed"), (result) =>
      this.report(
        result,
        result.committed ? `Committed as publication ${result.seq}` : "Nothing was published",
      ),
    );
  }

  async sync() {
    const result = await call("sync", this.pinned);
    const taken = result.refused ? 0 : result.merged.length + result.fast_forwarded.length;
    await this.report(result, `Took in ${count(taken, "file")}`);
  }

  async report(result, success) {
    this.conflicts = result.refused
      ? result.conflicts
      : result.held_back
          .filter(({ reason }) => reason === "conflict")
          .map((each) => ({ ...each, unresolved: true }));
    await this.reload();
    if (result.refused) return;
    const remarks = [
      ...result.held_back.map(({ path, detail }) => `Held back ${path}: ${detail}`),
      ...result.parked.map(
        ({ ref, kept_as }) => `${ref} had moved: the session's is kept as ${kept_as}`,
      ),
      ...result.running.map(
        (command) => `Still running, and its later writes stay pending: ${command}`,
      ),
      result.rewritten.length &&
        `The view's path became the project's in ${count(result.rewritten.length, "file")}`,
      ...result.notes,
    ].filter(Boolean);
    toast(success, { detail: remarks.join("\n"), stays: remarks.length > 0 });
  }

  async discard() {
    const where = this.pinned;
    const { paths, label, names, unread, expect } = await this.sealedChoice("discarded");
    const isCovered = ({ path }) => paths?.some((top) => isWithin(path, top)) ?? true;
    const title = `Discard ${paths ? label : "all changes"}?`;
    const text = "A checkpoint is taken first, so you can bring them back.";
    const fields = [
      named("This discards just these, as they were shown, or nothing", names),
      named("These have changed since you began to read", unread, "warning"),
      paths && this.listing.git.length && h("p.caution", GIT_STAYS),
    ];
    return ask({ title, text, fields, verb: "Discard", dangerous: true }, async () => {
      const { count: discarded, checkpoint } = await call("discard", { ...where, paths, expect });
      this.conflicts = this.conflicts.filter((conflict) => !isCovered(conflict));
      await this.reload();
      const inGit = this.review.items.filter(
        (item) => item.type === "committed" && isCovered(item),
      );
      const detail =
        inGit.length && `git still holds, and would publish: ${few(inGit.map(nameOf))}`;
      const undo = checkpoint && (() => this.undoDiscard(checkpoint, paths));
      toast(`Discarded ${count(discarded, "change")}`, { detail, stays: inGit.length > 0, undo });
    });
  }

  async undoDiscard(checkpoint, paths) {
    const { with_git } = await call("undo_discard", { ...this.where, checkpoint, paths });
    if (!paths && !with_git)
      toast("The files are back", {
        detail: "The session has worked on, so git's state stays as it is.",
      });
    await this.reload();
  }

  settled({ path }) {
    this.conflicts = this.conflicts.filter((conflict) => conflict.path !== path);
    return this.reload();
  }
}
