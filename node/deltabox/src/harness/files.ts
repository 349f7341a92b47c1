/** The files behind a harness's tools, by absolute path. */

import { readdir, readFile, stat } from "node:fs/promises";
import { basename, dirname, isAbsolute, relative, resolve } from "node:path";
import { DeltaboxError, unlessMissing } from "../errors.ts";
import type { FileInfo } from "../generated.ts";
import type { Session } from "../session.ts";

const MAX_LINKS = 40;
const MAX_OUTSIDE_BYTES = 16 << 20;

export interface Entry {
  kind: string;
  size: number;
  /** It changes with a file's content. */
  version: string;
}

export interface AgentFiles {
  /** Follows symlinks. Undefined if nothing is there. */
  stat(path: string): Promise<Entry | undefined>;
  read(path: string): Promise<Buffer>;
  list(path: string): Promise<string[]>;
  /** Makes the directories above it. In the project, `expect` is the version that it must have. */
  write(path: string, content: string, expect?: string): Promise<void>;
}

/** `path` relative to `directory`, or undefined if it is not in there. */
export function within(directory: string, path: string): string | undefined {
  const inner = relative(directory, path);
  return inner === ".." || inner.startsWith("../") || isAbsolute(inner) ? undefined : inner || ".";
}

/** As `files.stat`, but of what a symlink leads to. Undefined if nothing is there. */
export async function followed(session: Session, path: string): Promise<FileInfo | undefined> {
  for (let links = 0; links < MAX_LINKS; links++) {
    const info = await session.files.stat(path).catch(unlessMissing);
    if (!info?.target) return info;
    path = resolve(session.project.root, dirname(info.path), info.target);
  }
  throw new DeltaboxError("usage", `${path} has too many levels of symlinks`);
}

export function projectFiles(session: Session): AgentFiles {
  return {
    async stat(path) {
      const info = await followed(session, path);
      return info && { kind: info.kind, size: info.size, version: info.digest ?? info.kind };
    },
    read: (path) => session.files.read(path),
    list: async (path) => (await session.files.list(path)).map((each) => basename(each.path)),
    async write(path, content, expect) {
      await session.files.write(path, content, { expect });
    },
  };
}

/** What the session's commands see outside the project, such as its own /tmp. */
export function confinedFiles(session: Session): AgentFiles {
  const run = async (script: string, path: string, stdin?: string) => {
    const options = { stdin, maxOutput: MAX_OUTSIDE_BYTES, timeout: 60 };
    const result = await session.exec(["sh", "-c", script, "sh", path], options);
    if (result.stdoutDropped) throw new DeltaboxError("too_large", `${path} is over 16 MiB`);
    if (result.ok) return result.stdoutBytes ?? Buffer.from(result.stdout);
    throw new DeltaboxError("error", [result.stderr.trim(), ...result.denials].join("\n"));
  };
  return {
    async stat(path) {
      const script = `if [ -d "$1" ]; then echo directory; elif [ -f "$1" ]; then
        printf 'file '; cksum <"$1"; elif [ -e "$1" ]; then echo other; fi`;
      const [kind, sum, size = 0] = `${await run(script, path)}`.trim().split(/\s+/);
      return kind ? { kind, size: Number(size), version: `${sum}:${size}` } : undefined;
    },
    read: (path) => run('cat "$1"', path),
    list: async (path) => `${await run('ls -A "$1"', path)}`.split("\n").slice(0, -1),
    async write(path, content) {
      await run('mkdir -p "$(dirname "$1")" && cat >"$1"', path, content);
    },
  };
}

/** This machine's own files, for those that belong to the harness. It writes none. */
export const hostFiles: AgentFiles = {
  async stat(path) {
    const found = await stat(path).catch(() => undefined);
    const kind = found?.isDirectory() ? "directory" : found?.isFile() ? "file" : "other";
    return found && { kind, size: found.size, version: `${found.ctimeMs}` };
  },
  read: (path) => readFile(path),
  list: (path) => readdir(path),
  async write(path) {
    throw new DeltaboxError("policy", `${path} is outside the session, and read-only`);
  },
};
