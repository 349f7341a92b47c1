// Stands in for the web page: it answers the plugin's questions, and types lines after the task.

import { appendFileSync } from "node:fs";

export const inject = ["commands", "userQuestions"];

export function apply(ctx, { lines, answers, log }) {
  const note = (text) => appendFileSync(log, `${JSON.stringify(text)}\n`);
  ctx.userQuestions.registerProvider({
    async ask({ questions: [{ id, detail }] }) {
      note(detail);
      return { answers: [{ id, selected: [answers.shift()] }] };
    },
  });
  // The headless profile ends at its second wait for the agent, so the lines are typed in that.
  ctx.on("agent/created", ({ agent }) => {
    const whenIdle = agent.whenIdle.bind(agent);
    let waits = 0;
    agent.whenIdle = async () => {
      await whenIdle();
      if (++waits !== 2) return;
      for (const text of lines) {
        const ran = await ctx.commands.execute(agent, text, [], new AbortController().signal);
        const content = [{ type: "text", text }];
        if (ran) note(ran.result.text);
        else agent.followup({ id: crypto.randomUUID(), role: "user", content, source: { kind: "user" } });
        await whenIdle();
      }
    };
  });
}
