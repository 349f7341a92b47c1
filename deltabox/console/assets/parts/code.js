// Lines of code: plain, as a unified diff, or side by side.

import { HIDDEN, fill, h, spell } from "../base/dom.js";
import { count } from "../base/format.js";
import { button } from "./controls.js";

const MAX_UNASKED_ROWS = 50_000;
const TONES = { "+": "plus", "-": "minus" };

const spelled = (text) =>
  text.split(HIDDEN).map((part, n) => (n % 2 ? h("span.control", spell(part)) : part));

/** A row's text. `row.changed` is the stretch that differs from its counterpart. */
function source(row) {
  const [from, to] = row.changed ?? [0, 0];
  let at = 0;
  const pieces = row.spans.map(([text, style]) => {
    const [a, b] = [Math.max(from - at, 0), Math.max(to - at, 0)];
    at += text.length;
    const inner = text.slice(a, b);
    const parts = [
      spelled(text.slice(0, a)),
      inner && h("mark", spelled(inner)),
      spelled(text.slice(b)),
    ];
    return style ? h(`span.${style}`, parts) : parts;
  });
  return h(`.source.${TONES[row.sign] ?? ""}.${row.unread ? "unread" : ""}`, pieces);
}

// Numbers and signs are drawn by the style sheet, so that they are not copied with the code.
const gutter = (row, side) =>
  h(`.gutter.${TONES[row.sign] ?? ""}`, { "data-line": row[side] || "" });

/** Each row with its counterpart: itself, the line that replaced it, or nothing. */
function* paired(rows) {
  for (let at = 0; at < rows.length; ) {
    const take = (sign) => {
      const start = at;
      while (rows[at]?.sign === sign) at++;
      return rows.slice(start, at);
    };
    const [gone, come] = [take("-"), take("+")];
    for (let n = 0; n < Math.max(gone.length, come.length); n++) yield [gone[n], come[n]];
    if (!gone.length && !come.length) yield [rows[at], rows[at++]];
  }
}

function markDifference(left, right) {
  const words = (row) =>
    row.spans.flatMap(([text, style]) => (style === "cut" ? [] : text.match(/\w+|[^]/gu)));
  const [a, b] = [words(left), words(right)];
  const most = Math.min(a.length, b.length);
  let [head, tail] = [0, 0];
  while (head < most && a[head] === b[head]) head++;
  while (head + tail < most && a.at(-1 - tail) === b.at(-1 - tail)) tail++;
  const length = (some) => some.join("").length;
  const common = [...a.slice(0, head), ...a.slice(a.length - tail)].join("").trim();
  if (common.length * 4 < length(a)) return; // a rewritten line, where marks would only be noise
  left.changed = [length(a.slice(0, head)), length(a.slice(0, a.length - tail))];
  right.changed = [length(b.slice(0, head)), length(b.slice(0, b.length - tail))];
}

/** `tick(header)` gives the control that chooses a hunk. */
export function diffLines(rows, split, tick) {
  const hunk = ({ spans: [[header]] }) => h(".hunk", tick?.(header), header);
  const pairs = [...paired(rows)];
  for (const [left, right] of pairs)
    if (left && right && left !== right) markDifference(left, right);
  if (!split) {
    const line = (row) => h(".line.unified", gutter(row, "old"), gutter(row, "new"), source(row));
    return rows.map((row) => (row.sign === "@" ? hunk(row) : line(row)));
  }
  const half = (row, side) =>
    row ? [gutter(row, side), source(row)] : [h(".gutter.gap"), h(".source.gap")];
  return pairs.map(([left, right]) =>
    left?.sign === "@" ? hunk(left) : h(".line.split", half(left, "old"), half(right, "new")),
  );
}

/** `marks` are the stretches to stand out, each a first line and a length. */
export function plainLines(rows, marks = []) {
  const isMarked = (line) =>
    marks.some(([first, length]) => line >= first && line < first + length);
  return rows.map((row) =>
    h(`.line.${isMarked(row.new) ? "marked" : ""}`, gutter(row, "new"), source(row)),
  );
}

/**
 * Shows `first.rows`, and gets the rest of `first.total` from `fetchFrom(start)` on request. Its
 * `reach(row)` gets all up to that row.
 */
export function pagedCode(first, draw, fetchFrom) {
  let shown = 0;
  const add = (rows) => {
    footer.before(h(".page", draw(rows)));
    shown = rows.length ? shown + rows.length : first.total;
    fill(rest, `${count(first.total - shown, "line")} to go`);
    if (shown < first.total) return;
    if (footer.contains(document.activeElement)) code.focus({ preventScroll: true });
    footer.remove();
  };
  const next = async () => add((await fetchFrom(shown)).rows ?? []);
  const rest = h("span");
  const footer = h(".more", button("Show more", next), rest);
  const code = h(".code", { tabindex: 0 }, footer);
  add(first.rows);
  const reach = async (row) => {
    while (shown < Math.min(row, first.total, MAX_UNASKED_ROWS)) await next();
  };
  return Object.assign(code, { reach });
}
