// Asking before acting.

import { CallError } from "../base/api.js";
import { fill, h, oneLine } from "../base/dom.js";
import { number, sentence } from "../base/format.js";
import { toast } from "./controls.js";

const MAX_NAMED = 1000;

export function showDialog(title, ...content) {
  const onclose = () => dialog.remove();
  const dialog = h("dialog", { "aria-label": title, onclose }, h("h2", title), content);
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

export const field = (label, name, attributes = {}) =>
  h(
    "label.field",
    label,
    h("input", { name, autocomplete: "off", spellcheck: "false", ...attributes }),
  );

export const option = (label, name, attributes = {}) =>
  h("label.option", h("input", { type: "checkbox", name, ...attributes }), label);

/** What an action will affect, under a heading. Nothing, if there are no names. */
export const named = (heading, names, tone = "") =>
  names.length > 0 &&
  h(
    `section.named.${tone}`,
    h("h3", heading),
    h(
      "ul.plain.mono",
      { tabindex: 0 },
      names.slice(0, MAX_NAMED).map((name) => h("li", oneLine(name))),
      names.length > MAX_NAMED && h("li.faint", `and ${number(names.length - MAX_NAMED)} more`),
    ),
  );

/**
 * Resolves once it is closed, with whether `action(values)` was done. If that fails, the dialog
 * stays open and says why. While it runs, Cancel calls `stop`, or says that it is too late.
 */
export function ask({ title, text, fields = [], verb, dangerous, stop }, action) {
  let isDone = false;
  const problem = h("p.problem", { role: "alert" });
  const confirm = h(`button.${dangerous ? "danger" : "primary"}`, verb);
  const oncancel = (event) => {
    event.preventDefault();
    if (!confirm.disabled) return dialog.close();
    fill(problem, stop ? "Stopping…" : "This has begun, and cannot be cancelled.");
    stop?.();
  };
  const cancel = h("button", { type: "button", onclick: oncancel }, "Cancel");
  const onsubmit = async (event) => {
    event.preventDefault();
    confirm.disabled = true;
    fill(problem);
    try {
      await action(Object.fromEntries(new FormData(event.target)));
      isDone = true;
      dialog.close();
    } catch (error) {
      if (!(error instanceof CallError)) throw error;
      const [first, ...rest] = sentence(error.message).split("\n");
      const detail = [...rest, error.hint].filter(Boolean).join("\n");
      fill(problem, h("strong", `${first}.\n`), detail).scrollIntoView({ block: "nearest" });
      if (!dialog.open) toast(first, { detail, failed: true });
    } finally {
      confirm.disabled = false;
    }
  };
  const footer = h("footer", cancel, confirm);
  const form = h("form", { onsubmit }, text && h("p", text), fields, problem, footer);
  const dialog = showDialog(title, form);
  dialog.addEventListener("cancel", oncancel);
  const typed = form.querySelector("input:not([type=checkbox]), select");
  (form.querySelector("[autofocus]") ?? typed ?? (dangerous ? cancel : confirm)).focus();
  return new Promise((resolve) => dialog.addEventListener("close", () => resolve(isDone)));
}
