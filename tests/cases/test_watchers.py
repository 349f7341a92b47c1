"""A dev server in a `fuse` session hears of changes that no command of the session made."""

import os
from pathlib import Path

import pytest

from tests.support.box import Box
from tests.support.facilities import linux_only, require, require_program, require_view
from tests.support.hosts import lacking

pytestmark = linux_only

VITE = Path(__file__).parents[2] / ".venv/agents/lib/node_modules/vite"
# It prints an event with the content that Vite would serve. That waits, because Vite itself drops
# a change that comes within 50 ms of the last.
SERVER = """
import { readFileSync } from "node:fs"
import { setTimeout } from "node:timers/promises"
const { createServer } = await import(process.argv[2] + "/dist/node/index.js")
const { watcher } = await createServer({ server: { middlewareMode: true, ws: false } })
watcher.on("all", async (event, path) => {
  await setTimeout(100)
  const text = event == "unlink" ? "" : readFileSync(path, "utf8")
  console.log(`${event} ${path.split("/").pop()} ${text}`.trim())
})
while (!Object.values(watcher.getWatched()).flat().includes("a.js")) await setTimeout(20)
console.log("ready")
"""


@pytest.mark.parametrize("namespaces", [True, False], ids=["namespaces", "no-namespaces"])
def test_vite_reloads_for_a_write_an_abort_an_outside_edit_and_a_sync(namespaces):
    require_view("fuse"), require_program("node"), require(VITE.exists(), "Vite")
    with Box() if namespaces else lacking(namespaces=True, ordinary_user=False) as box:
        box.git_project({"src/a.js": "1", "server.mjs": SERVER})
        real = os.path.realpath(VITE)
        server = box.spawn("run", "-s", "s", "--allow-read", real, "--", "node", "server.mjs", real)

        def hears(line):
            assert line in iter(lambda: server.stdout.readline().strip(), ""), server.stderr.read()

        hears("ready")
        box.run("write", "s", "src/a.js", input="2")
        hears("change a.js 2")
        box.run("abort", "s")
        hears("change a.js 1")
        assert box.changes("s") == {}
        box.host("printf 3 > src/a.js")
        hears("change a.js 3")
        box.host("printf 4 > ../saved; mv ../saved src/a.js")
        hears("change a.js 4")
        box.sh("printf 5 > src/a.js; printf 6 > src/b.js", "sibling")
        box.run("commit", "sibling")
        box.run("sync", "s")
        assert {server.stdout.readline() for _ in "ab"} == {"change a.js 5\n", "add b.js 6\n"}
        box.host("rm src/b.js")
        hears("unlink b.js")
        assert box.changes("s") == {}
        assert box.sh("stat -c %y src/a.js", "s")[:4] != "1970"
