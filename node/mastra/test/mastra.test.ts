import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { type TestContext, test } from "node:test";
import { DeltaboxSandbox, type DeltaboxSandboxOptions } from "@deltabox/mastra";
import { createWorkspaceTools, Workspace } from "@mastra/core/workspace";
import { directory, onHost } from "../../deltabox/test/project.ts";

function make(t: TestContext, options: DeltaboxSandboxOptions = {}) {
  const project = options.project ?? directory();
  const sandbox = new DeltaboxSandbox({ project, ...options });
  t.after(() => sandbox.stop());
  const run = (...given: Parameters<NonNullable<typeof sandbox.executeCommand>>) =>
    sandbox.executeCommand?.(...given) ?? assert.fail();
  return { sandbox, project, run, files: sandbox.filesystem };
}

test("a workspace's tools share one private view", async (t) => {
  const { sandbox, project } = make(t, { network: "none" });
  const workspace = new Workspace({ sandbox, filesystem: sandbox.filesystem });
  await workspace.init();
  const tools = await createWorkspaceTools(workspace);
  const use = (name: string, input: object) =>
    tools[`mastra_workspace_${name}`].execute(input, { workspace });
  await use("write_file", { path: "src/b.txt", content: "two\n" });
  await use("edit_file", { path: "a.txt", old_string: "one", new_string: "1" });
  assert.match(await use("execute_command", { command: "cat a.txt src/b.txt" }), /1\ntwo/);
  assert.match(await use("grep", { pattern: "two" }), /src\/b.txt/);
  assert.match(await use("list_files", { path: "." }), /b.txt/);
  assert.equal((await sandbox.getInfo()).metadata?.network, "none");
  assert.equal(onHost(project), "one\n");
  await sandbox.session.commit();
  assert.equal(onHost(project), "1\n");
  await workspace.destroy();
  assert.equal(sandbox.status, "destroyed");
  assert.deepEqual(await make(t, { project, id: sandbox.id }).sandbox.start(), {
    outcome: "created",
  });
});

test("work outlasts stop and destroy, and a clone is independent", async (t) => {
  const { sandbox, project, run } = make(t, { id: "user:1/thread", env: { A: "1" } });
  await run("touch mine");
  const sleeping = await sandbox.processes.spawn("sleep 600");
  await sandbox.stop();
  assert.ok((await sleeping.wait()).killed);
  assert.ok((await run("test -e mine")).success);
  const clone = sandbox.clone({ env: { B: "2" } });
  assert.equal((await clone.executeCommand?.("echo $A$B; ls"))?.stdout, "12\na.txt\n");
  await clone.destroy();
  await sandbox.destroy();
  const again = make(t, { project, id: sandbox.id, discardOnDestroy: true });
  assert.deepEqual(await again.sandbox.start(), { outcome: "connected" });
  assert.ok(await again.files.exists("mine"));
  await again.sandbox.destroy();
  assert.ok(!(await make(t, { project, id: sandbox.id }).files.exists("mine")));
  assert.ok(!existsSync(join(project, "mine")));
});

test("commands take a directory, variables, limits, a signal and input", async (t) => {
  const { sandbox, project, run, files } = make(t);
  await files.mkdir("sub");
  const options = { cwd: join(project, "sub"), env: { V: "é" } };
  const said = await run("sh", ["-c", 'basename "$PWD"; echo "$V $0" >&2', "a b"], options);
  assert.deepEqual([said.stdout, said.stderr], ["sub\n", "é a b\n"]);
  const own = await run("exit 124", [], { timeout: 60_000 });
  const late = await run("sleep 600", [], { timeout: 50 });
  assert.deepEqual([own.exitCode, own.timedOut, late.timedOut], [124, false, true]);
  const controller = new AbortController();
  const aborting = { abortSignal: controller.signal, onStdout: () => controller.abort() };
  const ended = await run("echo go; sleep 600", [], aborting);
  assert.deepEqual([ended.success, ended.killed, ended.timedOut], [false, true, false]);
  let all = "";
  const onStdout = (text: string) => (all += text);
  const long = await run("yes € | head -n 100000", [], { maxRetainedBytes: 8, onStdout });
  assert.deepEqual([long.stdout, long.stdoutDroppedBytes], ["€\n€\n", 399_992]);
  assert.ok(all === "€\n".repeat(100_000));
  const cat = await sandbox.processes.spawn("cat");
  await cat.sendStdin("typed");
  assert.deepEqual(
    (await sandbox.processes.list()).map((each) => each.running),
    [true],
  );
  await cat.closeStdin();
  assert.equal((await cat.wait()).stdout, "typed");
});

test("the filesystem keeps Mastra's contract", async (t) => {
  const { project, run, files } = make(t);
  await files.writeFile("/d/raw", Buffer.from([255]));
  await files.appendFile("d/raw", "!");
  await files.copyFile("d", "e/copy", { recursive: true });
  await files.moveFile(join(project, "e/copy/raw"), "e/moved.bin");
  assert.deepEqual(await files.readFile("e/moved.bin"), Buffer.from([255, 33]));
  await run("ln -s ../d e/link");
  assert.equal((await files.stat("e/link")).type, "directory");
  const listed = await files.readdir("/", { recursive: true, extension: "bin" });
  assert.deepEqual(
    listed.map((each) => each.name),
    ["d", "e", "e/copy", "e/link", "e/moved.bin"],
  );
  await files.writeFile("a.txt", "2", { expectedMtime: (await files.stat("a.txt")).modifiedAt });
  const refusals = {
    FileNotFoundError: () => files.readFile("absent"),
    IsDirectoryError: () => files.deleteFile("d"),
    FileExistsError: () => files.moveFile("d/raw", "a.txt", { overwrite: false }),
    DirectoryNotFoundError: () => files.writeFile("x/y", "", { recursive: false }),
    DirectoryNotEmptyError: () => files.rmdir("d"),
    NotDirectoryError: () => files.readdir("a.txt"),
    StaleFileError: () => files.writeFile("a.txt", "", { expectedMtime: new Date(0) }),
    DeltaboxError: () => files.appendFile("../outside", ""),
  };
  for (const [name, call] of Object.entries(refusals)) await assert.rejects(call, { name });
  await files.rmdir("e", { recursive: true });
  await files.deleteFile("e/moved.bin", { force: true });
  assert.equal(await files.readFile("a.txt", { encoding: "utf8" }), "2");
});
