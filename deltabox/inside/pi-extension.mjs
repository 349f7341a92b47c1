// The Pi extension that reports each step to the session's helper, as Claude Code's hooks do.

import { execFile } from "node:child_process";

/** The helper's answer. If there is none, the person is told why and Pi goes on. */
function hook(event, input, context) {
  const program = `${process.env.DELTABOX_INSIDE_DIR}/deltabox`;
  const options = { signal: event === "Stop" ? context.signal : undefined };
  return new Promise((resolve) => {
    const child = execFile(program, ["--internal-hook", "pi", event], options, (error, out, err) => {
      const answer = error ? { systemMessage: err.trim() } : JSON.parse(out || "{}");
      if (answer.systemMessage) context.ui.notify(answer.systemMessage, error ? "warning" : "info");
      resolve(answer);
    });
    child.stdin.on("error", () => {}); // the callback hears of it too
    child.stdin.end(JSON.stringify(input));
  });
}

export default function (pi) {
  let briefing;
  let wasSentBack = false;

  pi.on("before_agent_start", async (event, context) => {
    wasSentBack = false;
    briefing ??= (await hook("SessionStart", {}, context)).hookSpecificOutput?.additionalContext;
    if (briefing) event.systemPromptOptions.sections.deltabox = briefing;
    await hook("UserPromptSubmit", { prompt: event.prompt }, context);
  });

  pi.on("tool_result", async ({ toolName, input }, context) => {
    await hook("PostToolUse", { tool_name: toolName, tool_input: input }, context);
  });

  pi.on("agent_before_settle", async (event, context) => {
    if (event.outcome !== "completed" || event.continue) return;
    const { reason } = await hook("Stop", { stop_hook_active: wasSentBack }, context);
    if (!reason) return;
    wasSentBack = true;
    const entry = { type: "custom_message", customType: "deltabox", content: reason, display: true };
    return { entries: [...event.entries, entry], continue: true };
  });
}
