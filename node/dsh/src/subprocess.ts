/** The harness's processes and terminals, each started through `deltabox exec`. */

import type { Context } from "@deepseek-ai/cordis";
import {
  type ConfinedArgv,
  type SandboxPolicy,
  SandboxProvider,
  SandboxUnavailableError,
} from "@deepseek-ai/dsh-sandbox";
import type { SubprocessSpawnSpec, SubprocessTerminalSpawnSpec } from "@deepseek-ai/dsh-subprocess";
import { LocalSubprocessRuntime } from "@deepseek-ai/dsh-subprocess-local";
import type { Conversations } from "./conversations.ts";

export class SessionSubprocess extends LocalSubprocessRuntime {
  private readonly conversations: Conversations;

  constructor(ctx: Context, conversations: Conversations) {
    super(ctx);
    this.conversations = conversations;
  }

  override spawn(spec: SubprocessSpawnSpec) {
    return super.spawn(this.inSession(spec));
  }

  override async spawnTerminal(spec: SubprocessTerminalSpawnSpec) {
    return super.spawnTerminal(this.inSession(spec));
  }

  /** The working directory is entered inside, since it may exist only there. */
  private inSession<Spec extends SubprocessSpawnSpec | SubprocessTerminalSpawnSpec>(spec: Spec) {
    const conversation = this.conversations.current;
    const { name, project } = conversation.session;
    const passed = Object.entries(spec.env ?? {}).filter(([, value]) => value !== undefined);
    // A search names its directory as an argument. A script stays as it is.
    const words = [spec.cwd, ...spec.argv].map((word, index, all) =>
      word.startsWith("/") && all[index - 1] !== "-c" ? conversation.inView(word) : word,
    );
    const argv = [
      ...[project.binary, "exec", name, `--project=${project.root}`],
      ...passed.map(([key]) => `--env=${key}`),
      ...["--", "sh", "-c", 'cd "$0" && exec "$@"', ...words],
    ];
    return { ...spec, argv, cwd: project.root, env: { ...spec.env, DELTABOX_ACTOR: "dsh" } };
  }
}

/** The session confines every command, and the harness's own sandbox cannot nest in it. */
export class SessionSandbox extends SandboxProvider {
  confine(argv: readonly string[], policy: SandboxPolicy): ConfinedArgv {
    if (policy.mode === "read-only") {
      throw new SandboxUnavailableError(policy.mode, "a deltabox session is writable");
    }
    return { argv: [...argv], enforcement: "full", denialSignatures: [], runnerFailureRules: [] };
  }
}
