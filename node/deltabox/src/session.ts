import type { Connection } from "./connection.ts";
import type * as types from "./generated.ts";
import { FilesCalls, SessionCalls } from "./generated.ts";
import { Process } from "./process.ts";
import type { Project } from "./project.ts";

const PIECE_BYTES = 16 << 20;

export class Session extends SessionCalls {
  readonly name: string;
  /** What to tell a person about its start, such as a fallback view. */
  readonly notices: readonly string[];
  readonly project: Project;
  readonly files: Files;

  constructor(connection: Connection, project: Project, info: types.SessionInfo) {
    super(connection, { session: info.name });
    this.name = info.name;
    this.notices = info.notices;
    this.project = project;
    this.files = new Files(connection, { session: info.name });
  }

  /** Start a command, and return once it runs. */
  async spawn(
    command: types.SpawnOptions["command"],
    options?: Omit<types.SpawnOptions, "command">,
  ): Promise<Process> {
    const given = { ...options, command };
    return new Process(this.connection, await this.launch("spawn", given));
  }

  /** Start a sibling that has this session's pending work. */
  fork(options?: types.SessionForkOptions): Promise<Session>;
  fork(name: string | undefined, options?: types.SessionForkOptions): Promise<Session>;
  async fork(...args: unknown[]): Promise<Session> {
    const info = await this.invoke<types.SessionInfo>("session.fork", ["name"], args);
    return new Session(this.connection, this.project, info);
  }

  /** Begin a scope whose changes can be seen, and kept or discarded, by themselves. */
  async begin(label?: string): Promise<ReviewScope> {
    const checkpoint = await this.request<types.Checkpoint>("review.begin", { label });
    return {
      checkpoint,
      diff: (options) => this.diff({ ...options, since: checkpoint.id }),
      keep: () => this.invoke("review.keep", ["checkpoint"], [checkpoint.id]),
      discard: () => this.invoke("review.discard", ["checkpoint"], [checkpoint.id]),
    };
  }

  history(options?: Omit<types.HistoryOptions, "session">): Promise<readonly types.Event[]> {
    return this.project.history(this.name, options);
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }
}

export interface ReviewScope {
  readonly checkpoint: types.Checkpoint;
  diff(options?: Omit<types.DiffOptions, "since">): Promise<types.PatchedDiff>;
  /** End the scope, and leave its changes pending. */
  keep(): Promise<void>;
  /** End the scope, and undo its changes. Restoring the result brings them back. */
  discard(): Promise<types.Checkpoint>;
}

export class Files extends FilesCalls {
  /** A file's bytes: all of them, or `length` from `offset`. */
  async read(
    path: string | Uint8Array,
    options: Omit<types.FilesReadOptions, "path"> = {},
  ): Promise<Buffer> {
    const pieces = [];
    let offset = options.offset ?? 0;
    for (let left = options.length ?? Infinity; ; ) {
      const given = { ...options, path, offset, length: Math.min(left, PIECE_BYTES) };
      const read = await this.request<types.FileContent>("files.read", given);
      const piece = read.contentBytes ?? Buffer.from(read.content);
      pieces.push(piece);
      offset += piece.length;
      left -= piece.length;
      if (!piece.length || !left || offset >= read.size) return Buffer.concat(pieces);
    }
  }
}
