/** Pi's own tools, with their file and shell operations in the session. */

import { tmpdir } from "node:os";
import { basename, dirname, extname, join, matchesGlob, relative, resolve } from "node:path";
import * as pi from "@earendil-works/pi-coding-agent";
import { type AgentFiles, type Conversation, within } from "deltabox/harness";

const IMAGES: Record<string, string> = {
  ".gif": "image/gif",
  ".jpeg": "image/jpeg",
  ".jpg": "image/jpeg",
  ".png": "image/png",
  ".webp": "image/webp",
};
const MAX_OUTPUT = 16 << 20;
const DEFAULT_MATCHES = 100;
/** The files below here, each ended by a NUL, without those that git ignores. */
const LIST_FILES = `if git rev-parse --git-dir >/dev/null 2>&1 && ! git check-ignore -q .; then
    git ls-files -z --cached --others --exclude-standard --deduplicate |
      xargs -0 sh -c 'for f; do [ ! -f "$f" ] || printf "%s\\0" "$f"; done' sh
  else find . -name .git -prune -o -name node_modules -prune -o -type f -print0; fi`;

// biome-ignore lint/suspicious/noExplicitAny: each tool has its own parameters and details
type Tool = pi.ToolDefinition<any, any, any>;

export function registerTools(
  api: pi.ExtensionAPI,
  open: (ctx: pi.ExtensionContext) => Promise<Conversation>,
  skillDirectories: () => string[],
): void {
  // Pi keeps a long command's whole output in such a file, and tells the model to read it.
  const isPiFile = (path: string) =>
    (dirname(path) === resolve(tmpdir()) && /^pi-bash-\w+\.log$/.test(basename(path))) ||
    skillDirectories().some((directory) => within(directory, path));

  const route = (create: (cwd: string, options?: object) => Tool, instead?: typeof grep) =>
    api.registerTool({
      ...create(process.cwd()),
      async execute(id, params, signal, onUpdate, ctx) {
        const conversation = await open(ctx);
        const files = conversation.files(isPiFile);
        if (instead) return instead(conversation, files, ctx.cwd, params as never, signal);
        const operations = {
          ...fileOperations(files),
          ...bashOperations(conversation),
          glob: (pattern: string, directory: string, { limit }: { limit: number }) =>
            findFiles(conversation, directory, pattern, signal).then((all) => all.slice(0, limit)),
        };
        const { shellCommandPrefix: commandPrefix } = api.getSettings();
        const tool = create(ctx.cwd, { operations, commandPrefix });
        return tool.execute(id, params, signal, onUpdate, ctx);
      },
    });

  route(pi.createBashToolDefinition);
  route(pi.createEditToolDefinition);
  route(pi.createFindToolDefinition);
  route(pi.createGrepToolDefinition, grep); // Pi's own always searches the host
  route(pi.createLsToolDefinition);
  route(pi.createReadToolDefinition);
  route(pi.createWriteToolDefinition);
  api.on("tool_call", ({ toolName }) =>
    toolName === "powershell" ? { block: true, reason: "Use bash in this session." } : undefined,
  );
}

export function bashOperations(conversation: Conversation): pi.BashOperations {
  return {
    async exec(command, cwd, { onData, signal, timeout, env = {} }) {
      // The rest of `env` is this process's, and the policy says which of that a command gets.
      const added = Object.entries(env).filter(([key]) => /^PI_/.test(key) && !process.env[key]);
      const result = await conversation.session
        .exec(["bash", "-c", command], {
          cwd,
          env: Object.fromEntries(added),
          timeout,
          signal,
          maxOutput: 0,
          onOutput: (_, data) => onData(data),
        })
        .catch((error) => Promise.reject(signal?.aborted ? new Error("aborted") : error));
      if (result.timedOut) throw new Error(`timeout:${timeout}`); // Pi looks for these two messages
      for (const note of [result.failure, ...result.denials]) {
        if (note) onData(Buffer.from(`\ndeltabox: ${note}`));
      }
      return { exitCode: result.status };
    },
  };
}

function fileOperations(files: AgentFiles) {
  const read = new Map<string, string>(); // each version that this call saw, for an edit's write
  const stat = async (path: string) => {
    const found = await files.stat(path);
    if (found) return { ...found, isDirectory: () => found.kind === "directory" };
    throw Object.assign(new Error(`No such file or directory: ${path}`), { code: "ENOENT" });
  };
  return {
    stat,
    access: async (path: string) => void read.set(path, (await stat(path)).version),
    exists: async (path: string) => Boolean(await files.stat(path)),
    readdir: files.list,
    readFile: files.read,
    writeFile: (path: string, content: string) => files.write(path, content, read.get(path)),
    mkdir: async () => {}, // a write makes them
    detectImageMimeType: async (path: string) => IMAGES[extname(path).toLowerCase()],
  };
}

async function run(
  conversation: Conversation,
  directory: string,
  script: string,
  options: { words?: string[]; stdin?: string; signal?: AbortSignal },
) {
  const { words = [], ...rest } = options;
  const argv = ["sh", "-c", `cd "$0" && ${script}`, conversation.inView(directory), ...words];
  return conversation.session.exec(argv, { ...rest, maxOutput: MAX_OUTPUT });
}

/** A pattern with no slash matches a name at any depth, and one that starts with ! the others. */
async function findFiles(
  conversation: Conversation,
  directory: string,
  pattern = "*",
  signal?: AbortSignal,
): Promise<string[]> {
  const listing = await run(conversation, directory, LIST_FILES, { signal });
  if (listing.stdoutDropped) throw new Error(`${directory} has too many files. Search a part.`);
  if (!listing.ok && !listing.stdout) throw new Error(listing.stderr);
  // Node's wildcards skip names that start with a dot, and Pi's do not.
  const undotted = (path: string) => path.replace(/(?<=^|\/)\./g, "\u2024");
  const wanted = undotted(pattern.replace(/^!?(\.\/)*/, ""));
  const matches = (path: string) =>
    matchesGlob(undotted(wanted.includes("/") ? path : basename(path)), wanted);
  const paths = listing.stdout.split("\0").filter(Boolean);
  return paths
    .map((path) => path.replace(/^\.\//, ""))
    .filter((path) => matches(path) !== pattern.startsWith("!"))
    .sort()
    .map((path) => join(directory, path));
}

async function grep(
  conversation: Conversation,
  files: AgentFiles,
  cwd: string,
  given: pi.GrepToolInput,
  signal?: AbortSignal,
) {
  const path = resolve(cwd, given.path ?? "");
  const found = await files.stat(path);
  if (!found) throw new Error(`Path not found: ${path}`);
  const directory = found.kind === "directory" ? path : dirname(path);
  const paths =
    path === directory ? await findFiles(conversation, path, given.glob, signal) : [path];
  const limit = Math.max(1, Math.floor(given.limit ?? DEFAULT_MATCHES));
  const words = [`-m${limit}`, "-e", given.pattern];
  if (given.ignoreCase) words.push("-i");
  if (given.context) words.push(`-C${Math.max(0, Math.floor(given.context))}`);
  // Models write Perl's patterns, which a Mac's grep takes for the most part with -E.
  const syntax = given.literal
    ? "-F"
    : "$(echo | grep -P '' >/dev/null 2>&1 && echo -P || echo -E)";
  const script = `xargs -0 grep ${syntax} -HIns --null "$@" -- /dev/null | head -c ${MAX_OUTPUT}`;
  const stdin = paths.map((each) => `${relative(directory, each)}\0`).join("");
  const result = await run(conversation, directory, script, { words, stdin, signal });
  if (!result.stdout && result.stderr) throw new Error(result.stderr);
  const lines = [];
  let matches = 0;
  for (const line of result.stdout.split("\n")) {
    const [, name, number, mark, text = ""] = /^(.*)\0(\d+)([:-])(.*)$/s.exec(line) ?? [];
    if (mark === ":" && ++matches > limit) break;
    if (mark) lines.push(`${name}${mark}${number}${mark} ${pi.truncateLine(text).text}`);
  }
  const { content, truncated } = pi.truncateHead(lines.join("\n"));
  const more = truncated || matches >= limit ? "\n\n[There may be more. Narrow the search.]" : "";
  const text = (content || "No matches found") + more;
  return { content: [{ type: "text" as const, text }], details: undefined };
}
