/** One conversation's session: where its tools act, and what becomes of its work after a task. */

import { randomBytes } from "node:crypto";
import { join } from "node:path";
import { stripVTControlCharacters } from "node:util";
import { DeltaboxError } from "../errors.ts";
import type { CommitResult, SessionCreateOptions } from "../generated.ts";
import { Project } from "../project.ts";
import type { Session } from "../session.ts";
import { type AgentFiles, confinedFiles, hostFiles, projectFiles, within } from "./files.ts";
import { connectOrCreate, viewPath } from "./sessions.ts";

const MAX_ROUNDS = 100;
const MAX_PATHS = 50;
const MAX_GATE_OUTPUT = 8000;
const MAX_DIFF = 200_000;

export interface Settings extends Omit<SessionCreateOptions, "gate" | "signal"> {
  /** After each task: ask the person (the default), or commit. */
  mode?: "ask" | "auto";
  /** A script that must pass before anything is committed. */
  gate?: string;
  /** How often the agent is sent back after one task (default: 3). */
  rounds?: number;
}

/** The person's answer to a diff. Undefined leaves the work pending. */
export type Answer = "commit" | "discard" | undefined;

export const ANSWERS: Record<string, Answer> = {
  "Keep pending": undefined,
  Commit: "commit",
  Discard: "discard",
};

export interface Outcome {
  forPerson?: string;
  forAgent?: string;
  /** Whether the agent should act on that now. */
  again?: boolean;
  /** The commit was refused for good, and `forPerson` says why. */
  failed?: boolean;
}

export const DISCARDED = "The user rejected your pending changes, and they were rolled back.";

/** The person's commands, each a method of `Conversation`. */
export const COMMANDS = {
  status: "Show what is pending in the deltabox session",
  review: "Show the diff of what is pending",
  commit: "Commit what is pending to the project, with an optional message",
  abort: "Discard what is pending",
} as const;

export function explain(error: unknown, hint?: string): string {
  if (!(error instanceof DeltaboxError)) return String(error);
  const paths = error.conflicts.map(({ path, detail, reason, sidecar }) => {
    return `${path}: ${detail || reason}${sidecar ? `; the project's version is ${sidecar}` : ""}`;
  });
  const output = error.gate && (error.gate.stdout + error.gate.stderr).slice(-MAX_GATE_OUTPUT);
  const plain = output && stripVTControlCharacters(output).replace(/[^\P{Cc}\n\t]/gu, "");
  const message = paths.length ? error.message.split("\n")[0] : error.message; // it lists them too
  return [message, listed(paths), plain, hint ?? error.hint].filter(Boolean).join("\n");
}

export class Conversation {
  readonly session: Session;
  /** Where commands find the project. */
  readonly viewPath: string;
  readonly #settings: Settings;
  #sentBack = 0;
  #task = "";

  private constructor(session: Session, viewPath: string, settings: Settings) {
    this.session = session;
    this.viewPath = viewPath;
    this.#settings = settings;
  }

  /** Connect to the session that `settings` name, or start it, in the project around `cwd`. */
  static async open(cwd: string, actor: string, settings: Settings): Promise<Conversation> {
    const { mode = "ask", gate, rounds = 3, name, ...options } = settings;
    const refuse = (why: string) => new DeltaboxError("usage", why);
    if (mode !== "ask" && mode !== "auto") throw refuse(`the mode is ask or auto, not '${mode}'`);
    if (gate?.trim() === "") throw refuse("the gate is empty: give a script, or leave it out");
    if (!Number.isInteger(rounds) || rounds < 1 || rounds > MAX_ROUNDS) {
      throw refuse(`there can be 1 to ${MAX_ROUNDS} rounds`);
    }
    const project = await Project.open(undefined, { cwd, actor });
    try {
      const named = name ?? `${actor}-${randomBytes(4).toString("hex")}`;
      const gated = options.allowCommit ? { ...options, gate } : options; // the agent's own commits
      const { session } = await connectOrCreate(project, named, gated);
      return new Conversation(session, await viewPath(session), { mode, gate, rounds });
    } catch (error) {
      await project.close();
      throw error;
    }
  }

  /** For the system prompt. */
  get instructions(): string {
    const { mode, gate } = this.#settings;
    const moved = this.viewPath !== this.session.project.root;
    return [
      "Your tools work in a deltabox session: a private view of the project.",
      mode === "auto"
        ? "When you finish, your changes are merged into the project."
        : "When you finish, the user reviews your changes, and commits or discards them.",
      gate && `They must pass this check first: ${gate}`,
      moved && `Commands find the project at ${this.viewPath}, so use relative paths in them.`,
      "If someone else changed the same lines, their version appears as FILE.deltabox-theirs.",
      "Merge it into FILE, and delete it.",
    ]
      .filter(Boolean)
      .join(" ");
  }

  /** A path as the project has it, if it was given as commands see it. */
  inProject(path: string): string {
    const inner = within(this.viewPath, path);
    return inner === undefined ? path : join(this.session.project.root, inner);
  }

  /** The reverse of `inProject`. */
  inView(path: string): string {
    const inner = within(this.session.project.root, path);
    return inner === undefined ? path : join(this.viewPath, inner);
  }

  /** The files as commands see them, beside the harness's own, such as its skills. */
  files(isHarnessFile: (path: string) => boolean): AgentFiles {
    const { session } = this;
    const at = (path: string) => {
      if (within(session.project.root, this.inProject(path))) return projectFiles(session);
      return isHarnessFile(path) ? hostFiles : confinedFiles(session);
    };
    return {
      stat: (path) => at(path).stat(this.inProject(path)),
      read: (path) => at(path).read(this.inProject(path)),
      list: (path) => at(path).list(this.inProject(path)),
      write: (path, ...rest) => at(path).write(this.inProject(path), ...rest),
    };
  }

  /** With nothing pending, a task starts from what others have committed meanwhile. */
  async beginTask(prompt: string): Promise<void> {
    this.#sentBack = 0;
    this.#task = [...(prompt.trim().split("\n")[0] ?? "")].slice(0, 72).join("").toWellFormed();
    const { pending, view } = await this.session.status();
    if (!pending && view !== "direct") await this.session.sync();
  }

  /** Commit the task's work, or ask whether to. It throws nothing: the outcome says what failed. */
  async endTask(ask: (diff: string) => Promise<Answer>, signal?: AbortSignal): Promise<Outcome> {
    const { session } = this;
    try {
      if (!(await session.status()).pending) return {};
      if (this.#settings.mode === "auto") return { forPerson: await this.commit("", signal) };
      const { digest, text = "" } = await session.diff({ text: "unified" });
      const answer = await ask(shortened(text));
      if (!answer) return { forPerson: this.#pending };
      if ((await session.diff()).digest !== digest) {
        return { forPerson: `The work changed while you looked at it. ${this.#pending}` };
      }
      if (answer === "commit") return { forPerson: await this.commit("", signal, digest) };
      return { forPerson: await this.abort(), forAgent: DISCARDED };
    } catch (error) {
      const canMend = error instanceof DeltaboxError && (error.gate || error.conflicts.length);
      if (!canMend || this.#sentBack === this.#settings.rounds) {
        return { forPerson: `${explain(error)}\n${this.#pending}`, failed: true };
      }
      this.#sentBack++;
      const next = error.gate
        ? "Mend what the check reports, and finish."
        : "Merge each FILE.deltabox-theirs into FILE and delete it. Settle any other path with " +
          "`deltabox resolve --ours -- PATH`, or --theirs. Then finish.";
      return { forAgent: `deltabox: ${explain(error, next)}`, again: true };
    }
  }

  async status(): Promise<string> {
    const { name, pending, unresolved } = await this.session.status();
    if (!pending) return `Nothing is pending in session ${name}.`;
    const { text } = await this.session.diff({ text: "stat" });
    const open = unresolved.map(({ path }) => `unresolved: ${path}`);
    return `Pending in session ${name}:\n${shortened(text ?? "")}${listed(open)}`.trim();
  }

  async review(): Promise<string> {
    const { text } = await this.session.diff({ text: "unified" });
    return text ? shortened(text) : "Nothing is pending.";
  }

  async commit(given = "", signal?: AbortSignal, expect?: string | null): Promise<string> {
    const { gate } = this.#settings;
    const message = given.trim() || this.#task;
    return summary(await this.session.land({ gate, message, expect, signal }));
  }

  async abort(): Promise<string> {
    const { discarded, checkpoint } = await this.session.abort();
    const back = ` To take that back: deltabox restore ${this.session.name} ${checkpoint}`;
    return `Discarded ${discarded.length} path(s).${checkpoint ? back : ""}`;
  }

  /** End its commands, and the session unless work is pending. */
  async close(): Promise<void> {
    try {
      await this.session.close();
    } finally {
      await this.session.project.close();
    }
  }

  get #pending(): string {
    return `The work stays pending. To see it: deltabox diff ${this.session.name}`;
  }
}

function summary({ committed, published, heldBack, notes }: CommitResult): string {
  const first = committed ? `Committed ${published.length} path(s).` : "Nothing was committed.";
  const held = heldBack.map(({ path, detail }) => `held back ${path}: ${detail}`);
  return [first, listed([...published, ...held]), ...notes].filter(Boolean).join("\n");
}

/** A path is the agent's text, so it gets no control character through to a terminal. */
function listed(lines: string[]): string {
  const more = lines.length > MAX_PATHS ? [`and ${lines.length - MAX_PATHS} more`] : [];
  const shown = [...lines.slice(0, MAX_PATHS), ...more];
  return shown.map((line) => `  ${line.replace(/\p{Cc}/gu, "?")}`).join("\n");
}

function shortened(diff: string): string {
  if (diff.length <= MAX_DIFF) return diff;
  return `${diff.slice(0, MAX_DIFF)}\nThe diff is cut off here. 'deltabox diff' shows all of it.\n`;
}
