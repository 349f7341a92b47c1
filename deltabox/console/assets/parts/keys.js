// The keyboard. A control takes a shortcut by having it in `data-key`.

import { h } from "../base/dom.js";
import { showDialog } from "./dialog.js";

const HELP = {
  Anywhere: [
    ["o", "Overview"],
    ["[ ]", "Previous or next session"],
    ["1 2 3 4 5", "A session's tabs"],
    ["j k", "Down or up the list"],
    ["t", "Light or dark"],
    ["/", "Filter, or type a command"],
    ["Esc", "Leave a text box, or clear a filter"],
  ],
  "On a screen": [
    ["n", "New session, file or checkpoint"],
    ["x", "Choose a changed file"],
    ["c d", "Commit or discard"],
    ["s w", "Side by side, or the whole file"],
    ["r", "Load the latest changes"],
    ["e u", "Edit a file, or upload"],
  ],
};

export function showHelp() {
  const row = ([keys, meaning]) => [
    h(
      "dt",
      keys.split(" ").map((key) => h("kbd", key)),
    ),
    h("dd", meaning),
  ];
  const groups = Object.entries(HELP).map(([title, rows]) =>
    h("section", h("h3", title), h("dl", rows.map(row))),
  );
  const close = h("form", { method: "dialog" }, h("footer", h("button", "Close")));
  showDialog("Keyboard shortcuts", h(".shortcuts", groups), close);
}

function neighbour(selector, current, step) {
  const all = [...document.querySelectorAll(selector)];
  const at = all.findIndex(current);
  return all.at(at < 0 ? Math.min(step, 0) : (at + step) % all.length);
}

function act(key) {
  if (key === "j" || key === "k") {
    const step = key === "j" ? 1 : -1;
    const list = document.querySelector("[data-main-list]");
    if (list) list.dispatchEvent(new CustomEvent("step", { detail: step }));
    else neighbour("[data-stop]", (link) => link === document.activeElement, step)?.focus();
  } else if (key === "[" || key === "]") {
    neighbour("#sidebar .session", (link) => link.ariaCurrent, key === "]" ? 1 : -1)?.click();
  } else {
    const control = document.querySelector(`[data-key="${CSS.escape(key)}"]:not([inert] *)`);
    control?.click();
    return Boolean(control);
  }
  return true;
}

export function listenForKeys() {
  addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || document.querySelector("dialog[open]")) return;
    if (event.target.matches("textarea, select, input:not([type=checkbox])")) {
      if (event.key !== "Escape") return;
      if (event.target.type === "search") {
        event.target.value = "";
        event.target.dispatchEvent(new Event("input"));
      }
      event.target.blur();
    } else if (act(event.key)) {
      event.preventDefault();
    }
  });
}
