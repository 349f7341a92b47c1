import type { CommandResult, Conflict, ErrorKind } from "./generated.ts";

export interface ErrorDetails {
  hint?: string | null;
  conflicts?: readonly Conflict[];
  gate?: CommandResult;
  result?: CommandResult;
  cause?: unknown;
}

/** Every call rejects with one of these. A command that fails is a result, not an error. */
export class DeltaboxError extends Error {
  readonly kind: ErrorKind;
  /** The next step. */
  readonly hint: string | null = null;
  readonly conflicts: readonly Conflict[] = [];
  /** The gate that failed. */
  declare readonly gate?: CommandResult;
  /** What a cancelled command had done. */
  declare readonly result?: CommandResult;

  constructor(kind: ErrorKind, message: string, details: ErrorDetails = {}) {
    super(message);
    this.kind = kind;
    this.name = kind === "cancelled" ? "AbortError" : "DeltaboxError";
    Object.assign(this, details);
  }
}

export function cancelled(signal: AbortSignal, result?: CommandResult): DeltaboxError {
  return new DeltaboxError("cancelled", "the call was cancelled", { cause: signal.reason, result });
}

/** For `catch`: gives undefined for something that does not exist, and throws any other error. */
export function unlessMissing(error: unknown): undefined {
  if (!(error instanceof DeltaboxError && error.kind === "not_found")) throw error;
}
