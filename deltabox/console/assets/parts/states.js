// What a pane shows when it has nothing, is waiting, or has failed.

import { CallError } from "../base/api.js";
import { fill, h } from "../base/dom.js";
import { sentence } from "../base/format.js";
import { button } from "./controls.js";
import { icon } from "./icons.js";

export const empty = (glyph, title, text, ...more) =>
  h(".empty", h(".emblem", icon(glyph)), h("h3", title), text && h("p", text), more);

export const loading = () => h(".empty.loading", { role: "status" }, "Loading…");

export function failure(error, retry) {
  const state = empty(
    "alert",
    sentence(error.message),
    error.hint,
    retry && button("Try again", retry),
  );
  state.classList.add("failed");
  return state;
}

/** Fill a pane with what `build` makes. Of several under way, only the last one begun counts. */
export async function load(pane, build, retry = () => load(pane, build)) {
  const turn = (pane.turn = Symbol());
  const slow = setTimeout(() => pane.turn === turn && fill(pane, loading()), 250);
  let content;
  pane.inert = true; // what it still shows is not what the person has chosen
  try {
    content = await build();
  } catch (error) {
    if (!(error instanceof CallError)) throw error;
    content = failure(error, retry);
  } finally {
    clearTimeout(slow);
    if (pane.turn === turn) pane.inert = false;
  }
  if (pane.turn === turn) fill(pane, content).querySelector("[autofocus]")?.focus();
}
