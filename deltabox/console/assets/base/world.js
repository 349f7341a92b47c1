// The latest overview of every project and session, which all screens share.

import { call } from "./api.js";
import { poll } from "./poll.js";

export const world = { projects: null, error: null };

const changes = new EventTarget();
let asked = 0;
let answered = 0;

export async function refreshWorld() {
  const turn = ++asked;
  try {
    const projects = await call("overview");
    if (turn < answered) return;
    answered = turn;
    Object.assign(world, { projects, error: null });
  } catch (error) {
    if (error.kind === "lost") return;
    world.error = error;
  }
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
