/** One `deltabox serve` process, and the requests that wait for its replies. */

import { type ChildProcessWithoutNullStreams, spawn } from "node:child_process";
import { existsSync } from "node:fs";
import type { Socket } from "node:net";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";
import { cancelled, DeltaboxError } from "./errors.ts";
import { type ErrorKind, MAPS } from "./generated.ts";
import { type Fields, fromWire, toWire } from "./wire.ts";

const MAX_LINE_BYTES = 32 << 20;
/** The server takes 256. The rest are for input and signals, which running commands may await. */
const MAX_SENT = 192;
const MAX_STDERR = 4096;
/** How long a dead server's last replies may take, if another process holds its pipes open. */
const DRAIN_MS = 250;

export interface ServerOptions {
  /** The command to run (default: the npm package's bundle, else `deltabox` on PATH). */
  binary?: string;
  /** Where the server looks for the project (default: this process's directory). */
  cwd?: string;
  /** The server's whole environment (default: this process's). */
  env?: NodeJS.ProcessEnv;
  /** Where sessions are kept (default: as for the command line). */
  stateDir?: string;
  /** The label of its actions in the history (default: `rpc`). */
  actor?: string;
}

export interface RequestOptions {
  signal?: AbortSignal;
  /** If it throws or rejects, the request is cancelled, and rejects with that. */
  onNotice?: (name: string, details: Fields) => unknown;
}

interface Request extends RequestOptions, PromiseWithResolvers<unknown> {
  line: string;
  failure?: { error: unknown };
}

export class Connection {
  readonly binary: string;
  readonly #child: ChildProcessWithoutNullStreams;
  readonly #sent = new Map<number, Request>();
  readonly #queued = new Map<number, Request>();
  readonly #gone = Promise.withResolvers<void>();
  #lastId = 0;
  #stderr = "";
  #refusal?: DeltaboxError;

  constructor(directory: string | undefined, options: ServerOptions) {
    // A bundler may have moved this file away from the launcher.
    const launcher = fileURLToPath(new URL("../bin/deltabox", import.meta.url));
    const binary = options.binary ?? (existsSync(launcher) ? launcher : "deltabox");
    const env = { ...(options.env ?? process.env) };
    if (options.stateDir) env.DELTABOX_STATE_DIR = options.stateDir;
    if (options.actor) env.DELTABOX_ACTOR = options.actor;
    const args = directory === undefined ? ["serve"] : ["serve", `--project=${directory}`];
    // Detached, it outlives a Ctrl-C that this program handles. It ends when its pipes close.
    const child = spawn(binary, args, { cwd: options.cwd, env, detached: true });
    this.#child = child;
    this.binary = binary;
    child.stdin.on("error", () => {}); // the exit says more
    child.stderr.setEncoding("utf8").on("data", (text) => {
      this.#stderr = (this.#stderr + text).slice(-MAX_STDERR);
    });
    createInterface({ input: child.stdout }).on("line", (line) => this.#receive(line));
    child.on("error", (error) => this.#end(`could not start ${binary}: ${error.message}`));
    child.on("exit", (code, signal) => {
      const end = () => this.#end(`the deltabox server ended with ${signal ?? `status ${code}`}`);
      const timer = setTimeout(end, DRAIN_MS);
      child.on("close", () => {
        clearTimeout(timer);
        end();
      });
    });
  }

  /** False once the server has died, or was closed. */
  get alive(): boolean {
    return !this.#refusal;
  }

  async request<T>(method: string, params: object, options: RequestOptions = {}): Promise<T> {
    const { signal } = options;
    if (this.#refusal) throw this.#refusal;
    if (signal?.aborted) throw cancelled(signal);
    const id = ++this.#lastId;
    const line = `${JSON.stringify({ jsonrpc: "2.0", id, method, params: toWire(params, MAPS) })}\n`;
    if (Buffer.byteLength(line) > MAX_LINE_BYTES) {
      const hint = "Send a large file with files.upload, and large input with spawn.";
      throw new DeltaboxError("too_large", "a request holds at most 32 MiB", { hint });
    }
    const request = { line, ...options, ...Promise.withResolvers() };
    const cancel = () => this.#cancel(id);
    signal?.addEventListener("abort", cancel);
    if (method.startsWith("process.")) this.#send(id, request);
    else this.#queued.set(id, request);
    this.#advance();
    try {
      return (await request.promise) as T;
    } finally {
      signal?.removeEventListener("abort", cancel);
    }
  }

  /** Cancels what is still running, and waits until the server has gone. */
  close(): Promise<void> {
    const hint = "Open the project again.";
    this.#refusal ??= new DeltaboxError("usage", "the project is closed", { hint });
    for (const id of [...this.#queued.keys(), ...this.#sent.keys()]) this.#cancel(id);
    this.#child.stdin.end();
    this.#advance();
    return this.#gone.promise;
  }

  #send(id: number, request: Request): void {
    this.#queued.delete(id);
    this.#sent.set(id, request);
    this.#child.stdin.write(request.line);
    request.line = "";
  }

  #advance(): void {
    for (const [id, request] of this.#queued) {
      if (this.#sent.size >= MAX_SENT) break;
      this.#send(id, request);
    }
    // An idle server does not keep this program from exiting.
    const child = this.#child;
    for (const handle of [child, child.stdout as Socket, child.stderr as Socket]) {
      if (this.#sent.size || this.#refusal) handle.ref();
      else handle.unref();
    }
  }

  #cancel(id: number): void {
    const unsent = this.#queued.get(id);
    this.#queued.delete(id);
    if (unsent) unsent.reject(cancelled(unsent.signal ?? AbortSignal.abort()));
    else this.#child.stdin.write(`{"jsonrpc":"2.0","method":"cancel","params":{"id":${id}}}\n`);
  }

  #receive(line: string): void {
    let message: {
      id?: number;
      method?: string;
      params?: Fields;
      result?: unknown;
      error?: Fields;
    };
    try {
      message = JSON.parse(line);
    } catch {
      this.#end(`the deltabox server sent a line that is not JSON: ${line.slice(0, 200)}`);
      return;
    }
    const id = (message.params?.id ?? message.id) as number;
    const request = this.#sent.get(id);
    if (!request) return;
    if (message.method) {
      this.#notify(id, request, message.method, fromWire(message.params, MAPS) as Fields);
      return;
    }
    this.#sent.delete(id);
    this.#advance();
    if (request.failure) request.reject(request.failure.error);
    else if (message.error) request.reject(errorFrom(message.error.data, request.signal));
    else request.resolve(fromWire(message.result, MAPS));
  }

  #notify(id: number, request: Request, name: string, details: Fields): void {
    const fail = (error: unknown) => {
      request.failure ??= { error };
      this.#cancel(id);
    };
    try {
      if (!request.failure) Promise.resolve(request.onNotice?.(name, details)).catch(fail);
    } catch (error) {
      fail(error);
    }
  }

  #end(why: string): void {
    const hint = "Pending work is kept. Open the project again, and connect to the session.";
    const error = new DeltaboxError("unavailable", `${why}\n${this.#stderr}`.trim(), {
      hint: this.#child.pid ? hint : "Install deltabox, or name it with the option 'binary'.",
    });
    this.#refusal ??= error;
    for (const requests of [this.#sent, this.#queued]) {
      for (const request of requests.values()) request.reject(error);
      requests.clear();
    }
    for (const stream of this.#child.stdio) stream?.destroy();
    this.#gone.resolve();
  }
}

function errorFrom(data: unknown, signal?: AbortSignal): DeltaboxError {
  const { kind, message, ...rest } = fromWire(data, MAPS) as { kind: ErrorKind; message: string };
  if (kind === "cancelled" && signal?.aborted) return cancelled(signal);
  return new DeltaboxError(kind, message, rest);
}
