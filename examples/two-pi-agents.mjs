#!/usr/bin/env node
// Two real Pi agents edit one line at the same time. The first lands. The second is told of the
// conflict, merges, and lands too. A script on loopback plays the model, so it needs no key.
//
// It needs deltabox on PATH, and the npm workspace built: (cd node && npm ci && npm run build).
// An argument names another copy of the package @deltabox/pi.

import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { createInterface } from "node:readline";
import { json } from "node:stream/consumers";

const workspace = join(import.meta.dirname, "../node");
const plugin = resolve(process.argv[2] ?? join(workspace, "pi"));
const scratch = mkdtempSync(join(tmpdir(), "deltabox-"));
const shop = join(scratch, "shop");
const env = {
  ...process.env,
  PATH: `${process.env.PATH}:${workspace}/node_modules/.bin`,
  DELTABOX_STATE_DIR: join(scratch, "state"),
  PI_CODING_AGENT_DIR: scratch,
  PI_OFFLINE: "1",
};

const edit = (oldText, newText) => ["edit", { path: "shop.py", edits: [{ oldText, newText }] }];
const taxesEdited = Promise.withResolvers();
const pricesLanded = Promise.withResolvers();

// Each step gets the conversation's last message, and gives a tool call or the final words.
const scripts = {
  prices: [
    () => edit("10", "12"),
    () => taxesEdited.promise.then(() => "I raised the price."),
  ],
  taxes: [
    () => edit("10", "10 * 1.2"),
    () => {
      taxesEdited.resolve();
      return pricesLanded.promise.then(() => "I added the tax.");
    },
    (told) => {
      console.log(`\n# The second is told:\n${told}\n`);
      return ["read", { path: "shop.py.deltabox-theirs" }];
    },
    (theirs) => edit("10", /\d+/.exec(theirs)[0]),
    () => ["bash", { command: "rm shop.py.deltabox-theirs" }],
    () => "I merged the new price with the tax.",
  ],
};

const model = createServer(async (request, response) => {
  const { model: agent, messages } = await json(request);
  const { content } = messages.at(-1);
  const step = await scripts[agent].shift()(content[0]?.text ?? content);
  let choice = { delta: { content: step }, finish_reason: "stop" };
  if (Array.isArray(step)) {
    const call = { name: step[0], arguments: JSON.stringify(step[1]) };
    console.log(`${agent}: ${call.name} ${call.arguments}`);
    const calls = [{ index: 0, id: `call_${messages.length}`, type: "function", function: call }];
    choice = { delta: { tool_calls: calls }, finish_reason: "tool_calls" };
  }
  response.setHeader("Content-Type", "text/event-stream");
  response.end(`data: ${JSON.stringify({ choices: [choice] })}\n\ndata: [DONE]\n\n`);
});

async function agent(name, task) {
  const flags = ["-e", plugin, "--deltabox-mode", "auto", "--deltabox-session", name];
  const options = { cwd: shop, env, stdio: ["ignore", "pipe", "pipe"], signal: stopping.signal };
  const pi = spawn("pi", [...flags, "--model", `scripted/${name}`, "-p", task], options);
  for (const input of [pi.stdout, pi.stderr]) {
    createInterface({ input }).on("line", (line) => console.log(`${name}: ${line}`));
  }
  const [status] = await once(pi, "close");
  if (status !== 0) throw new Error(`Pi ended with status ${status}`);
}

const stopping = new AbortController();
try {
  await once(model.listen(0, "127.0.0.1"), "listening");
  const scripted = {
    api: "openai-completions",
    apiKey: "none",
    baseUrl: `http://127.0.0.1:${model.address().port}`,
    models: Object.keys(scripts).map((id) => ({ id })),
  };
  writeFileSync(join(scratch, "models.json"), JSON.stringify({ providers: { scripted } }));
  mkdirSync(shop);
  writeFileSync(join(shop, "shop.py"), "PRICE = 10\n");

  console.log("# Two agents change PRICE = 10 at once, each in its own session.");
  await Promise.all([
    agent("prices", "Raise the price").then(pricesLanded.resolve),
    agent("taxes", "Add the tax"),
  ]);
  console.log(`\n# Both edits are in the project.\n${readFileSync(join(shop, "shop.py"))}`);
  execFileSync("deltabox", ["log"], { cwd: shop, env: { ...env, PAGER: "cat" }, stdio: "inherit" });
} finally {
  stopping.abort();
  model.closeAllConnections();
  model.close();
  rmSync(scratch, { recursive: true, force: true, maxRetries: 5 });
}
