/** Commands in the session. Mastra builds `executeCommand` on these, and caps what they retain. */

import { StringDecoder } from "node:string_decoder";
import {
  type CommandResult,
  ProcessHandle,
  type ProcessInfo,
  SandboxProcessManager,
  type SpawnProcessOptions,
} from "@mastra/core/workspace";
import type { Process } from "deltabox";
import type { DeltaboxSandbox } from "./sandbox.ts";

export class DeltaboxProcesses extends SandboxProcessManager<DeltaboxSandbox> {
  override async spawn(command: string, options: SpawnProcessOptions = {}): Promise<ProcessHandle> {
    const handle = new DeltaboxProcess(options);
    await handle.start(this.sandbox, command, options);
    this._tracked.set(handle.pid, handle);
    return handle;
  }

  override async list(): Promise<ProcessInfo[]> {
    return [...this._tracked.values()].map(({ pid, command, exitCode }) => {
      return { pid, command, exitCode, running: exitCode === undefined };
    });
  }
}

class DeltaboxProcess extends ProcessHandle {
  pid = "";
  exitCode: number | undefined;
  #process!: Process;
  #result!: Promise<CommandResult>;

  async start(sandbox: DeltaboxSandbox, command: string, options: SpawnProcessOptions) {
    const decoders = { stdout: new StringDecoder(), stderr: new StringDecoder() };
    const emit = (stream: string, text: string) => {
      if (text) this[stream === "stdout" ? "emitStdout" : "emitStderr"](text);
    };
    this.#process = await sandbox.session.spawn(command, {
      cwd: sandbox.locate(options.cwd ?? "."),
      env: options.env,
      timeout: options.timeout ? options.timeout / 1000 : undefined,
      streamStdin: options.stdinMode !== "ignore",
      maxOutput: 0,
      onOutput: (stream, data) => emit(stream, decoders[stream].write(data)),
    });
    this.pid = this.#process.id;
    this.#result = this.#process.wait().then((result) => {
      for (const [stream, decoder] of Object.entries(decoders)) emit(stream, decoder.end());
      for (const note of [result.failure, ...result.denials]) {
        if (note) emit("stderr", `deltabox: ${note}\n`);
      }
      this.exitCode = result.status;
      return {
        success: result.ok,
        exitCode: result.status,
        stdout: this.stdout,
        stderr: this.stderr,
        executionTimeMs: Math.round(result.duration * 1000),
        timedOut: result.timedOut,
        killed: result.cancelled || result.timedOut,
      };
    });
    this.#result.catch(() => {
      this.exitCode = -1; // `wait` reports why
    });
  }

  override wait(): Promise<CommandResult> {
    return this.#result;
  }

  async kill(): Promise<boolean> {
    if (this.exitCode !== undefined) return false;
    this.#process.cancel();
    await this.#result.catch(() => {});
    return true;
  }

  async sendStdin(data: string): Promise<void> {
    if (!(await this.#process.write(data))) throw new Error(`process ${this.pid} reads no more`);
  }

  override closeStdin(): Promise<void> {
    return this.#process.closeStdin();
  }
}
