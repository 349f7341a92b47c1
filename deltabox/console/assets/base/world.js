// The latest overview of every project and session, which all screens share.

import { call, connection, isOutage } from "./api.js";
import { poll } from "./poll.js";

export const world = { projects: null, error: null };

const STALLED_MS = 5000;

const changes = new EventTarget();
let asked = 0;
let answered = 0;

export async function refreshWorld() {
  const turn = ++asked;
  const stall = setTimeout(() => connection.dispatchEvent(new Event("stalled")), STALLED_MS);
  try {
    const projects = await call("overview");
    if (turn < answered) return;
    answered = turn;
    Object.assign(world, { projects, error: null });
  } catch (error) {
    if (isOutage(error)) return;
    world.error = error;
  } finally {
    clearTimeout(stall);
  }
  connection.dispatchEvent(new Event("back"));
  changes.dispatchEvent(new Event("change"));
}

export const watchWorld = (signal) => poll(signal, 1000, refreshWorld);

/** Call `listener` now, and after every refresh until `signal` aborts. */
export function onWorld(signal, listener) {
  changes.addEventListener("change", listener, { signal });
  listener();
}

export const projectOf = ({ project }) => world.projects?.find(({ root }) => root === project);

export const statusOf = (where) =>
  projectOf(where)?.sessions.find(({ name }) => name === where.session);

/** `where`, for a call that must be refused if another session has taken the name since. */
export const pinned = (where) => ({ ...where, identity: statusOf(where)?.identity });
