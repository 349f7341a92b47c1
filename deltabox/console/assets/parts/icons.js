// Line icons, each one path on a grid of 16.

const PATHS = {
  alert: "M8 2 14.5 13.5h-13zM8 6.5v3M8 11.5v.01",
  changes: "M8 2.5v6M5 5.5h6M5 12.5h6",
  check: "M3 8.5 6.5 12 13 4.5",
  close: "M4 4l8 8M12 4l-8 8",
  closed: "M6 4l4 4-4 4",
  commands: "M3 4.5 6.5 8 3 11.5M8.5 12H13",
  file: "M4 2h5l3.5 3.5V14H4zM9 2v3.5h3.5",
  files: "M2 3.5h4L7.5 5.5H14V13H2z",
  flag: "M4 14V2.5h8.5l-2 3 2 3H4",
  fork: "M4 2.5v2c0 3 4 2 4 5v4M12 2.5v2c0 3-4 2-4 5",
  history: "M8 2a6 6 0 1 0 0 12A6 6 0 0 0 8 2M8 5v3.2l2.2 1.3",
  keys: "M1.5 4h13v8h-13zM4.5 6.8v.01M8 6.8v.01M11.5 6.8v.01M5.5 9.5h5",
  link: "M3 13c0-5 3-7 9-7M9.5 3l3 3-3 3",
  lock: "M3.5 7.5h9V14h-9zM5.5 7.5V5a2.5 2.5 0 0 1 5 0v2.5",
  open: "M4 6l4 4 4-4",
  overview: "M2.5 2.5h4v4h-4zM9.5 2.5h4v4h-4zM2.5 9.5h4v4h-4zM9.5 9.5h4v4h-4z",
  pencil: "M2.5 13.5l.7-3.2 8-8 2.5 2.5-8 8zM9.5 4l2.5 2.5",
  plus: "M8 3v10M3 8h10",
  publications: "M8 5.3a2.7 2.7 0 1 0 0 5.4 2.7 2.7 0 0 0 0-5.4M1.5 8h3.8M10.7 8h3.8",
  stop: "M4 4h8v8H4z",
  sync: "M8 2.5v8M4.5 7 8 10.5 11.5 7M3 13.5h10",
  theme: "M8 2a6 6 0 1 0 0 12A6 6 0 0 0 8 2v12M8 5.5h5.3M8 8h6M8 10.5h5.3",
  undo: "M5.5 3 2.5 6l3 3M2.5 6h7a3.5 3.5 0 0 1 0 7H6",
  upload: "M8 10.5v-8M4.5 6 8 2.5 11.5 6M3 13.5h10",
};

export function icon(name) {
  const make = (tag) => document.createElementNS("http://www.w3.org/2000/svg", tag);
  const [svg, path] = [make("svg"), make("path")];
  svg.setAttribute("viewBox", "0 0 16 16");
  svg.setAttribute("aria-hidden", "true");
  path.setAttribute("d", PATHS[name]);
  svg.append(path);
  return svg;
}
