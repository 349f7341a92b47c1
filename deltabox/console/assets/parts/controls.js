// Buttons, and the toasts that tell how they went.

import { CallError } from "../base/api.js";
import { h } from "../base/dom.js";
import { number, sentence } from "../base/format.js";
import { icon } from "./icons.js";

const TOAST_MS = 8000;
const MAX_TOASTS = 3;

/** It ignores clicks while `action` runs, and shows its failure. `key` is its shortcut. */
export function button(label, action, { look = "", key, glyph, bare, ...attributes } = {}) {
  const onclick = async () => {
    if (element.ariaBusy) return;
    element.ariaBusy = "true";
    try {
      await attempt(action);
    } finally {
      element.ariaBusy = null;
    }
  };
  const title = key ? `${label} (${key})` : bare && label;
  const naming = { title, "aria-label": bare && label, "data-key": key };
  const element = h(
    `button.${look}`,
    { type: "button", onclick, ...naming, ...attributes },
    glyph && icon(glyph),
    !bare && label,
  );
  return element;
}

export async function attempt(action) {
  try {
    await action();
  } catch (error) {
    if (!(error instanceof CallError)) throw error;
    toast(sentence(error.message), { detail: error.hint, failed: true });
  }
}

/** A failure, or a toast that `stays`, is there until it is dismissed. */
export function toast(text, { detail, failed, stays = failed, undo } = {}) {
  const dismiss = () => element.remove();
  const element = h(
    `.toast.${failed ? "failed" : ""}`,
    { role: failed ? "alert" : "status" },
    icon(failed ? "alert" : "check"),
    h(".grow", h("strong", text), detail && h("p", detail)),
    undo && button("Undo", () => undo().then(dismiss)),
    button("Dismiss", dismiss, { look: "quiet", glyph: "close", bare: true }),
  );
  const toasts = document.getElementById("toasts");
  toasts.append(element);
  if (toasts.children.length > MAX_TOASTS) toasts.firstChild.remove();
  if (!stays) setTimeout(dismiss, TOAST_MS * (undo ? 2 : 1));
}

export const lineCounts = ([added, removed]) =>
  h("span.counts", h("span.added", `+${number(added)}`), h("span.deleted", `−${number(removed)}`));

export const badge = (text, tone = "") => h(`span.badge.${tone}`, text);

export const banner = (tone, text, ...actions) =>
  h(`.banner.${tone}`, icon(tone === "note" ? "sync" : "alert"), h("span.grow", text), actions);
