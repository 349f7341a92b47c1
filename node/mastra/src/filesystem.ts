import { basename, dirname, extname } from "node:path";
import * as mastra from "@mastra/core/workspace";
import { DeltaboxError, type FileInfo, type Files, unlessMissing } from "deltabox";
import { followed } from "deltabox/harness";
import type { DeltaboxSandbox } from "./sandbox.ts";

/** The files of a sandbox's session. `/` is its working directory, and real paths work too. */
export class DeltaboxFilesystem extends mastra.MastraFilesystem {
  readonly name = "DeltaboxFilesystem";
  readonly provider = "deltabox";
  readonly id: string;
  status: mastra.ProviderStatus = "pending";
  readonly #sandbox: DeltaboxSandbox;

  constructor(sandbox: DeltaboxSandbox, options: mastra.MastraFilesystemOptions = {}) {
    super({ ...options, name: "DeltaboxFilesystem" });
    this.id = `${sandbox.id}-files`;
    this.#sandbox = sandbox;
  }

  getInstructions(): string {
    return "The files are a private view of the project, which commands share. Use relative paths.";
  }

  readFile(path: string, options: mastra.ReadOptions = {}): Promise<string | Buffer> {
    return this.#at(path, async (files, where) => {
      await this.#file(path, where);
      const bytes = await files.read(where);
      return options.encoding ? bytes.toString(options.encoding) : bytes;
    });
  }

  writeFile(path: string, content: mastra.FileContent, options: mastra.WriteOptions = {}) {
    return this.#at(path, async (files, where) => {
      const old = await this.#look(where);
      if (old?.kind === "directory") throw new mastra.IsDirectoryError(path);
      if (old && options.overwrite === false) throw new mastra.FileExistsError(path);
      if (options.recursive === false) await this.#directory(dirname(path), dirname(where));
      const expected = old && options.expectedMtime;
      if (expected && expected.getTime() !== modified(old).getTime()) {
        throw new mastra.StaleFileError(path, expected, modified(old));
      }
      await files.write(where, content, { expect: expected && old.digest });
    });
  }

  appendFile(path: string, content: mastra.FileContent): Promise<void> {
    return this.#at(path, async (files, where) => {
      if ((await this.#look(where))?.kind === "directory") throw new mastra.IsDirectoryError(path);
      await files.mkdir(dirname(where));
      await this.#run(path, 'cat >>"$1"', [where], content);
    });
  }

  deleteFile(path: string, options: mastra.RemoveOptions = {}): Promise<void> {
    return this.#at(path, async (files, where) => {
      const found = await files.stat(where).catch(unlessMissing);
      if (found?.kind === "directory") throw new mastra.IsDirectoryError(path);
      if (found || !options.force) await files.delete(where);
    });
  }

  copyFile(source: string, to: string, options: mastra.CopyOptions = {}): Promise<void> {
    return this.#at(source, async (files, where) => {
      const isDirectory = (await this.#existing(source, where)).kind === "directory";
      if (isDirectory && !options.recursive) throw new mastra.IsDirectoryError(source);
      const target = await this.#target(to, options);
      if (!isDirectory && (await this.#look(target))?.kind === "directory") {
        throw new mastra.IsDirectoryError(to);
      }
      await files.mkdir(isDirectory ? target : dirname(target));
      const script = isDirectory ? 'cp -R "$1/." "$2"' : 'cp "$1" "$2"';
      await this.#run(source, script, [where, target]);
    });
  }

  moveFile(source: string, to: string, options: mastra.CopyOptions = {}): Promise<void> {
    return this.#at(source, async (files, where) => {
      await files.rename(where, await this.#target(to, options), { overwrite: true });
    });
  }

  mkdir(path: string, options: { recursive?: boolean } = {}): Promise<void> {
    return this.#at(path, async (files, where) => {
      const found = await this.#look(where);
      if (found && found.kind !== "directory") throw new mastra.FileExistsError(path);
      if (options.recursive === false) await this.#directory(dirname(path), dirname(where));
      await files.mkdir(where);
    });
  }

  rmdir(path: string, options: mastra.RemoveOptions = {}): Promise<void> {
    return this.#at(path, async (files, where) => {
      if (options.force && !(await this.#look(where))) return;
      await this.#directory(path, where);
      if (!options.recursive && (await files.list(where)).length) {
        throw new mastra.DirectoryNotEmptyError(path);
      }
      await files.delete(where, { recursive: options.recursive });
    });
  }

  readdir(path: string, options: mastra.ListOptions = {}): Promise<mastra.FileEntry[]> {
    const extensions = [options.extension ?? []].flat().map((each) => each.replace(/^\.?/, "."));
    const list = async (files: Files, where: string, prefix: string, depth: number) => {
      const entries: mastra.FileEntry[] = [];
      for (const info of await files.list(where)) {
        const name = prefix + basename(info.path);
        const real = info.target ? await this.#look(info.path).catch(() => undefined) : info;
        const link = info.target ? { isSymlink: true, symlinkTarget: info.target } : {};
        if (real?.kind === "directory") entries.push({ name, type: "directory", ...link });
        else if (!extensions.length || extensions.includes(extname(name))) {
          entries.push({ name, type: "file", size: real?.size, ...link });
        }
        if (info.kind === "directory" && depth > 0) {
          for (const each of await list(files, info.path, `${name}/`, depth - 1))
            entries.push(each);
        }
      }
      return entries;
    };
    return this.#at(path, async (files, where) => {
      await this.#directory(path, where);
      return list(files, where, "", options.recursive ? (options.maxDepth ?? Infinity) : 0);
    });
  }

  exists(path: string): Promise<boolean> {
    return this.#at(path, async (_, where) => Boolean(await this.#look(where)));
  }

  stat(path: string): Promise<mastra.FileStat> {
    return this.#at(path, async (_, where) => {
      const info = await this.#existing(path, where);
      const type = info.kind === "directory" ? "directory" : "file";
      const times = { createdAt: modified(info), modifiedAt: modified(info) };
      return { name: basename(path), path, type, size: type === "file" ? info.size : 0, ...times };
    });
  }

  /** Starts the sandbox if need be, and gives errors Mastra's types. */
  async #at<T>(path: string, act: (files: Files, where: string) => Promise<T>): Promise<T> {
    await this.ensureReady();
    await this.#sandbox.ensureRunning();
    try {
      return await act(this.#sandbox.session.files, this.#sandbox.locate(path));
    } catch (error) {
      if (!(error instanceof DeltaboxError)) throw error;
      if (error.kind === "not_found") throw new mastra.FileNotFoundError(path);
      if (error.kind === "policy") throw new mastra.PermissionError(path, error.message);
      throw error;
    }
  }

  #look(where: string): Promise<FileInfo | undefined> {
    return followed(this.#sandbox.session, where);
  }

  async #existing(path: string, where: string): Promise<FileInfo> {
    const found = await this.#look(where);
    if (!found) throw new mastra.FileNotFoundError(path);
    return found;
  }

  async #file(path: string, where: string): Promise<void> {
    const { kind } = await this.#existing(path, where);
    if (kind === "directory") throw new mastra.IsDirectoryError(path);
  }

  async #directory(path: string, where: string): Promise<void> {
    const found = await this.#look(where);
    if (!found) throw new mastra.DirectoryNotFoundError(path);
    if (found.kind !== "directory") throw new mastra.NotDirectoryError(path);
  }

  async #target(path: string, options: mastra.CopyOptions): Promise<string> {
    const where = this.#sandbox.locate(path);
    const isTaken = options.overwrite === false && (await this.#look(where));
    if (isTaken) throw new mastra.FileExistsError(path);
    return where;
  }

  /** A command appends atomically, and copies without the bytes passing through this process. */
  async #run(path: string, script: string, paths: string[], stdin?: mastra.FileContent) {
    const argv = ["sh", "-c", script, "sh", ...paths.map((each) => `./${each}`)];
    const result = await this.#sandbox.session.exec(argv, { stdin });
    if (!result.ok) throw new mastra.FilesystemError(result.stderr.trim(), "EIO", path);
  }
}

const modified = (info: FileInfo) => new Date(info.mtime * 1000);
