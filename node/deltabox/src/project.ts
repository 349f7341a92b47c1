import { EventEmitter, on } from "node:events";
import { stat } from "node:fs/promises";
import { resolve } from "node:path";
import { Connection, type ServerOptions } from "./connection.ts";
import { DeltaboxError } from "./errors.ts";
import type * as types from "./generated.ts";
import { ProjectCalls } from "./generated.ts";
import { Session } from "./session.ts";

const PROTOCOL = 1;

export interface Claim extends AsyncDisposable {
  release(): Promise<void>;
}

/** A directory whose sessions this program drives, through a `deltabox serve` of its own. */
export class Project extends ProjectCalls {
  readonly root: string;
  /** The version of the server. */
  readonly version: string;

  private constructor(connection: Connection, info: types.Info) {
    super(connection);
    this.root = info.project;
    this.version = info.version;
  }

  /** With no directory, the project is the git top level above here, else this directory. */
  static async open(directory?: string, options: ServerOptions = {}): Promise<Project> {
    const named = resolve(options.cwd ?? "", directory ?? "");
    if (!(await stat(named).catch(() => {}))?.isDirectory()) {
      const hint = "Name the project's directory.";
      throw new DeltaboxError("not_found", `'${named}' is not a directory`, { hint });
    }
    const connection = new Connection(directory, options);
    try {
      const info = await connection.request<types.Info>("info", {});
      if (info.protocol === PROTOCOL) return new Project(connection, info);
      const why = `deltabox ${info.version} speaks protocol ${info.protocol}, not ${PROTOCOL}`;
      throw new DeltaboxError("unavailable", why, { hint: "Update the npm package." });
    } catch (error) {
      await connection.close();
      throw error;
    }
  }

  /** The deltabox command that serves it. */
  get binary(): string {
    return this.connection.binary;
  }

  /** True once it was closed, or its server has died. */
  get closed(): boolean {
    return !this.connection.alive;
  }

  /** Start a session. */
  create(options?: types.SessionCreateOptions): Promise<Session>;
  create(name: string | undefined, options?: types.SessionCreateOptions): Promise<Session>;
  async create(...args: unknown[]): Promise<Session> {
    return new Session(this.connection, this, await this.invoke("session.create", ["name"], args));
  }

  /** An existing session. `default` is always there: it starts when it is first needed. */
  async connect(name = "default"): Promise<Session> {
    const found = (await this.sessions()).find((each) => each.name === name);
    if (found) return found;
    if (name === "default") return new Session(this.connection, this, { name, notices: [] });
    const hint = "Start it with create, or list those that exist with sessions.";
    throw new DeltaboxError("not_found", `there is no session '${name}'`, { hint });
  }

  /** The live sessions, by name. */
  async sessions(): Promise<Session[]> {
    const found = await this.request<types.SessionInfo[]>("session.list", {});
    return found.map((info) => new Session(this.connection, this, info));
  }

  /** The history's events as they happen, until the loop is left or `signal` aborts. */
  async *follow(options: types.HistoryFollowOptions = {}): AsyncGenerator<types.Event> {
    const left = new AbortController();
    const signal = AbortSignal.any([left.signal, ...(options.signal ? [options.signal] : [])]);
    const emitter = new EventEmitter();
    const events = on(emitter, "event");
    this.request("history.follow", { ...options, signal }, (_, { event }) =>
      emitter.emit("event", event),
    ).catch((error) => left.signal.aborted || emitter.emit("error", error));
    try {
      for await (const [event] of events) yield event;
    } finally {
      left.abort();
    }
  }

  /** Hold a claim on paths until it is released, or the project is closed. */
  async claim(
    patterns: types.ClaimOptions["patterns"],
    options?: Omit<types.ClaimOptions, "patterns">,
  ): Promise<Claim> {
    const given = { ...options, patterns };
    const { ended, cancel } = await this.launch("claim", given);
    const release = async () => {
      cancel();
      await ended.catch(() => {}); // however the request ended, the claim has too
    };
    return { release, [Symbol.asyncDispose]: release };
  }

  /** End the commands that were started here, and the server. Sessions and their work stay. */
  close(): Promise<void> {
    return this.connection.close();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }
}
