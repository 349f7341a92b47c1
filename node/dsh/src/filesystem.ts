/** The harness's filesystem service, on the session's files. */

import { isUtf8 } from "node:buffer";
import { join, resolve } from "node:path";
import { Readable } from "node:stream";
import { pathToFileURL } from "node:url";
import type { Context } from "@deepseek-ai/cordis";
import * as fs from "@deepseek-ai/dsh-fs";
import type { SandboxExecutionPolicy } from "@deepseek-ai/dsh-sandbox";
import { DeltaboxError } from "deltabox";
import { type AgentFiles, explain, within } from "deltabox/harness";
import type { Conversations } from "./conversations.ts";

const MAX_TEXT_BYTES = 64 << 20;
const CODES: Record<string, fs.FsErrorCode> = {
  conflict: "FS_STALE_VERSION",
  not_found: "FS_NOT_FOUND",
  policy: "FS_PERMISSION_DENIED",
  too_large: "FS_TOO_LARGE",
};

export class SessionFileSystem extends fs.FileSystem {
  // Not #private: the harness reaches a service through a proxy.
  private readonly conversations: Conversations;

  constructor(ctx: Context, conversations: Conversations) {
    super(ctx);
    this.conversations = conversations;
  }

  override get sandboxMode() {
    return "workspace-write" as const;
  }

  async resolve(path: string, options?: { cwd?: string }): Promise<fs.FsTarget> {
    return targetAt(resolve(options?.cwd ?? "", path));
  }

  processPath(target: fs.FsTarget): string {
    return target.displayPath;
  }

  fileUrl(target: fs.FsTarget): string {
    return pathToFileURL(target.displayPath).href;
  }

  contains(parent: fs.FsTarget, child: fs.FsTarget): boolean {
    return Boolean(within(parent.displayPath, child.displayPath));
  }

  async stat({ displayPath }: fs.FsTarget): Promise<fs.FsInfo | undefined> {
    const found = await this.use((files) => files.stat(displayPath));
    const type = found?.kind === "file" || found?.kind === "directory" ? found.kind : "other";
    return found && { type, size: found.size, version: fs.FsVersion(found.version) };
  }

  /** Links are followed here too: none can lead out of the session. */
  async lstat(path: string, options?: { cwd?: string }): Promise<fs.FsPathInfo | undefined> {
    return this.stat(await this.resolve(path, options));
  }

  async readBytes(target: fs.FsTarget, _: unknown, maxBytes: number): Promise<Uint8Array> {
    const found = await this.stat(target);
    if (!found) throw failure(target, "does not exist", "FS_NOT_FOUND");
    if (found.type !== "file") throw failure(target, "is not a file", "FS_NOT_REGULAR_FILE");
    if ((found.size ?? 0) > maxBytes) throw failure(target, "is too large", "FS_TOO_LARGE");
    return this.use((files) => files.read(target.displayPath));
  }

  async readText(target: fs.FsTarget): Promise<string> {
    const bytes = await this.readBytes(target, undefined, MAX_TEXT_BYTES);
    if (!isUtf8(bytes) || bytes.includes(0)) throw failure(target, "is not text", "FS_NOT_TEXT");
    return Buffer.from(bytes).toString();
  }

  async streamText(target: fs.FsTarget): Promise<AsyncIterable<string>> {
    return Readable.from([await this.readText(target)]);
  }

  async listDir(target: fs.FsTarget): Promise<fs.FsDirEntry[]> {
    const found = await this.stat(target);
    if (!found) throw failure(target, "does not exist", "FS_NOT_FOUND");
    if (found.type !== "directory") throw failure(target, "is no directory", "FS_NOT_DIRECTORY");
    const names = await this.use((files) => files.list(target.displayPath));
    const entry = async (name: string) => {
      const child = targetAt(join(target.displayPath, name));
      const info = await this.stat(child).catch(() => undefined);
      return { name, target: child, type: "other" as const, ...info };
    };
    return Promise.all(names.sort().map(entry));
  }

  async writeText(
    target: fs.FsTarget,
    content: string,
    expected?: fs.FsWriteIntent,
    _?: AbortSignal,
    policy?: SandboxExecutionPolicy,
  ): Promise<fs.FsWriteOutcome> {
    const old = await this.stat(target);
    if (old && expected?.kind === "createIfAbsent") {
      throw failure(target, "exists: read it before you replace it", "FS_NOT_OBSERVED");
    }
    if (expected?.kind === "replaceIfVersion") requireVersion(target, old, expected);
    const before = old && (await this.readText(target).then(withLf, () => undefined));
    const version = await this.replace(target, content, expected && old, policy);
    const operation = old ? "update" : "create";
    return { operation, version, before: before ?? null, after: withLf(content) };
  }

  async editText(
    target: fs.FsTarget,
    edit: fs.FsEditRequest,
    expected?: { version: fs.FsVersion },
    _?: AbortSignal,
    policy?: SandboxExecutionPolicy,
  ): Promise<fs.FsEditOutcome> {
    const old = await this.stat(target);
    if (expected) requireVersion(target, old, expected);
    const stored = await this.readText(target);
    // The model writes LF. Lines that the edit does not touch keep their own endings.
    const lines = withLf(edit.oldString).split("\n");
    const pattern = lines
      .map((line) => line.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"))
      .join("\\r?\\n");
    const parts = edit.oldString ? stored.split(new RegExp(pattern)) : [stored];
    if (parts.length === 1) throw failure(target, "does not have that text", "FS_EDIT_NOT_FOUND");
    if (parts.length > 2 && !edit.replaceAll) {
      throw failure(target, `has that text ${parts.length - 1} times`, "FS_AMBIGUOUS_EDIT");
    }
    const ending = /\r?\n/.exec(stored)?.[0] ?? "\n";
    const edited = parts.join(withLf(edit.newString).replaceAll("\n", ending));
    const version = await this.replace(target, edited, old, policy);
    return { version, before: withLf(stored), after: withLf(edited) };
  }

  private async replace(
    target: fs.FsTarget,
    content: string,
    old?: fs.FsInfo,
    policy?: SandboxExecutionPolicy,
  ): Promise<fs.FsVersion> {
    if (policy?.mode === "read-only") {
      throw failure(target, "cannot be written in read-only mode", "FS_SANDBOX_DENIED");
    }
    await this.use((files) => files.write(target.displayPath, content, old?.version));
    return (await this.stat(target))?.version ?? fs.FsVersion("");
  }

  private async use<T>(act: (files: AgentFiles) => Promise<T>): Promise<T> {
    try {
      return await act(await this.conversations.files());
    } catch (cause) {
      const code = cause instanceof DeltaboxError ? CODES[cause.kind] : undefined;
      throw new fs.FsError(explain(cause), code ?? "FS_IO_ERROR", { cause });
    }
  }
}

const withLf = (text: string) => text.replaceAll("\r\n", "\n");
const targetAt = (path: string) => ({ targetKey: fs.FsTargetKey(path), displayPath: path });

function failure(target: fs.FsTarget, why: string, code: fs.FsErrorCode): fs.FsError {
  return new fs.FsError(`"${target.displayPath}" ${why}`, code);
}

function requireVersion(target: fs.FsTarget, found?: fs.FsInfo, wanted?: { version: string }) {
  if (found?.version !== wanted?.version) {
    throw failure(target, "has changed since it was read", "FS_STALE_VERSION");
  }
}
