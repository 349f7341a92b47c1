// A text box for a file. Unsaved text outlives a visit to another screen, and a banner names it.

import { call } from "../base/api.js";
import { fill, h, oneLine } from "../base/dom.js";
import { href } from "../base/routes.js";
import { diffLines } from "./code.js";
import { banner, button } from "./controls.js";
import { ask } from "./dialog.js";

const drafts = new Map(); // by the address of the screen that edits each

addEventListener("beforeunload", (event) => drafts.size && event.preventDefault());

export const hasDraft = (place) => drafts.has(href(place));

export const draftsOf = ({ project, session }) =>
  [...drafts.values()]
    .filter(({ place }) => place.project === project && place.session === session)
    .map(({ place }) => place.item);

function drawDrafts() {
  const link = ([address, { place }], n) => [
    n > 0 && ", ",
    h("a", { href: address }, `${oneLine(place.item)} in ${place.session}`),
  ];
  const text = ["Not saved yet: ", [...drafts].map(link)];
  fill(document.getElementById("drafts"), drafts.size && banner("warning", text));
}

/**
 * `save(text, version)` gets back the `version` that the editing began from, however long ago
 * that was, and must refuse if it is out of date. The person is then shown how their text differs
 * from what `latest()` gives, and can save over that version.
 */
export function editor({ place, text, version, verb = "Save", save, latest, close }) {
  const key = href(place);
  const draft = drafts.get(key) ?? { place, text, version, crlf: text.includes("\r\n") };
  const typed = () => (draft.crlf ? box.value.replaceAll("\n", "\r\n") : box.value);
  const finish = (isSaved) => {
    drafts.delete(key);
    drawDrafts();
    return close(isSaved);
  };
  const saveOver = async () => {
    const now = await latest();
    const rows = await call("difference", { old: now.text ?? "", new: typed() });
    const title = `${oneLine(place.item)} has changed since you began`;
    const text =
      typeof now.text === "string"
        ? "Saving your text would do this to it as it is now. Cancel to go on editing."
        : "It is now gone, or no longer text. Your text would take its place.";
    const fields = [h(".code", diffLines(rows, false))];
    return ask({ title, text, fields, verb: "Save over it", dangerous: true }, () =>
      save(typed(), now.version),
    );
  };
  const store = async () => {
    try {
      if ((await save(typed(), draft.version)) === false) return;
    } catch (error) {
      if (error.kind !== "conflict") throw error;
      if (!(await saveOver())) return;
    }
    await finish(true);
  };
  const cancel = () => {
    if (!drafts.has(key)) return finish(false);
    const title = `Drop what you typed in ${oneLine(place.item)}?`;
    return ask({ title, verb: "Drop it", dangerous: true }, () => finish(false));
  };
  const saver = button(verb, store, { look: "primary" });
  const box = h("textarea.editor", {
    "aria-label": "File content",
    spellcheck: "false",
    wrap: "off",
    autofocus: true,
    oninput: () => {
      drafts.set(key, { ...draft, text: box.value });
      drawDrafts();
    },
    onkeydown: (event) => {
      if (event.key !== "s" || !(event.ctrlKey || event.metaKey)) return;
      event.preventDefault();
      saver.click();
    },
  });
  box.value = draft.text;
  box.setSelectionRange(0, 0);
  return { box, buttons: [button("Cancel", cancel), saver] };
}
