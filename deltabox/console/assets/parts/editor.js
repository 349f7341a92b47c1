// A text box for a file. Unsaved text outlives a visit to another screen.

import { h } from "../base/dom.js";
import { button } from "./controls.js";

const drafts = new Map();

addEventListener("beforeunload", (event) => drafts.size && event.preventDefault());

export const hasDraft = (id) => drafts.has(JSON.stringify(id));

/**
 * `save(text, version)` gets back the `version` that the editing began from, however long ago
 * that was, and must refuse if it is out of date. The text then stays in the box.
 */
export function editor({ id, text, version, verb = "Save", save, close }) {
  const key = JSON.stringify(id);
  const draft = drafts.get(key) ?? { text, version, crlf: text.includes("\r\n") };
  const finish = () => {
    drafts.delete(key);
    return close();
  };
  const store = async () => {
    await save(draft.crlf ? box.value.replaceAll("\n", "\r\n") : box.value, draft.version);
    await finish();
  };
  const saver = button(verb, store, { look: "primary" });
  const box = h("textarea.editor", {
    "aria-label": "File content",
    spellcheck: "false",
    wrap: "off",
    autofocus: true,
    oninput: () => drafts.set(key, { ...draft, text: box.value }),
    onkeydown: (event) => {
      if (event.key !== "s" || !(event.ctrlKey || event.metaKey)) return;
      event.preventDefault();
      saver.click();
    },
  });
  box.value = draft.text;
  box.setSelectionRange(0, 0);
  return { box, buttons: [button("Cancel", finish), saver] };
}
