// What a command printed, as text: escape sequences are dropped, and never obeyed.

import { h } from "../base/dom.js";
import { duration } from "../base/format.js";
import { badge } from "./controls.js";

const MAX_CHARACTERS = 256 * 1024;
const SEQUENCE = /\x1b\[[0-9;?]*[A-Za-z]/g;
const UNFINISHED = /(\x1b(\[[0-9;?]{0,32})?|\r)$/;

export class Output {
  element = h("pre.output", { tabindex: 0 });
  #size = 0;
  #held = {}; // by stream: an ending that the next piece may complete

  add(stream, piece) {
    const whole = (this.#held[stream] ?? "") + piece;
    const [held = ""] = whole.slice(-40).match(UNFINISHED) ?? [];
    this.#held[stream] = held;
    const text = whole
      .slice(0, whole.length - held.length)
      .replace(SEQUENCE, "")
      .replace(/\r\n?/g, "\n");
    if (text) this.#append(h(stream === "stderr" ? "span.stderr" : "span", text));
  }

  remark(text) {
    this.#append(h("span.remark", text));
  }

  #append(span) {
    const { element } = this;
    if (!this.#scrolling) {
      const isAtEnd = element.scrollHeight - element.scrollTop - element.clientHeight < 24;
      this.#scrolling = true;
      queueMicrotask(() => {
        this.#scrolling = false;
        if (isAtEnd) element.scrollTop = element.scrollHeight;
      });
    }
    element.append(span);
    this.#size += span.textContent.length;
    while (this.#size > MAX_CHARACTERS && element.children.length > 1) {
      this.#size -= element.firstChild.textContent.length;
      element.firstChild.remove();
      element.classList.add("trimmed");
    }
  }

  #scrolling = false; // so that a batch of pieces costs one layout
}

/** `how` is "running", "ok", "failed", or a word such as "timed_out". */
export function outcomeBadge(how, exitStatus, seconds) {
  const tone = { running: "accent", ok: "good", cancelled: "", stopped: "" }[how] ?? "bad";
  const word =
    exitStatus != null && (how === "ok" || how === "failed") ? `exit ${exitStatus}` : how;
  return badge(word.replaceAll("_", " ") + (seconds ? ` · ${duration(seconds)}` : ""), tone);
}
