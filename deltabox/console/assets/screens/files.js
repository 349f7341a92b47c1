// Browsing a session's files, and adding to them.

import { call } from "../base/api.js";
import { fill, h, oneLine } from "../base/dom.js";
import { baseName, join, parentOf, size } from "../base/format.js";
import { remember } from "../base/routes.js";
import { pinned } from "../base/world.js";
import { attempt, button } from "../parts/controls.js";
import { ask, field } from "../parts/dialog.js";
import { icon } from "../parts/icons.js";
import { List } from "../parts/list.js";
import { empty, failure, load } from "../parts/states.js";
import { showFile } from "./file.js";
import { sendFiles } from "./upload.js";

const GLYPHS = { directory: "files", symlink: "link", up: "undo" };

const row = ({ name, kind, size: bytes, target }) => [
  h(`span.kind.${kind === "directory" ? "renamed" : ""}`, icon(GLYPHS[kind] ?? "file")),
  h("span.grow.clip", oneLine(name), target && h("span.directory", ` → ${oneLine(target)}`)),
  kind === "file" && h("span.aside", size(bytes)),
];

export function files(where, item = "", signal) {
  let directory = parentOf(item);
  const [crumbs, pane] = [
    h("nav.crumbs.grow.clip", { "aria-label": "Directory" }),
    h("section.pane"),
  ];
  const idle = () => empty("file", "Choose a file", "This is the project as the session sees it.");
  const list = new List({
    label: "Files",
    height: 30,
    row,
    key: ({ name }) => name,
    onSelect: ({ name, kind }) => {
      if (kind !== "file" && kind !== "symlink") return load(pane, idle);
      if (!signal.aborted) remember(join(directory, name));
      showFile(pane, where, join(directory, name), () => attempt(() => read(directory)));
    },
    onOpen: ({ name, kind }) => {
      if (kind === "up") open(parentOf(directory));
      else if (kind === "directory") open(join(directory, name));
    },
  });

  async function read(path) {
    const entries = await call("browse", { ...where, path: path || "." });
    if (path !== directory) list.current = null;
    directory = path;
    list.set([...(path ? [{ name: "..", kind: "up" }] : []), ...entries]);
  }

  async function open(path, name) {
    try {
      await read(path);
    } catch (error) {
      return load(pane, () => failure(error, () => open("")));
    }
    const parts = path ? path.split("/") : [];
    const crumb = (label, depth) =>
      button(oneLine(label), () => open(parts.slice(0, depth).join("/")), { look: "quiet" });
    fill(
      crumbs,
      crumb(baseName(where.project), 0),
      parts.map((part, n) => ["/", crumb(part, n + 1)]),
    );
    const wanted = list.items.find((entry) => entry.name === name);
    if (wanted) return list.select(wanted);
    list.element.scrollTop = 0;
    if (name && name !== ".")
      return showFile(pane, where, join(path, name), () => attempt(() => read(path)));
    if (!signal.aborted) remember(path && `${path}/.`);
    load(pane, idle);
  }

  function create() {
    const fields = [field("Path", "path", { value: join(directory, ""), required: true })];
    return ask({ title: "New file", fields, verb: "Create" }, async ({ path }) => {
      await call("save", { ...where, path, text: "", expect: null });
      await open(parentOf(path), baseName(path));
    });
  }

  const onchange = () =>
    sendFiles(pinned(where), directory, [...picker.files], () => read(directory)).then(
      () => (picker.value = ""),
    );
  const picker = h("input", { type: "file", multiple: true, hidden: true, onchange });
  open(directory, baseName(item));
  return [
    h(
      ".bar.toolbar",
      crumbs,
      button("New file", create, { glyph: "plus", key: "n" }),
      button("Upload", () => picker.click(), { glyph: "upload", key: "u" }),
      picker,
    ),
    h(".columns", h("aside", list.element), pane),
  ];
}
