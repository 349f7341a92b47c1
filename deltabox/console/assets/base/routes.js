// The address: #/TAB?project=…&session=…&item=…&path=…

// A URL cannot hold the lone surrogates that stand for a name's bytes that are not UTF-8.
const pack = (text) => text.replace(/[~\p{Cs}]/gu, (char) => `~${char.charCodeAt(0)};`);
const unpack = (text) => text.replace(/~(\d+);/g, (_, code) => String.fromCharCode(code));

const FIELDS = ["project", "session", "item", "path"];

export function currentRoute() {
  const [, tab, query] = /^#\/(\w*)\??(.*)$/.exec(location.hash) ?? [];
  const found = new URLSearchParams(query);
  const fields = FIELDS.filter((name) => found.get(name));
  return { tab, ...Object.fromEntries(fields.map((name) => [name, unpack(found.get(name))])) };
}

export function href(route) {
  const fields = FIELDS.filter((name) => route[name]);
  const query = new URLSearchParams(fields.map((name) => [name, pack(String(route[name]))]));
  return route.project ? `#/${route.tab ?? "changes"}?${query}` : "#/";
}

export function go(route) {
  location.hash = href(route);
}

/** Note the chosen item in the address, for a reload, without leaving the screen. */
export function remember(item) {
  history.replaceState(null, "", href({ ...currentRoute(), item, path: null }));
}
