/** The DeepSeek Harness plugin: it routes the tools into a session, and lands each turn's work. */

import type { Context } from "@deepseek-ai/cordis";
import type { Agent } from "@deepseek-ai/dsh-agent";
import type {} from "@deepseek-ai/dsh-commands";
import { createUserMessage } from "@deepseek-ai/dsh-llm";
import type {} from "@deepseek-ai/dsh-system-prompt";
import type {} from "@deepseek-ai/dsh-user-questions";
import { ANSWERS, COMMANDS, DISCARDED, explain, type Settings } from "deltabox/harness";
import { Conversations } from "./conversations.ts";
import { SessionFileSystem } from "./filesystem.ts";
import { SessionSandbox, SessionSubprocess } from "./subprocess.ts";

export const name = "deltabox";
export const inject = ["agents", "commands", "systemPrompt", "userQuestions"];

export function apply(ctx: Context, settings: Settings = {}): void {
  const conversations = new Conversations(ctx, settings);
  new SessionFileSystem(ctx, conversations);
  new SessionSubprocess(ctx, conversations);
  new SessionSandbox(ctx);
  ctx.effect(() => () => conversations.close());
  ctx.on("agent/disposed", ({ agent }) => void conversations.close([agent]).catch(tell));

  // What the agent is to learn with the person's next message. Sent now, it would start a step.
  const news = new WeakMap<Agent, string>();

  ctx.on("system-prompt/assemble", async (_, { agent }, next) => {
    const assembly = await next();
    if (!agent) return assembly;
    const { instructions } = await conversations.of(agent).catch((error) => {
      throw new Error(`deltabox: ${explain(error)}`);
    });
    const section = { name, text: instructions.replaceAll("{{", "{ {") }; // those mark a variable
    return { ...assembly, sections: [...assembly.sections, section] };
  });

  ctx.on("agent/pre-step", async ({ agent, messages }, next) => {
    const asked = messages.find((each) => each.source.kind === "user")?.content[0];
    if (!asked || conversations.root(agent) !== agent) return next();
    await (await conversations.of(agent)).beginTask(asked.type === "text" ? asked.text : "");
    const [decision, text] = [await next(), news.get(agent)];
    if (!text || decision.kind !== "enter") return decision;
    news.delete(agent);
    return { ...decision, messages: [message(text), ...decision.messages] };
  });

  ctx.on("agent/turn-stopping", async ({ agent, signal }) => {
    // A subagent that is still at work has half of a change in the session. Its report starts a turn.
    const isHelping = (each: Agent) =>
      each !== agent && each.status === "running" && conversations.root(each) === agent;
    if (conversations.root(agent) !== agent || ctx.agents.list().some(isHelping)) return;
    const conversation = await conversations.of(agent);
    const review = async (diff: string) =>
      ANSWERS[
        await ask(ctx, { agent, signal }, "Commit these changes?", diff, Object.keys(ANSWERS))
      ];
    const outcome = await conversation.endTask(review, signal);
    if (outcome.forPerson) tell(outcome.forPerson);
    if (outcome.failed) {
      await ask(ctx, { agent, signal }, "Nothing was committed.", outcome.forPerson ?? "", ["OK"]);
    }
    if (outcome.forAgent && outcome.again) agent.steer(message(outcome.forAgent));
    else if (outcome.forAgent) news.set(agent, outcome.forAgent);
  });

  for (const [verb, description] of Object.entries(COMMANDS)) {
    ctx.effect(() =>
      ctx.commands.register({
        name: `deltabox-${verb}`,
        description,
        ...(verb === "commit" ? { input: { hint: "[message]" } } : {}),
        async handler({ agent, rawInput }) {
          try {
            if (verb === "commit" || verb === "abort") await agent.whenIdle();
            const conversation = await conversations.of(agent);
            const text = await conversation[verb as keyof typeof COMMANDS](rawInput);
            if (verb === "abort") news.set(agent, DISCARDED);
            return { kind: "success", text };
          } catch (error) {
            return { kind: "error", text: explain(error) };
          }
        },
      }),
    );
  }
}

/** Gives the chosen label, or "" with nobody to ask, as in the headless profile. */
async function ask(
  ctx: Context,
  turn: { agent: Agent; signal: AbortSignal },
  question: string,
  text: string,
  labels: string[],
): Promise<string> {
  // No run of backticks in the text can close a longer fence.
  const longest = (text.match(/`+/g) ?? []).reduce((most, run) => Math.max(most, run.length), 2);
  const fence = "`".repeat(longest + 1);
  const detail = `${fence}diff\n${text.trimEnd()}\n${fence}`;
  const questions = [{ id: name, question, detail, options: labels.map((label) => ({ label })) }];
  const reply = await ctx.userQuestions.ask({ questions, ...turn }).catch(() => undefined);
  return reply?.answers[0]?.selected[0] ?? "";
}

function message(text: string) {
  const source = { kind: "plugin", plugin: name } as const;
  return createUserMessage({ content: [{ type: "text", text }], source });
}

function tell(what: unknown): void {
  console.error(`deltabox: ${explain(what)}`);
}
