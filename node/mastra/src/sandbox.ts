import { createHash, randomBytes } from "node:crypto";
import { isAbsolute, join, relative, resolve } from "node:path";
import {
  MastraSandbox,
  type MastraSandboxOptions,
  type ProviderStatus,
  type SandboxCloneOptions,
  type SandboxInfo,
  SandboxNotReadyError,
} from "@mastra/core/workspace";
import { Project, type ServerOptions, type Session, type SessionCreateOptions } from "deltabox";
import { connectOrCreate, viewPath, within } from "deltabox/harness";
import { DeltaboxFilesystem } from "./filesystem.ts";
import { DeltaboxProcesses } from "./processes.ts";

type PolicyOptions = Exclude<SessionCreateOptions["policy"], string | null | undefined>;

/** Any key of a policy, such as `network` or `image`, can stand here by itself. */
export interface DeltaboxSandboxOptions
  extends Omit<MastraSandboxOptions, "processes">,
    PolicyOptions {
  /** The session's name. A sandbox with the id of a live session connects to that. */
  id?: string;
  /** The project's directory (default: this process's). */
  project?: string;
  /** A command's limit in milliseconds, unless it has its own. */
  timeout?: number;
  /** Let `destroy` end a session that has pending work. */
  discardOnDestroy?: boolean;
  /** The other options of `project.create`, such as `view` and `ttl`. */
  session?: Omit<SessionCreateOptions, "name" | "policy">;
  server?: ServerOptions;
}

/** A deltabox session. Its changes stay private until `sandbox.session.commit()`. */
export class DeltaboxSandbox extends MastraSandbox {
  readonly id: string;
  readonly name = "DeltaboxSandbox";
  readonly provider = "deltabox";
  /** The session's name: the id, or a digest of one that no session can have. */
  readonly sandboxId: string;
  readonly filesystem: DeltaboxFilesystem;
  declare readonly processes: DeltaboxProcesses;
  status: ProviderStatus = "pending";
  readonly #options: DeltaboxSandboxOptions;
  readonly #createdAt = new Date();
  #live?: { session: Session; viewPath: string };

  constructor(options: DeltaboxSandboxOptions = {}) {
    super({ ...options, name: "DeltaboxSandbox", processes: new DeltaboxProcesses() });
    this.#options = { ...options, project: resolve(options.project ?? "") };
    this.id = options.id ?? `mastra-${randomBytes(4).toString("hex")}`;
    const digest = createHash("sha256").update(this.id).digest("hex").slice(0, 16);
    this.sandboxId = /^\w[\w-]{0,63}$/.test(this.id) ? this.id : `mastra-${digest}`;
    this.defaultCommandTimeout = options.timeout;
    this.filesystem = new DeltaboxFilesystem(this);
  }

  /** The client's session, to review and commit. It is there while the sandbox runs. */
  get session(): Session {
    if (!this.#live) throw new SandboxNotReadyError(this.id);
    return this.#live.session;
  }

  override async start(): Promise<{ outcome: "created" | "connected" }> {
    const {
      id,
      project: root,
      timeout,
      discardOnDestroy,
      session,
      server,
      ...rest
    } = this.#options;
    const { onStart, onStop, onDestroy, env, workingDirectory, ...policy } = rest;
    await this.stop();
    const project = await Project.open(root, { actor: "mastra", ...server });
    try {
      const found = await connectOrCreate(project, this.sandboxId, { ...session, policy });
      this.#live = { session: found.session, viewPath: await viewPath(found.session) };
      return { outcome: found.created ? "created" : "connected" };
    } catch (error) {
      await project.close();
      throw error;
    }
  }

  /** If the server has died, this starts another, and connects to the same session. */
  override async ensureRunning(): Promise<void> {
    if (this.status === "running" && this.#live?.session.project.closed) this.status = "stopped";
    await super.ensureRunning();
  }

  /** End its commands. The session and its work stay, and `start` connects again. */
  override async stop(): Promise<void> {
    const live = this.#live;
    this.#live = undefined;
    if (this.status === "running") this.status = "stopped";
    await live?.session.project.close();
  }

  /** End the session. One with pending work stays, unless `discardOnDestroy` is set. */
  override async destroy(): Promise<void> {
    await this.stop();
    const { project: root, server, discardOnDestroy } = this.#options;
    await using project = await Project.open(root, { actor: "mastra", ...server });
    const session = (await project.sessions()).find((each) => each.name === this.sandboxId);
    if (discardOnDestroy) await session?.stop({ force: true });
    else if ((await session?.status())?.pending) {
      this.logger.warn(`deltabox session ${this.sandboxId} has pending work, and is kept`);
    } else await session?.close();
    this.status = "destroyed";
  }

  /** A sibling with the same settings. It starts from the project, without this one's work. */
  clone(options: SandboxCloneOptions = {}): DeltaboxSandbox {
    const { idleTimeoutMinutes: minutes, workingDirectory = this.workingDirectory } = options;
    return new DeltaboxSandbox({
      ...this.#options,
      id: options.sandboxId ?? options.id,
      env: { ...this.getEnv(), ...options.env },
      workingDirectory,
      session: { ...this.#options.session, ...(minutes ? { ttl: minutes * 60 } : {}) },
    });
  }

  /** @internal A path from the project's top. Unless it is a real path, `/` is the working directory. */
  locate(path: string): string {
    const { root } = this.session.project;
    const start = resolve(root, this.workingDirectory ?? "");
    if (!isAbsolute(path)) return relative(root, join(start, path)) || ".";
    for (const top of [this.#live?.viewPath, root, this.#options.project]) {
      const inner = top && within(top, path);
      if (inner) return inner;
    }
    return this.locate(`.${path}`);
  }

  override getInstructions(): string {
    return "Commands run confined, in a private view of the project. Use relative paths. Changes reach the project only once they are committed.";
  }

  override async getInfo(): Promise<SandboxInfo> {
    const { id, name, provider, status } = this;
    const live = this.#live?.session;
    const metadata = live && !live.project.closed ? { ...(await live.status()) } : undefined;
    return { id, name, provider, status, createdAt: this.#createdAt, metadata };
  }
}
