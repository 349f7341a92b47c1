export type { Cancellable, OnOutput } from "./caller.ts";
export type { ServerOptions } from "./connection.ts";
export { DeltaboxError, unlessMissing } from "./errors.ts";
export type * from "./generated.ts";
export { Process } from "./process.ts";
export { type Claim, Project } from "./project.ts";
export { Files, type ReviewScope, Session } from "./session.ts";
