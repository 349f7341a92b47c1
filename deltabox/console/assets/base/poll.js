// Staying up to date. Each poll asks from what it already has, so a failed one loses nothing.

import { CallError, isOutage } from "./api.js";

// The pause grows with the time that an answer took, so watching a huge change costs little.
const REST_PER_WORK = 3;
const MAX_REST_MS = 10_000;

/** Call `step` until `signal` aborts or it returns "done". It is called at once after "more". */
export async function poll(signal, interval, step, onError = () => {}) {
  while (!signal.aborted) {
    const began = performance.now();
    let next;
    try {
      next = await step();
    } catch (error) {
      if (!(error instanceof CallError)) throw error;
      if (!isOutage(error)) next = onError(error);
    }
    if (next === "done") return;
    if (next === "more") continue;
    const rest = Math.min((performance.now() - began) * REST_PER_WORK, MAX_REST_MS);
    await new Promise((wake) => setTimeout(wake, Math.max(interval, rest)));
    if (document.hidden) {
      await new Promise((wake) => addEventListener("visibilitychange", wake, { once: true }));
    }
  }
}
