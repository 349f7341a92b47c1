export { DeltaboxFilesystem } from "./filesystem.ts";
export { DeltaboxSandbox, type DeltaboxSandboxOptions } from "./sandbox.ts";
