import { constants } from "node:os";
import type { Launched } from "./caller.ts";
import type { Connection } from "./connection.ts";
import type { CommandResult } from "./generated.ts";

const PIECE_BYTES = 1 << 20;

/** A command from `Session.spawn`. It ends when the project is closed. */
export class Process {
  readonly id: string;
  readonly #connection: Connection;
  readonly #launched: Launched<CommandResult>;
  #result?: CommandResult;
  #lastWrite: Promise<unknown> = Promise.resolve();

  constructor(connection: Connection, launched: Launched<CommandResult>) {
    this.id = launched.started.commandId as string;
    this.#connection = connection;
    this.#launched = launched;
    const keep = (result: CommandResult) => {
      this.#result = result;
    };
    launched.ended.then(keep, () => {}); // `wait` reports a failure
  }

  wait(): Promise<CommandResult> {
    return this.#launched.ended;
  }

  /** The result, or undefined while it runs. */
  poll(): CommandResult | undefined {
    return this.#result;
  }

  /** End the command and all that it started. Its result says `cancelled`. */
  cancel(): void {
    this.#launched.cancel();
  }

  async signal(signal: NodeJS.Signals | number): Promise<void> {
    const number = constants.signals[signal as NodeJS.Signals] ?? signal;
    await this.#connection.request("process.signal", { commandId: this.id, number });
  }

  /** Send input, if spawned with `streamStdin`. False if the command no longer reads. */
  write(data: string | Uint8Array): Promise<boolean> {
    const bytes = Buffer.from(data);
    return this.#inOrder(async () => {
      for (let start = 0; start < bytes.length; start += PIECE_BYTES) {
        if (!(await this.#write({ data: bytes.subarray(start, start + PIECE_BYTES) })))
          return false;
      }
      return true;
    });
  }

  async closeStdin(): Promise<void> {
    await this.#inOrder(() => this.#write({ end: true }));
  }

  async [Symbol.asyncDispose](): Promise<void> {
    this.cancel();
    await this.wait();
  }

  #write(params: object): Promise<boolean> {
    return this.#connection.request("process.write", { commandId: this.id, ...params });
  }

  /** The server runs requests at once, so each write waits for the one before. */
  #inOrder<T>(write: () => Promise<T>): Promise<T> {
    const written = this.#lastWrite.then(write, write);
    this.#lastWrite = written;
    return written;
  }
}
