// Running commands in a session, newest first, with their output as it comes.

import { call } from "../base/api.js";
import { fill, h, oneLine, refill } from "../base/dom.js";
import { commandLine, when } from "../base/format.js";
import { poll } from "../base/poll.js";
import { href } from "../base/routes.js";
import { onWorld, pinned, statusOf } from "../base/world.js";
import { attempt, button } from "../parts/controls.js";
import { ask } from "../parts/dialog.js";
import { Output, outcomeBadge } from "../parts/output.js";
import { empty } from "../parts/states.js";

const MAX_SHOWN = 20;
const MAX_INPUT_ROWS = 10;

function howItEnded({ cancelled, timed_out, status }) {
  return cancelled ? "cancelled" : timed_out ? "timed_out" : status ? "failed" : "ok";
}

const heading = (script, started, ...rest) =>
  h(
    "header",
    h("code.grow.clip.script", { title: script }, oneLine(script)),
    h("span.faint", when(started)),
    rest,
  );

function runCard({ id, script, started }, signal) {
  const output = new Output();
  const state = h(
    ".state",
    outcomeBadge("running"),
    button("Cancel", () => call("cancel", { id })),
  );
  let cursor = 0;
  const follow = async () => {
    const { pieces, skipped, outcome, cursor: next } = await call("output", { id, cursor });
    cursor = next;
    if (skipped) output.remark("Some output was not kept.");
    for (const [stream, text] of pieces) output.add(stream, text);
    if (!outcome) return;
    for (const remark of [outcome.failure, ...outcome.denials].filter(Boolean))
      output.remark(remark);
    fill(state, outcomeBadge(howItEnded(outcome), outcome.status, outcome.duration));
    return "done";
  };
  poll(signal, 200, follow, (error) => {
    output.remark(error.message);
    return "done";
  });
  return h("article.card.run", heading(script, started, state), output.element);
}

function endOther(where, command, line) {
  const text = `“${line}” was started outside the console. What it has changed stays pending.`;
  return ask({ title: "End this command?", text, verb: "End", dangerous: true }, () =>
    call("cancel_other", { ...where, command }),
  );
}

export function commands(where, _, signal) {
  const own = new Set();
  const scripts = [];
  let recalled = 0;
  const text = "It runs confined in the session, and what it changes stays pending.";
  const none = empty("commands", "Run a command", text);
  const [elsewhere, cards] = [h(".stack"), h(".stack")];

  const drawOthers = () => {
    const others = (statusOf(where)?.running ?? []).filter(({ id }) => !own.has(id));
    const link = () => h("a", { href: href({ ...where, tab: "history" }) }, "See the history");
    const card = ({ id, argv, started }) => {
      const end = button("End…", () => endOther(where, id, commandLine(argv)));
      return h(
        "article.card.run",
        { "data-id": id },
        heading(commandLine(argv), started, link(), outcomeBadge("running"), end),
      );
    };
    refill(elsewhere, others, () => others.map(card));
  };
  const add = (run) => {
    if (own.has(run.command)) return;
    own.add(run.command);
    recalled = scripts.push(run.script);
    none.remove();
    cards.prepend(runCard(run, signal));
    drawOthers();
  };
  const onkeydown = (event) => {
    const step = { ArrowUp: -1, ArrowDown: 1 }[event.key];
    if (event.key === "Enter" && !event.shiftKey && !event.isComposing) {
      event.preventDefault();
      start.click();
    }
    if (!step || (input.value.includes("\n") && input.value !== scripts[recalled])) return;
    event.preventDefault();
    recalled = Math.min(Math.max(recalled + step, 0), scripts.length);
    type(scripts[recalled] ?? "");
  };
  const fit = () => (input.rows = Math.min(input.value.split("\n").length, MAX_INPUT_ROWS));
  const type = (text) => ((input.value = text), fit());
  const input = h("textarea.mono.grow.command", {
    rows: 1,
    oninput: fit,
    "aria-label": "Command",
    "data-key": "/",
    placeholder: "A shell command, such as make test",
    spellcheck: "false",
    onclick: () => input.focus(),
    onkeydown,
  });
  const run = async () => {
    add(await call("run", { ...pinned(where), script: input.value }));
    type("");
  };
  const start = button("Run", run, { look: "primary" });

  attempt(async () => {
    const earlier = await call("runs", where);
    earlier.slice(-MAX_SHOWN).forEach(add);
    onWorld(signal, drawOthers);
    input.focus();
  });
  return [
    h(".bar.toolbar", h("span.prompt", "$"), input, start),
    h(".cards", elsewhere, cards, none),
  ];
}
