// What a person has been shown of a session's changes, so that what came later can be pointed out.

const readings = new Map();

export const keyOf = (item) => [item.type, item.repository, item.commit?.id, item.path].join(" ");

const stampOf = (item) => item.stamp ?? JSON.stringify({ ...item, unread: undefined });

/** It lasts as long as the page, whichever screens are visited. */
export function readingOf({ project, session }) {
  const key = JSON.stringify([project, session]);
  if (!readings.has(key)) readings.set(key, new Reading());
  return readings.get(key);
}

class Reading {
  #stamps = null; // by key; null until a diff has been shown
  #lines = new Map(); // by path: the changed lines that were drawn
  #typed = new Set(); // the digests of what the person saved

  /** Mark the items that are not as they were shown. The first diff is where the reading begins. */
  compare(items) {
    if (!items.length) [this.#stamps, this.#lines] = [null, new Map()];
    else if (!this.#stamps) this.acknowledge(items);
    for (const item of items) {
      const isKnown = this.#stamps.get(keyOf(item)) === stampOf(item);
      item.unread = !isKnown && !this.#typed.has(item.digest);
    }
  }

  acknowledge(items) {
    this.#stamps ??= new Map();
    for (const item of items) {
      this.#stamps.set(keyOf(item), stampOf(item));
      if (item.unread) this.#lines.delete(item.path);
      item.unread = false;
    }
  }

  typed(digest) {
    if (digest) this.#typed.add(digest);
  }

  /** A function for each page of a file's rows. It notes them, or sets `unread` on the new ones. */
  marker(item) {
    const known = item.unread ? new Map(this.#lines.get(item.path)) : new Map();
    if (!item.unread) this.#lines.set(item.path, known);
    return (rows) => {
      for (const row of rows.filter(({ sign }) => sign === "+" || sign === "-")) {
        const line = row.sign + row.spans.map(([text]) => text).join("");
        const times = known.get(line) ?? 0;
        row.unread = item.unread && times <= 0;
        known.set(line, times + (item.unread ? -1 : 1));
      }
    };
  }
}
