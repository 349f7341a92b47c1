"""Apple's `container`, as far as a stand-in can show."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.containers import SMALL_IMAGE, containers, images


@pytest.fixture
def box(box):
    (program := box.root / "container").write_text(
        f'#!/bin/sh\nexec {sys.executable} -IS {Path(__file__).parent}/apple_container.py "$@"\n'
    )
    program.chmod(0o755)
    box.env["PATH"] = f"{box.root}:{box.env['PATH']}"
    box.flags = ("--image", SMALL_IMAGE, "--engine", "container")
    return box


def test_the_stand_in_rejects_a_flag_that_the_reference_lacks(box):
    done = subprocess.run(
        [box.root / "container", "run", "--pids-limit", "9"], stderr=-1, text=True
    )
    assert done.returncode and "unknown option" in done.stderr


def test_a_session_with_every_option_runs_restarts_and_ends(box):
    box.write({"deltabox.toml": "[limits]\nmax_processes = 50\n"})
    flags = [
        "--cpus",
        "1.5",
        "--memory",
        "300M",
        "--read-only",
        "--tmpfs",
        "/t",
        "--allow-host",
        "x",
    ]
    box.sh("touch /t/x file; ! touch /x; deltabox status", "s", *flags, "--cap-add", "NET_RAW")
    status = box.json("status", "s")
    assert (status["view"], status["engine"]) == ("clone", "container")
    assert [gap.split(":")[0] for gap in status["gaps"]] == ["process-limit"]
    box.stop_helpers()
    assert box.sh("ls file", "s") == "file\n"
    box.run("commit", "s")
    box.run("session", "stop", "s")
    assert not list(box.state.glob("projects/*/containers/*"))


def test_a_gate_has_what_was_built_and_installed_and_needs_an_idle_session(box):
    box.write({"Containerfile": f"FROM {SMALL_IMAGE}\nENV ODD='a \"b\" $c'\n"})
    box.flags = ("--image", "Containerfile", "--engine", "container")
    box.sh("touch /installed file", "s")
    before = images()
    box.run("commit", "s", "--gate", """ls /installed && [ "$ODD" = 'a "b" $c' ]""")
    assert box.read("file") == "" and images() == before
    box.run("exec", "s", "--detach", "--", "sleep", "100")
    assert "only a stopped container" in box.run("fork", "s", status=1).stderr


def test_the_self_test_takes_an_image_and_an_engine(box):
    before = containers(), images()
    assert (
        "container keeps what is installed" in box.run("doctor", "--self-test", *box.flags).stdout
    )
    assert (containers(), images()) == before
