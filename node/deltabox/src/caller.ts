/** The base of `Project`, `Session` and `Files`: it turns a method's arguments into a request. */

import type { Connection, RequestOptions } from "./connection.ts";
import { cancelled } from "./errors.ts";
import type { CommandResult } from "./generated.ts";
import { type Fields, isFields } from "./wire.ts";

export interface Cancellable {
  /** Cancels the call. A change such as a commit, once begun, completes and gives its result. */
  signal?: AbortSignal;
}

/** `fork` is the number of a swarm's fork. A piece may end within a character. */
export type OnOutput = (stream: "stdout" | "stderr", data: Buffer, fork?: number) => unknown;

export interface CommandSummary {
  /** Whether the status is 0. */
  ok: boolean;
  /** The same as `stdout`. */
  text: string;
}

export class Caller {
  protected readonly connection: Connection;
  readonly #scope: Fields;

  constructor(connection: Connection, scope: Fields = {}) {
    this.connection = connection;
    this.#scope = scope;
  }

  /** `args` has values for the first of `names`, and then perhaps an object of options. */
  protected async invoke<T>(method: string, names: string[], args: unknown[]): Promise<T> {
    const given: Fields = {};
    for (const [index, each] of args.entries()) {
      if (isFields(each)) Object.assign(given, each);
      else if (each !== undefined) given[names[index] ?? `argument ${index + 1}`] = each;
    }
    const result = await this.request<T>(method, given);
    const { signal } = given as Cancellable;
    if (signal?.aborted && isFields(result) && result.cancelled) {
      throw cancelled(signal, result as unknown as CommandResult);
    }
    return (result ?? undefined) as T;
  }

  protected request<T>(method: string, given: object, on?: RequestOptions["onNotice"]): Promise<T> {
    const { signal, onOutput, ...params } = given as Cancellable & { onOutput?: OnOutput };
    const onNotice = (name: string, details: Fields) => {
      if (name !== "output") return on?.(name, details);
      const data = (details.dataBytes as Buffer) ?? Buffer.from(details.data as string);
      return onOutput?.(details.stream as "stdout", data, details.fork as number | undefined);
    };
    const all = { ...params, ...this.#scope, stream: onOutput ? true : undefined };
    return this.connection.request(method, all, { signal, onNotice });
  }

  /** Sends a request that goes on after its `started` notification, and waits for that. */
  protected async launch<T>(method: string, given: Cancellable): Promise<Launched<T>> {
    const controller = new AbortController();
    const signal = AbortSignal.any([controller.signal, ...(given.signal ? [given.signal] : [])]);
    const started = Promise.withResolvers<Fields>();
    const ended = this.request<T>(method, { ...given, signal }, (_, it) => started.resolve(it));
    ended.catch(started.reject);
    return { started: await started.promise, ended, cancel: () => controller.abort() };
  }
}

export interface Launched<T> {
  started: Fields;
  ended: Promise<T>;
  cancel(): void;
}
