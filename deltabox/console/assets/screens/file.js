// One of a session's files: viewing it, and editing it.

import { bytes, call } from "../base/api.js";
import { h, oneLine } from "../base/dom.js";
import { baseName, size } from "../base/format.js";
import { download, picture } from "../parts/binary.js";
import { pagedCode, plainLines } from "../parts/code.js";
import { paneHeader } from "../parts/comparison.js";
import { badge, button, toast } from "../parts/controls.js";
import { editor, hasDraft } from "../parts/editor.js";
import { readingOf } from "../parts/reading.js";
import { empty, load } from "../parts/states.js";

async function content(what, found) {
  if (found.image) return h(".pictures", picture(await bytes("file_bytes", what), found.image));
  if (!found.rows)
    return empty("file", "Binary, or too large to show", "Download it to look inside.");
  if (!found.total) return empty("file", "This file is empty");
  return pagedCode(found, plainLines, (start) =>
    call("view", { ...what, start, expect: found.digest }),
  );
}

export function showFile(pane, where, path, onSaved, editing = false) {
  const what = { ...where, path };
  return load(pane, async () => {
    const place = { ...where, tab: "files", item: path };
    const read = () => call("view", what);
    const readIfThere = () =>
      read().catch((error) =>
        error.kind === "not_found" ? { digest: null } : Promise.reject(error),
      );
    const found = await (hasDraft(place) ? readIfThere() : read());
    if ((editing && found.text !== null) || hasDraft(place)) {
      const { box, buttons } = editor({
        place,
        text: found.text,
        version: found.digest,
        save: async (text, expect) => {
          readingOf(where).typed((await call("save", { ...what, text, expect })).digest);
          toast(`Saved ${oneLine(path)}`);
          onSaved();
        },
        latest: () => readIfThere().then(({ text, digest }) => ({ text, version: digest })),
        close: () => showFile(pane, where, path, onSaved),
      });
      return [paneHeader(path, badge("editing", "accent"), h(".grow"), buttons), box];
    }
    const save = async () => download(await bytes("file_bytes", what), baseName(path));
    const edit = () => showFile(pane, where, path, onSaved, true);
    return [
      paneHeader(
        path,
        h("span.faint.grow", size(found.size)),
        button("Download", save),
        found.text !== null && button("Edit", edit, { glyph: "pencil", key: "e" }),
      ),
      h(".body", await content(what, found)),
    ];
  });
}
