// Asking before acting.

import { CallError } from "../base/api.js";
import { fill, h } from "../base/dom.js";
import { sentence } from "../base/format.js";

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

/** Resolves once it is closed. If `action(values)` fails, it stays open and says why. */
export function ask({ title, text, fields = [], verb, dangerous }, action) {
  const problem = h("p.problem", { role: "alert" });
  const confirm = h(
    `button.${dangerous ? "danger" : "primary"}`,
    { autofocus: !fields.length && !dangerous },
    verb,
  );
  const cancel = h("button", { type: "button", onclick: () => dialog.close() }, "Cancel");
  const onsubmit = async (event) => {
    event.preventDefault();
    confirm.disabled = true;
    try {
      await action(Object.fromEntries(new FormData(event.target)));
      dialog.close();
    } catch (error) {
      if (!(error instanceof CallError)) throw error;
      fill(problem, h("strong", `${sentence(error.message)}. `), error.hint);
    } finally {
      confirm.disabled = false;
    }
  };
  const form = h(
    "form",
    { onsubmit },
    text && h("p", text),
    fields,
    problem,
    h("footer", cancel, confirm),
  );
  const dialog = showDialog(title, form);
  return new Promise((resolve) => dialog.addEventListener("close", resolve));
}
