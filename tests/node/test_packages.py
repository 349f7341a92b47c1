"""Runs the tests in `node/*/test` against the installed packages, and tries the launcher."""

import os
import signal
import subprocess

import pytest

from tests.support import containers
from tests.support.facilities import require_program
from tests.support.node import WORKSPACE
from tests.test_docs_examples import examples

SUITES = sorted(str(path.relative_to(WORKSPACE)) for path in WORKSPACE.glob("*/test/*.test.ts"))


@pytest.mark.parametrize("suite", SUITES)
def test_the_suite_passes(box, installed, suite):
    box.run("status")  # shares the warm servers
    box.host(f"{require_program('node')} --test-reporter=spec {installed / suite}")


def test_a_mastra_sandbox_takes_the_options_of_a_container(installed):
    (installed / "container.js").write_text(f"""
        import {{ DeltaboxSandbox }} from "@deltabox/mastra";
        const sandbox = new DeltaboxSandbox({{
          image: "{containers.SMALL_IMAGE}", engine: "podman", network: "none", cpus: 1,
          memory: "256M", readOnly: true, tmpfs: ["/scratch"], capDrop: ["ALL"], capAdd: ["KILL"],
          docker: false, browser: false,
        }});
        const script = "touch /scratch/a made && ! touch /etc/a && grep CapBnd /proc/self/status";
        console.log((await sandbox.executeCommand(script)).stdout);
        console.log((await sandbox.getInfo()).metadata.image);
        await sandbox.session.commit();
        await sandbox.destroy();
    """)
    with containers.rootful() as box:
        said = box.host(f"node {installed}/container.js")
        assert said.split() == ["CapBnd:", "0000000000000020", containers.SMALL_IMAGE]
        assert box.tree().keys() == {"made"} and box.json("session list") == {"sessions": []}


def test_the_launcher_passes_on_the_status_and_signals(box, installed):
    launcher = installed / "node_modules/.bin/deltabox"
    box.env["PATH"] = f"{launcher.parent}:{installed}/node_modules/deltabox/bin:{box.env['PATH']}"
    assert box.host("deltabox run -- sh -c 'cat; exit 7'", input="in", status=7) == "in"
    script = "trap 'exit 9' TERM; echo ready; while :; do sleep 0.05; done"
    argv = [launcher, "run", "--", "sh", "-c", script]
    with subprocess.Popen(argv, env=box.env, cwd=box.project, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"ready\n"
        process.send_signal(signal.SIGTERM)
        assert process.wait(60) == 9


def test_a_launcher_with_nothing_to_run_says_so(box, installed):
    os.symlink(installed / "node_modules/.bin/deltabox", box.home / "deltabox")
    said = box.host(f"PATH={box.home}:/usr/bin:/bin deltabox 2>&1", status=127)
    assert "is not installed" in said and "npm install" in said


@pytest.mark.parametrize("page", ["node.md", "harnesses.md"])
def test_the_manuals_example_runs(box, installed, page):
    (installed / f"{page}.js").write_text(examples(page, "js"))
    box.host(f"node {installed}/{page}.js")
    assert box.read("hello.txt") == "hello\n"
    assert box.json("session list") == {"sessions": []}
