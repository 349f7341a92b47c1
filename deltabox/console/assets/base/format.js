// Numbers, times and names, for people.

import { oneLine } from "./dom.js";

export const number = (value) => value.toLocaleString("en");

export const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;

export const sentence = (text) =>
  text.replace(/^[a-z]+\b(?![./_-])/, (w) => w[0].toUpperCase() + w.slice(1));

export const baseName = (path) => path.slice(path.lastIndexOf("/") + 1) || path;

export const parentOf = (path) => path.slice(0, Math.max(path.lastIndexOf("/"), 0));

export const join = (directory, name) => (directory ? `${directory}/${name}` : name);

export function size(bytes) {
  const power = Math.min(Math.floor(Math.log2(bytes || 1) / 10), 4);
  const unit = ["B", "KiB", "MiB", "GiB", "TiB"][power];
  return `${(bytes / 1024 ** power).toFixed(power ? 1 : 0)} ${unit}`;
}

export function duration(seconds) {
  if (seconds < 1) return `${Math.round(seconds * 1000)} ms`;
  if (seconds < 60) return `${seconds.toFixed(1)} s`;
  const minutes = Math.floor(seconds / 60);
  return minutes < 60 ? `${minutes} min` : `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}

/** The time of day, with the date unless it is today. */
export function when(seconds) {
  const date = new Date(seconds * 1000);
  const time = date.toTimeString().slice(0, 8);
  if (date.toDateString() === new Date().toDateString()) return time;
  return `${date.toLocaleDateString("en", { month: "short", day: "numeric" })} ${time.slice(0, 5)}`;
}

export function commandLine(argv) {
  if (argv.length === 3 && argv[0] === "/bin/sh" && argv[1] === "-c") return oneLine(argv[2]);
  const quoted = (word) =>
    /^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;
  return oneLine(argv.map(quoted).join(" "));
}

const UNLABELLED = {
  abort: "before a discard",
  command: "before a command",
  restore: "before a restore",
  review: "before a review",
};

export const checkpointName = ({ label, reason, time }) =>
  `${oneLine(label ?? UNLABELLED[reason] ?? "checkpoint")}, ${when(time)}`;

/** Whether a path is `top`, or lies below it. */
export const isWithin = (path, top) => top === "." || `${path}/`.startsWith(`${top}/`);
