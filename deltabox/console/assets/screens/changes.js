// Reviewing a session's pending changes, and deciding on them.
//
// The diff never changes under the reader. A banner says when the session has moved on, and a
// commit carries the digest of the diff that is shown.

import { call } from "../base/api.js";
import { fill, h, refill } from "../base/dom.js";
import { count } from "../base/format.js";
import { poll } from "../base/poll.js";
import { href, remember } from "../base/routes.js";
import { onWorld, refreshWorld, statusOf } from "../base/world.js";
import { banner, button, toast } from "../parts/controls.js";
import { ask, field } from "../parts/dialog.js";
import { Review } from "../parts/review.js";
import { empty, failure, loading } from "../parts/states.js";
import { showConflict } from "./conflict.js";

const filesIn = (items) => items.reduce((sum, item) => sum + (item.count ?? 1), 0);
const isEmpty = ({ files, folds, git }) => !(files.length + folds.length + git.length);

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
      showConflict: (pane, conflict) =>
        showConflict(pane, where, conflict, () => this.settled(conflict)),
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

  /** What the buttons act on: the ticked files, else everything. */
  choice() {
    const ticked = [...this.review.chosen.values()];
    if (!ticked.length) return { paths: null, label: "all" };
    const paths = ticked.flatMap((item) => (item.from ? [item.from, item.path] : [item.path]));
    return { paths, label: count(filesIn(ticked), "file") };
  }

  drawBars() {
    const { listing, outdated } = this;
    const behind = statusOf(this.where)?.behind;
    const conflicts = listing ? this.allConflicts() : [];
    const canMerge = conflicts.some(({ unresolved }) => !unresolved);
    const sync = (label) => button(label, () => this.sync());
    refill(this.banners, [outdated, behind, conflicts.length, canMerge], () => [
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
    const { label } = this.choice();
    const total = filesIn([...listing.files, ...listing.folds]);
    refill(this.toolbar, [listing.digest, label], () => [
      h("strong", count(total, "changed file")),
      h("code.faint.grow", { title: listing.digest }, listing.digest.slice(0, 19)),
      button(`Discard ${label}`, () => this.discard(), { key: "d" }),
      button(`Commit ${label}`, () => this.commit(), { look: "primary", glyph: "check", key: "c" }),
    ]);
  }

  commit() {
    const { paths, label } = this.choice();
    const expect = this.listing.digest;
    const text = "This publishes to the project exactly what the diff shows, or nothing.";
    const fields = [field("Message", "message", { placeholder: "Optional" })];
    return ask(
      { title: `Commit ${paths ? label : "all changes"}`, text, fields, verb: "Commit" },
      async ({ message }) => {
        const result = await call("commit", { ...this.where, expect, paths, message });
        await this.report(
          result,
          result.committed ? `Committed as publication ${result.seq}` : "Nothing was published",
        );
      },
    );
  }

  async sync() {
    const result = await call("sync", this.where);
    const taken = result.refused ? 0 : result.merged.length + result.fast_forwarded.length;
    await this.report(result, `Took in ${count(taken, "file")}`);
  }

  async report(result, success) {
    this.conflicts = result.refused ? result.conflicts : [];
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

  discard() {
    const { paths, label } = this.choice();
    const title = `Discard ${paths ? label : "all changes"}?`;
    const text = "A checkpoint is taken first, so you can bring them back from the history.";
    return ask({ title, text, verb: "Discard", dangerous: true }, async () => {
      const { count: discarded, checkpoint } = await call("discard", { ...this.where, paths });
      const isCovered = ({ path }) =>
        paths?.some((each) => `${path}/`.startsWith(`${each}/`)) ?? true;
      this.conflicts = this.conflicts.filter((conflict) => !isCovered(conflict));
      await this.reload();
      const undo = () => call("restore", { ...this.where, checkpoint }).then(() => this.reload());
      toast(`Discarded ${count(discarded, "change")}`, { undo: checkpoint && undo });
    });
  }

  settled({ path }) {
    this.conflicts = this.conflicts.filter((conflict) => conflict.path !== path);
    return this.reload();
  }
}
