// A list of any length. Only the rows in sight exist.

import { fill, h } from "../base/dom.js";

const SPARE_ROWS = 8;
let made = 0;

export class List {
  items = [];
  current = null;

  /**
   * `row(item)` gives a row's content and `key(item)` its identity. `onSelect` follows the cursor;
   * `onOpen` is for a click or Enter; `onEnd` is called when the last row comes into sight.
   */
  constructor({ label, height, row, key, onSelect, onOpen, onEnd, main = true }) {
    Object.assign(this, { height, row, key, onSelect, onOpen, onEnd, id: `list${++made}` });
    this.rows = h(".rows");
    this.element = h(
      ".list",
      {
        role: "listbox",
        tabindex: 0,
        "aria-label": label,
        "data-main-list": main,
        onscroll: () => this.draw(),
        onstep: (event) => this.step(event.detail),
        onkeydown: (event) => this.#press(event),
      },
      this.rows,
    );
    new ResizeObserver(() => this.draw()).observe(this.element);
  }

  get index() {
    if (this.current === null) return -1;
    const wanted = this.key(this.current);
    return this.items.findIndex((item) => this.key(item) === wanted);
  }

  /** Rows that were put above the reader's place do not move it. */
  set(items, addedAbove = 0) {
    this.items = items;
    this.current = items[this.index] ?? null;
    this.rows.style.height = `${items.length * this.height}px`;
    if (addedAbove && this.element.scrollTop) this.element.scrollTop += addedAbove * this.height;
    this.redraw();
  }

  select(item) {
    this.current = item;
    const { element, height } = this;
    const top = this.index * height;
    const lowest = Math.max(top + height - (element.clientHeight || Infinity), 0);
    element.scrollTop = Math.min(Math.max(element.scrollTop, lowest), top);
    this.draw();
    this.onSelect(item);
  }

  step(by) {
    const item = this.items[Math.min(Math.max(this.index + by, 0), this.items.length - 1)];
    if (item && item !== this.current) this.select(item);
    this.element.focus({ preventScroll: true });
  }

  /** Rebuild the rows, after a change to what they show. */
  redraw() {
    fill(this.rows);
    this.draw();
  }

  draw() {
    const { element, height, items } = this;
    const first = Math.max(Math.floor(element.scrollTop / height) - SPARE_ROWS, 0);
    const end = Math.ceil((element.scrollTop + element.clientHeight) / height) + SPARE_ROWS;
    const kept = new Map([...this.rows.children].map((row) => [row.position, row]));
    const rows = items
      .slice(first, end)
      .map((item, n) => kept.get(first + n) ?? this.#make(item, first + n));
    if (rows.length !== kept.size || rows[0] !== this.rows.firstChild) fill(this.rows, rows);
    element.removeAttribute("aria-activedescendant");
    for (const row of rows) {
      const isCurrent = items[row.position] === this.current;
      row.ariaSelected = isCurrent;
      if (isCurrent) element.setAttribute("aria-activedescendant", row.id);
    }
    if (items.length && end >= items.length) this.onEnd?.();
  }

  #make(item, position) {
    const onclick = (event) => {
      if (event.target.matches("input")) return;
      if (item !== this.current) this.select(item);
      this.onOpen?.(item);
    };
    const place = { "aria-posinset": position + 1, "aria-setsize": this.items.length };
    const row = h(
      ".row",
      { role: "option", id: `${this.id}-${position}`, onclick, ...place },
      this.row(item),
    );
    Object.assign(row.style, { top: `${position * this.height}px`, height: `${this.height}px` });
    return Object.assign(row, { position });
  }

  #press(event) {
    const page = Math.floor(this.element.clientHeight / this.height);
    const all = this.items.length;
    const by = { ArrowDown: 1, ArrowUp: -1, PageDown: page, PageUp: -page, End: all, Home: -all }[
      event.key
    ];
    if (by) this.step(by);
    else if (event.key === "Enter" && this.current) this.onOpen?.(this.current);
    else return;
    event.preventDefault();
  }
}
