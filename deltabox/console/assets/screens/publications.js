// A project's log: what each commit changed, and undoing it.

import { call } from "../base/api.js";
import { fill, h, oneLine } from "../base/dom.js";
import { count, sentence, when } from "../base/format.js";
import { poll } from "../base/poll.js";
import { currentRoute, remember } from "../base/routes.js";
import { attempt, badge, button, toast } from "../parts/controls.js";
import { ask, named } from "../parts/dialog.js";
import { List } from "../parts/list.js";
import { Review, nameOf } from "../parts/review.js";
import { empty, failure, load, loading } from "../parts/states.js";

const titleOf = ({ message }) => (message ? oneLine(message) : h("span.faint", "No message"));

export function publications({ project }, item, signal) {
  let isFetching = false;
  let wanted = currentRoute().path;
  const undoneBy = ({ seq }) =>
    list.items.find((later) => later.undoes === seq && !undoneBy(later));
  const row = (entry) => [
    h("span.seq", `#${entry.seq}`),
    h(
      ".grow",
      h(`.clip.what.${undoneBy(entry) ? "undone" : ""}`, titleOf(entry)),
      h(
        ".clip.aside",
        [entry.session, count(entry.changes, "path"), when(entry.time)].filter(Boolean).join(" · "),
      ),
    ),
  ];
  const undo = ({ seq, refs }, items) => {
    const text =
      "A new publication puts back what it replaced. It is refused if those files have changed since.";
    const fields = [
      named("These go back", items.map(nameOf)),
      named(
        "These branches go back too, unless they have moved since",
        refs.map(({ name }) => name),
      ),
      !refs.length &&
        h("p.caution", "Any git commits that landed with it stay: only files go back."),
    ];
    return ask(
      { title: `Undo publication ${seq}?`, text, fields, verb: "Undo", dangerous: true },
      async () => {
        const made = await call("undo", { project, seq });
        const text = made.seq ? `Undone, as publication ${made.seq}` : "There was nothing to undo";
        toast(text, { detail: made.notes.map(sentence).join("\n") });
        await newer();
        list.select(list.items[0]);
      },
    );
  };
  const show = (entry) => {
    if (!signal.aborted) remember(entry.seq);
    return load(pane, async () => {
      const listing = await call("published", { project, seq: entry.seq });
      const review = new Review({ reload: () => show(entry), main: false });
      review.set(listing, [], wanted);
      wanted = null;
      const reversal = undoneBy(entry);
      const action = reversal
        ? badge(`undone by #${reversal.seq}`)
        : button("Undo", () => undo(entry, review.items), { glyph: "undo" });
      return [
        h(
          "header.bar.toolbar",
          h("span.seq", `#${entry.seq}`),
          h("h2.grow.clip", titleOf(entry)),
          action,
        ),
        listing.files.length + listing.folds.length
          ? review.element
          : empty("fork", "No files changed", "This publication holds only changes in git."),
      ];
    });
  };
  const pane = h("section.pane");
  const list = new List({
    label: "Publications",
    height: 50,
    row,
    key: ({ seq }) => seq,
    onSelect: show,
    onEnd: () => attempt(older),
  });
  const columns = h(".columns.log", h("aside", list.element), pane);
  const body = h(".tab", loading());

  async function older() {
    const before = list.items.at(-1).seq;
    if (before === 1 || isFetching) return;
    isFetching = true;
    const entries = await call("log", { project, before }).finally(() => (isFetching = false));
    if (entries.length && list.items.at(-1).seq === before) list.set([...list.items, ...entries]);
  }

  async function newer() {
    const head = () => list.items[0]?.seq ?? 0;
    const entries = (await call("log", { project, after: head() || null })).filter(
      ({ seq }) => seq > head(),
    );
    if (entries.length) list.set([...entries, ...list.items], entries.length);
    if (!list.items.length) {
      fill(
        body,
        empty(
          "publications",
          "Nothing is published yet",
          "Each commit to this project is listed here, and can be undone.",
        ),
      );
    } else if (!columns.isConnected) {
      fill(body, columns);
      while (!isFetching && list.items.at(-1).seq > Math.max(Number(item), 1)) await older();
      list.select(list.items.find(({ seq }) => String(seq) === item) ?? list.items[0]);
    }
  }

  poll(signal, 1500, newer, (error) => void fill(body, failure(error)));
  return body;
}
