/** The Pi extension: it routes the tools into a session, and lands the work after each task. */

import type { ExtensionAPI, ExtensionContext } from "@earendil-works/pi-coding-agent";
import {
  ANSWERS,
  COMMANDS,
  Conversation,
  DISCARDED,
  explain,
  type Settings,
} from "deltabox/harness";
import { bashOperations, registerTools } from "./tools.ts";

const FLAGS = {
  mode: "after each task: ask (the default), or auto to commit",
  gate: "a script that must pass before anything is committed",
  rounds: "how often the agent is sent back after one task (default: 3)",
  session: "the session's name (default: one for each conversation)",
  policy: "a policy file for a new session",
};

export default function deltabox(pi: ExtensionAPI): void {
  // Under `deltabox run`, all of Pi is in a session already.
  if (process.env.DELTABOX_INSIDE) return;
  for (const [name, description] of Object.entries(FLAGS)) {
    pi.registerFlag(`deltabox-${name}`, {
      description: `deltabox: ${description}`,
      type: "string",
    });
  }
  let opened: Promise<Conversation> | undefined;
  let skills: string[] = [];

  /** If this fails, so does each tool: none falls back to the real project. */
  async function conversation(ctx: ExtensionContext): Promise<Conversation> {
    const before = opened;
    const known = await before?.catch(() => undefined);
    if (known && !known.session.project.closed) return known;
    if (opened === before || !opened) opened = Conversation.open(ctx.cwd, "pi", settings(ctx));
    return opened;
  }

  function settings(ctx: ExtensionContext): Settings {
    const flag = (name: string) => pi.getFlag(`deltabox-${name}`) as string | undefined;
    return {
      mode: flag("mode") as Settings["mode"],
      gate: flag("gate"),
      rounds: Number(flag("rounds") ?? 3),
      name: flag("session") ?? `pi-${ctx.sessionManager.getSessionId().slice(-8)}`,
      policy: flag("policy"),
    };
  }

  function tell(ctx: ExtensionContext, text: string, level: "info" | "error" = "info"): void {
    if (ctx.hasUI) ctx.ui.notify(text, level);
    else console.error(`deltabox: ${text}`);
  }

  registerTools(pi, conversation, () => skills);

  pi.on("user_bash", async (_, ctx) => ({ operations: bashOperations(await conversation(ctx)) }));

  pi.on("before_agent_start", async (event, ctx) => {
    skills = event.systemPromptOptions.skills.map((skill) => skill.baseDir);
    try {
      const current = await conversation(ctx);
      event.systemPromptOptions.sections.deltabox = current.instructions;
      ctx.ui.setStatus("deltabox", `deltabox: ${current.session.name}`);
      await current.beginTask(event.messageType === "user" ? event.prompt : "");
    } catch (error) {
      tell(ctx, explain(error), "error");
    }
  });

  pi.on("agent_before_settle", async (event, ctx) => {
    const current = await conversation(ctx).catch(() => undefined); // it was reported at the start
    if (!current || event.outcome !== "completed" || event.continue) return;
    const { forPerson, forAgent, again, failed } = await current.endTask(async (diff) => {
      if (!ctx.hasUI) return undefined;
      ctx.ui.notify(diff);
      const choice = await ctx.ui.select("Commit these changes?", Object.keys(ANSWERS));
      return ANSWERS[choice ?? ""];
    }, ctx.signal);
    if (forPerson) tell(ctx, forPerson, failed ? "error" : "info");
    if (failed && !ctx.hasUI) process.exitCode = 3; // as for `deltabox commit`
    if (!forAgent) return;
    const entry = { customType: "deltabox", content: forAgent, display: true };
    return { entries: [...event.entries, { type: "custom_message", ...entry }], continue: again };
  });

  pi.on("session_shutdown", async () => {
    const known = await opened?.catch(() => undefined);
    opened = undefined;
    if (known && !known.session.project.closed) await known.close();
  });

  for (const [name, description] of Object.entries(COMMANDS)) {
    pi.registerCommand(`deltabox-${name}`, {
      description,
      async handler(words, ctx) {
        try {
          if (name === "commit" || name === "abort") await ctx.waitForIdle();
          tell(ctx, await (await conversation(ctx))[name as keyof typeof COMMANDS](words));
          if (name !== "abort") return;
          pi.sendMessage({ customType: "deltabox", content: DISCARDED, display: false });
        } catch (error) {
          tell(ctx, explain(error), "error");
        }
      },
    });
  }
}
