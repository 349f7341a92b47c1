/** Projects for tests. They run in a made-up home, which `tests/node` provides. */

import { mkdtempSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { TestContext } from "node:test";
import { Project, type ServerOptions } from "deltabox";

export function directory(): string {
  const root = mkdtempSync(join(process.cwd(), "project-"));
  writeFileSync(join(root, "a.txt"), "one\n");
  return root;
}

export async function open(t: TestContext, options?: ServerOptions): Promise<Project> {
  const project = await Project.open(directory(), options);
  t.after(() => project.close());
  return project;
}

export const onHost = (root: string, path = "a.txt") => readFileSync(join(root, path), "utf8");
