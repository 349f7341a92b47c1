// One timeline of what agents and people did, newest first.
//
// It holds every event between two ids, and only ever asks for what lies beyond them. So a
// dropped connection can neither skip an event nor repeat one.

import { call } from "../base/api.js";
import { fill, h, oneLine } from "../base/dom.js";
import { count, when } from "../base/format.js";
import { poll } from "../base/poll.js";
import { go } from "../base/routes.js";
import { attempt, button } from "../parts/controls.js";
import { icon } from "../parts/icons.js";
import { List } from "../parts/list.js";
import { empty, failure, loading } from "../parts/states.js";
import { chooseCheckpoint, confirmRestore, takeCheckpoint } from "./checkpoints.js";
import { badgeOf, checkpointsOf, glyphOf, pathCount, stepDetail, titleOf } from "./step.js";

export function history(where, path, signal) {
  const { project, session } = where;
  const query = { project, only: session ?? null, path };
  const commands = new Map(); // a command's start and end are one step
  let [oldest, newest, hasOlder, isFetching] = [null, null, false, false];
  let detail = new AbortController();
  signal.addEventListener("abort", () => detail.abort());

  const row = (step) => {
    const facts = [
      !session && step.session,
      oneLine(step.actor),
      pathCount(step) &&
        count(pathCount(step), "path") + (step.details.overlapped ? ", perhaps another's" : ""),
    ];
    return [
      h(
        `span.marker.${step.kind === "commit" && step.status === "ok" ? "published" : ""}`,
        icon(glyphOf(step)),
      ),
      h(
        ".grow",
        h(".clip.what", titleOf(step)),
        h(".clip.aside", facts.filter(Boolean).join(" · ")),
      ),
      step.status !== "ok" && badgeOf(step),
      h("span.aside", when(step.time)),
    ];
  };
  const show = (step) => {
    detail.abort();
    detail = new AbortController();
    const restore = ([verb, id]) =>
      button(verb, () => confirmRestore({ project, session: step.session }, id), { glyph: "undo" });
    fill(pane, stepDetail(project, step, checkpointsOf(step).map(restore), detail.signal));
  };
  const pane = h("section.pane");
  const list = new List({
    label: "History",
    height: 50,
    row,
    key: ({ id }) => id,
    onSelect: show,
    onEnd: () => attempt(older),
  });
  const columns = h(".columns.timeline", h("aside", list.element), pane);
  const body = h(".tab", loading());

  /** The steps that these events add, newest first. */
  function stepsOf(events) {
    const steps = [];
    for (const event of events) {
      const known = commands.get(event.command);
      if (!known) {
        steps.unshift(event);
        if (event.command) commands.set(event.command, event);
      } else if (event.kind === "command.ended") {
        Object.assign(known, event, {
          id: known.id,
          ended: event.id,
          time: known.time,
          details: { ...known.details, ...event.details },
        });
        if (known === list.current) show(known);
      }
    }
    return steps;
  }

  async function older() {
    if (!hasOlder || isFetching) return;
    isFetching = true;
    const page = await call("events", { ...query, before: oldest }).finally(
      () => (isFetching = false),
    );
    [oldest, hasOlder] = [page.first ?? oldest, page.more];
    list.set([...list.items, ...stepsOf(page.events)]);
  }

  async function newer() {
    const page = await call("events", { ...query, after: newest });
    const isFirst = newest === null;
    if (isFirst) [oldest, hasOlder] = [page.first, page.more];
    newest = page.last ?? newest ?? 0;
    const steps = stepsOf(page.events);
    if (page.events.length) list.set([...steps, ...list.items], steps.length);
    if (!list.items.length) {
      await older();
      fill(
        body,
        empty(
          "history",
          path ? `No step on record changed ${oneLine(path)}` : "Nothing has happened yet",
          "Commands, edits and commits show here as they happen.",
        ),
      );
    } else if (!columns.isConnected) {
      fill(body, columns);
      list.select(list.items[0]);
    }
    return page.more && !isFirst ? "more" : undefined;
  }

  poll(signal, 700, newer, (error) => void fill(body, failure(error)));
  const find = (item) => go({ ...where, tab: "history", item: item.replace(/\/+$/, "") });
  const search = h("input", {
    type: "search",
    value: path,
    placeholder: "Which steps changed this file or directory? Type its path, then Enter",
    "aria-label": "Search by path",
    "data-key": "/",
    onclick: () => search.focus(),
    oninput: () => search.value || find(""),
    onkeydown: ({ key }) => key === "Enter" && find(search.value),
  });
  const actions = session && [
    button("Restore…", () => chooseCheckpoint(where), { glyph: "undo" }),
    button("Take a checkpoint", () => takeCheckpoint(where), { glyph: "flag", key: "n" }),
  ];
  return [h(".bar.toolbar", h(".grow", search), actions), body];
}
