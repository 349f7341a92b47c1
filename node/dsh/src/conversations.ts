/** The session behind each conversation. A subagent shares that of the agent that started it. */

import { homedir, tmpdir } from "node:os";
import { dirname, join } from "node:path";
import type { Context } from "@deepseek-ai/cordis";
import type { Agent } from "@deepseek-ai/dsh-agent";
import { type AgentFiles, Conversation, hostFiles, type Settings, within } from "deltabox/harness";

export class Conversations {
  readonly #ctx: Context;
  readonly #settings: Settings;
  readonly #opening = new Map<Agent, Promise<Conversation>>();
  readonly #open = new Map<Agent, Conversation>();

  constructor(ctx: Context, settings: Settings) {
    this.#ctx = ctx;
    this.#settings = settings;
  }

  root(agent: Agent): Agent {
    const { origin, parentSession } = agent.session.header;
    const parent = origin === "subagent" && parentSession && this.#ctx.agents.get(parentSession);
    return parent ? this.root(parent) : agent;
  }

  async of(agent: Agent): Promise<Conversation> {
    const root = this.root(agent);
    const known = this.#open.get(root);
    if (known && !known.session.project.closed) return known;
    const opening = this.#opening.get(root) ?? this.#start(root);
    this.#opening.set(root, opening);
    return opening.finally(() => this.#opening.delete(root));
  }

  /** That of the agent whose tool is running. With none it throws, so nothing runs on the host. */
  get current(): Conversation {
    const agent = this.#ctx.agents.currentInitiator();
    const known = agent && this.#open.get(this.root(agent));
    if (!known) throw new Error("deltabox runs commands only for an agent that has a session");
    return known;
  }

  /** The files of the agent whose tool is running. The harness itself reads the host's. */
  async files(): Promise<AgentFiles> {
    const agent = this.#ctx.agents.currentInitiator();
    return agent ? (await this.of(agent)).files(isHarnessFile) : hostFiles;
  }

  async close(agents = [...this.#open.keys()]): Promise<void> {
    for (const agent of agents) {
      const known = this.#open.get(agent);
      this.#open.delete(agent);
      if (known && !known.session.project.closed) await known.close();
    }
  }

  async #start(root: Agent): Promise<Conversation> {
    const { id, cwd = process.cwd(), agentPreset } = root.session.header;
    if (agentPreset === "minimal") {
      throw new Error(
        "deltabox cannot confine the preset 'minimal', whose editor has its own files",
      );
    }
    const given = this.#settings.policy;
    const policy = typeof given === "string" ? { file: given } : given;
    const allowRead = [...(policy?.allowRead ?? []), ...(await searchProgram())];
    const name = `dsh-${id.replace(/\W/g, "").slice(-8).toLowerCase()}`;
    const settings = { name, ...this.#settings, policy: { ...policy, allowRead } };
    const conversation = await Conversation.open(cwd, "dsh", settings);
    this.#open.set(root, conversation);
    return conversation;
  }
}

/** The directory of the harness's own ripgrep, which may lie in the home that a session hides. */
async function searchProgram(): Promise<string[]> {
  const specifier = "@vscode/ripgrep";
  return import(specifier).then(
    ({ rgPath }) => [dirname(rgPath)],
    () => [],
  );
}

/** The person's instructions and skills, and long output that the harness has put in a file. */
function isHarnessFile(path: string): boolean {
  const home = process.env.DSH_HOME || join(homedir(), ".dsh");
  const own = [join(home, "AGENTS.md"), join(home, "skills"), join(homedir(), ".agents/skills")];
  const isOutput = /^dsh-(spill|subprocess)-/.test(within(tmpdir(), path) ?? "");
  return isOutput || own.some((each) => within(each, path));
}
