"""After files have moved between trees, make must give what a clean build would."""

import os
import time

import pytest

from deltabox_fs.clone.clock import wait_out
from tests.support.facilities import require_program

MAKEFILE = "all: out side\nout: a b\n\tcat a b > out\nside: b\n\tcat b > side\n"
FILES = {"Makefile": MAKEFILE, ".gitignore": "out\nside\n", "a": "a0\n", "b": "b0\n"}


@pytest.fixture(autouse=True)
def project(box, view):
    require_program("make")
    box.view = view
    box.git_project(FILES)
    box.sh("true", "s")


def play(box, story):
    """Steps are `WHO: SCRIPT`, for the host or a session, or else deltabox's arguments."""
    for step in story.split(" | "):
        who, colon, script = step.partition(": ")
        if not colon:
            box.run(*step.split())
        elif who == "host":
            wait_out(time.time_ns())  # the host's files are stamped by a clock that lags
            box.host(script)
        else:
            box.sh(script, who)


CLEAN = "make -s; cat a b | cmp - out; cmp b side"
SIBLING = "t: echo a1 > a | commit t"
REBUILT = "host: make | t: make -B; echo > c | commit t | s: echo a1 > a"


@pytest.mark.parametrize(
    "story",
    [
        "s: echo a1 > a | host: make | commit s",
        "s: echo a1 > a; touch -d 2001-01-01 a | host: make | commit s",
        "s: echo a1 > a; make out | host: make side | host: echo b1 > b | commit s",
        "host: echo a1 > a | s: make | commit s",
        f"{SIBLING} | s: make | commit s",
        f"{SIBLING} | s: make | sync s | commit s",
        f"{SIBLING} | s: make | sync s",
        "s: echo b1 > b | t: echo a1 > a; make | commit t | sync s",
        "s: echo b1 > b | t: echo a1 > a; make | commit t | commit s",
        f"{REBUILT} | sync s",
        "s: echo a1 > a | host: make",
        "s: echo 1 >> b | t: printf '0\\nb0\\n' > b; make | commit t | commit s --sync",
        "s: echo a1 > a | host: make | sync s",
        "host: make | sync s | s: cat out; echo a1 > a | host: make -B",
        f"{SIBLING} | host: make",
        "host: git switch -qc f; echo a1 > a; git commit -qam f; git switch -q main | sync s"
        " | host: git switch -q f; make",
        "s: make; echo a1 > a | t: make | commit t | sync s",
        "s: make | host: printf '\\0' > a | commit s",
        "s: make | host: : > a | commit s",
        "host: seq 1500000 > a | s: make | host: echo 1 >> a | commit s",
        "s: echo a1 > a; make | abort s -- a",
        "s: echo a1 > a; make | abort s -- a | commit s",
        "s: echo a1 > a; make | commit s -- out",
        "host: make | sync s | s: echo a1 > a; make | abort s -- out",
        "s: echo a1 > a; make | t: echo a2 > a | commit t | resolve s --theirs -- a",
        "s: echo a1 > a | commit s | host: make | undo",
        "host: make | sync s | s: echo a1 > a; make | commit s | host: echo b1 > b | undo",
    ],
)
def test_no_build_is_stale_on_either_side(box, story):
    play(box, story)
    box.sh(CLEAN, "s")
    box.host(CLEAN)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("echo a1 > a", "echo a2 > a; make"),
        ("make; echo a1 > a", "make"),
        ("make", "echo a1 > a; make out"),
    ],
)
def test_no_build_is_stale_after_a_restore(box, before, after):
    box.sh(before, "s")
    box.run("restore", "s", (name := box.json("checkpoint", "s")["id"]))
    box.sh(after, "s")
    box.run("restore", "s", name)
    box.sh(CLEAN, "s")


@pytest.mark.parametrize(
    "story", [f"{SIBLING} | s: echo b1 > b; make", "s: echo a1 > a | host: make", REBUILT]
)
def test_a_gate_tests_what_would_land(box, story):
    play(box, story)
    box.run("commit", "s", "--gate", "make -s && cat a b | cmp - out")


@pytest.mark.parametrize(
    "story",
    [
        "s: make | host: echo a1 > a",
        f"{SIBLING} | s: make",
        "host: make | sync s | s: echo b1 > b; make | host: echo a1 > a",
        "host: git rm -q --cached a | sync s | s: make | host: echo a1 > a",
        "host: git rm -q --cached a | sync s | s: echo a1 > a | host: make",
    ],
)
def test_output_that_git_does_not_ignore_does_not_land_looking_fresh(box, story):
    play(box, f"host: : > .gitignore | sync s | {story} | commit s")
    box.host(CLEAN)


def test_an_ignored_source_that_the_person_saves_is_built_again(box):
    play(box, "host: git rm -q --cached a; echo a >> .gitignore | sync s | s: echo b1 > b; make")
    play(box, "host: echo a1 > a")
    box.sh(CLEAN, "s")


def test_a_build_stays_fresh_wherever_it_goes(box):
    play(box, "u: true | s: echo b1 > b; make | commit s | sync u")
    box.host("make -q")
    box.sh("make -q", "s")
    assert box.sh("make -q; git status --short", "u") == " M b\n"
    assert box.changes("u") == {}


def test_a_time_in_the_future_is_not_published_but_a_new_files_old_one_is(box):
    play(box, "s: echo a1 > a; touch -d tomorrow a; touch -d @1000 old | commit s")
    assert os.stat(box.project / "a").st_mtime <= time.time()
    assert os.stat(box.project / "old").st_mtime == 1000


def test_a_direct_abort_makes_the_restored_file_new(box):
    box.run("session", "stop", "s")
    box.sh("echo a1 > a; make", "d", "--view", "direct")
    box.run("abort", "d", "--", "a")
    box.host(CLEAN)
