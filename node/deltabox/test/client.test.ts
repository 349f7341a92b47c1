import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { DeltaboxError, Project } from "deltabox";
import { directory, onHost, open } from "./project.ts";

test("work is private until it is committed", async (t) => {
  const project = await open(t);
  const session = await project.create({ policy: { network: "none", allowHosts: [] } });
  const result = await session.exec('echo "$my_Name" | tee a.txt', { env: { my_Name: "two" } });
  assert.deepEqual([result.ok, result.exitCode, result.text], [true, 0, "two\n"]);
  assert.equal(onHost(project.root), "one\n");
  assert.match((await session.diff({ text: "unified" })).text ?? "", /\+two/);
  await session.files.write("b.txt", "b");
  assert.deepEqual((await session.commit(["b.txt"], { message: "b" })).published, ["b.txt"]);
  await (await project.connect(session.name)).commit({ sync: true });
  assert.equal(onHost(project.root), "two\n");
  const ended = (await session.history()).find((event) => event.kind === "command.ended");
  assert.deepEqual(ended?.details, { exit_status: 0 });
  await project.undo();
  assert.equal(onHost(project.root), "one\n");
});

test("errors have a kind, a hint, and the conflicts or the gate", async (t) => {
  const project = await open(t);
  const first = await project.create("first");
  const second = await first.fork("second");
  await first.files.write("a.txt", "first\n");
  await second.files.write("a.txt", "second\n");
  const failed = await first.land({ gate: "echo no; exit 2" }).catch((error) => error);
  assert.deepEqual([failed.kind, failed.gate.exitCode, failed.gate.stdout], ["gate", 2, "no\n"]);
  await first.commit();
  const error = await second.commit({ sync: true }).catch((error) => error);
  assert.ok(error instanceof DeltaboxError && error.kind === "conflict" && error.hint);
  assert.equal(error.conflicts[0]?.sidecar, "a.txt.deltabox-theirs");
  assert.equal(error.conflicts[0]?.outsideEdit, false);
  await assert.rejects(project.connect("absent"), { kind: "not_found" });
  // @ts-expect-error: the types know every option
  await assert.rejects(first.commit({ snyc: true }), { kind: "usage", message: /snyc/ });
  await assert.rejects(first.exec("true", { timeout: NaN }), { kind: "usage" });
  await assert.rejects(first.files.write("big", Buffer.alloc(25 << 20)), { kind: "too_large" });
});

test("files keep their bytes, and scopes their changes", async (t) => {
  const session = await (await open(t)).create();
  const { files } = session;
  const [name, bytes] = [Buffer.from("dir/\xff", "latin1"), Buffer.from([0, 255, 10])];
  const scope = await session.begin();
  await files.mkdir("dir");
  await files.write("raw", bytes);
  assert.deepEqual((await session.exec(["cat", "raw"])).stdoutBytes, bytes);
  await files.rename("raw", process.platform === "linux" ? name : "dir/raw");
  const [entry] = await files.list("dir");
  const path = entry?.pathBytes ?? entry?.path ?? "";
  assert.deepEqual(await files.read(path, { offset: 1, length: 1 }), bytes.subarray(1, 2));
  await session.exec("yes | head -c 17000000 > big");
  assert.equal((await files.read("big")).length, 17_000_000);
  await scope.discard();
  assert.deepEqual((await session.diff()).changes, []);
  const many = await Promise.all(Array.from({ length: 300 }, () => files.read("a.txt")));
  assert.equal(many.join(""), "one\n".repeat(300));
});

test("output streams, and a signal or a failing callback ends the command", async (t) => {
  const session = await (await open(t)).create();
  const controller = new AbortController();
  const { signal } = controller;
  const script = "echo ready; sleep 600";
  const error = await session
    .exec(script, { signal, onOutput: () => controller.abort() })
    .catch((error) => error);
  assert.deepEqual([error.name, error.kind], ["AbortError", "cancelled"]);
  assert.equal(error.result.stdout, "ready\n");
  await assert.rejects(session.exec("touch ran", { signal }), { kind: "cancelled" });
  const onOutput = () => Promise.reject(new Error("mine"));
  await assert.rejects(session.exec(script, { onOutput }), { message: "mine" });
  const status = await session.status();
  assert.deepEqual([status.running, status.pending], [[], false]);
});

test("a spawned command takes input in order, and signals", async (t) => {
  const session = await (await open(t)).create();
  const cat = await session.spawn("tr -s x", { streamStdin: true });
  await Promise.all([cat.write("a"), cat.write("x".repeat(3 << 20)), cat.write("b")]);
  assert.equal(cat.poll(), undefined);
  await cat.closeStdin();
  assert.equal((await cat.wait()).stdout, "axb");
  assert.equal(await cat.write("late"), false);
  const sleep = await session.spawn(["sleep", "600"]);
  await sleep.signal("SIGTERM");
  assert.equal((await sleep.wait()).signal, 15);
  await assert.rejects(session.spawn([]), { kind: "usage" });
});

test("claims are held, and events followed", async (t) => {
  const project = await open(t, { actor: "tester" });
  const claim = await project.claim("src/**");
  await assert.rejects(project.claim("src/a"), { kind: "busy" });
  await claim.release();
  await project.claim("src/a");
  await (await project.create()).files.write("b", "");
  for await (const event of project.follow({ after: 0 })) {
    assert.deepEqual([event.kind, event.actor], ["file.write", "tester"]);
    break;
  }
});

test("if the server dies, every pending call rejects and the work stays", async (t) => {
  const binary = join(directory(), "noting");
  writeFileSync(binary, '#!/bin/sh\necho $$ > "$0.pid"; exec deltabox "$@"', { mode: 0o755 });
  const project = await open(t, { binary });
  const session = await project.create();
  await session.files.write("kept", "");
  const running = await session.spawn("sleep 600");
  const pending = [running.wait(), session.exec("sleep 600"), project.follow().next()];
  process.kill(Number(readFileSync(`${binary}.pid`)), "SIGKILL");
  await Promise.all(pending.map((each) => assert.rejects(each, { kind: "unavailable" })));
  await assert.rejects(session.status(), { kind: "unavailable", message: /SIGKILL/ });
  const again = await Project.open(project.root);
  assert.ok((await (await again.connect(session.name)).status()).pending);
  await again.close();
});

test("closing ends commands, and a project that cannot open says why", async (t) => {
  const project = await open(t);
  const running = await (await project.create()).spawn("sleep 600");
  await project.close();
  assert.ok((await running.wait()).cancelled);
  await assert.rejects(project.sessions(), { message: /closed/ });
  await assert.rejects(Project.open("absent"), { name: "DeltaboxError", message: /absent/ });
  await assert.rejects(Project.open(".", { binary: "./absent" }), { kind: "unavailable" });
});

test("a project that is left open lets the program exit", () => {
  const script = `const { Project } = await import("${import.meta.resolve("deltabox")}");
    console.log((await (await Project.open()).sessions()).length)`;
  const options = { cwd: directory(), timeout: 60_000 };
  assert.equal(`${execFileSync(process.execPath, ["-e", script], options)}`, "0\n");
});
