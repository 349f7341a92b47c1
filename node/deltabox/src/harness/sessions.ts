import { DeltaboxError } from "../errors.ts";
import type { SessionCreateOptions } from "../generated.ts";
import type { Project } from "../project.ts";
import type { Session } from "../session.ts";

/** The session of this name. `options` apply only if it has to be created. */
export async function connectOrCreate(
  project: Project,
  name: string,
  options: SessionCreateOptions,
): Promise<{ session: Session; created: boolean }> {
  const find = async () => (await project.sessions()).find((each) => each.name === name);
  const found = await find();
  if (found) return { session: found, created: false };
  try {
    return { session: await project.create(name, options), created: true };
  } catch (error) {
    const rival = await find();
    if (!rival) throw error;
    return { session: rival, created: false };
  }
}

/** Where commands find the project. Without namespaces, as on a Mac, that is not its own path. */
export async function viewPath(session: Session): Promise<string> {
  const result = await session.exec("pwd -P");
  if (result.ok) return result.stdout.slice(0, -1);
  const why = result.failure ?? result.stderr;
  throw new DeltaboxError("unavailable", `session '${session.name}' runs no command: ${why}`);
}
