// Building elements. A string only ever becomes a text node.

// Controls, bidirectional overrides, invisible characters, and bytes that were not UTF-8.
export const HIDDEN = /([\0-\x08\x0b-\x1f\x7f-\x9f\u200b\u2028-\u202e\u2066-\u2069\ufeff\p{Cs}])/gu;
const NAMED = { "\n": "\\n", "\r": "\\r", "\t": "\\t" };

export function spell(char) {
  const code = char.charCodeAt(0);
  const isByte = code < 0x80 || (code >= 0xdc80 && code <= 0xdcff);
  const digits = (isByte ? code & 0xff : code).toString(16).padStart(isByte ? 2 : 4, "0");
  return NAMED[char] ?? (isByte ? "\\x" : "\\u") + digits;
}

/** A name on one line, with nothing in it that could disguise it. */
export const oneLine = (text) => text.replace(HIDDEN, spell).replace(/[\n\t]/g, spell);

/** `h("a.big", {href, onclick}, "text", child)`. The attributes may be left out. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag || "div");
  element.classList.add(...classes.filter(Boolean));
  if (children[0]?.constructor === Object) {
    for (const [name, value] of Object.entries(children.shift())) {
      if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
      else if (value === true) element.setAttribute(name, "");
      else if (value !== false && value != null) element.setAttribute(name, value);
    }
  }
  return fill(element, children);
}

/** Replace an element's children. Lists are flattened, and what is false or empty is skipped. */
export function fill(element, ...children) {
  const nodes = children.flat(Infinity).filter(Boolean);
  element.replaceChildren(...nodes.map((n) => (n instanceof Node ? n : n.replace(HIDDEN, spell))));
  return element;
}

/** Give `parent` these children, but keep each node that is the same, as a click may be on it. */
function patch(parent, nodes) {
  nodes.forEach((node, n) => {
    const old = parent.childNodes[n];
    if (!old) parent.append(node);
    else if (old.isEqualNode(node)) return;
    else if (old.cloneNode().isEqualNode(node.cloneNode()) && !old.matches("button"))
      patch(old, [...node.childNodes]);
    else old.replaceWith(node);
  });
  while (parent.childNodes.length > nodes.length) parent.lastChild.remove();
}

/**
 * As `fill`, but only if `value` is new, and the keyboard's focus stays where it was. A button that
 * looks the same keeps its old action, so what tells two apart belongs in a `data-id` above it.
 */
export function refill(element, value, build) {
  const stamp = JSON.stringify(value);
  if (element.stamp === stamp) return;
  element.stamp = stamp;
  const controls = () => [...element.querySelectorAll("a, button")];
  const identity = (control) =>
    `${control.closest("[data-id]")?.dataset.id} ${control.href ?? control.textContent}`;
  const focused = controls().includes(document.activeElement) && identity(document.activeElement);
  patch(element, [...h("div", build()).childNodes]);
  if (focused)
    controls()
      .find((control) => identity(control) === focused)
      ?.focus();
}
