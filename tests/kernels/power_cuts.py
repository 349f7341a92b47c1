"""The power is cut at every named point of a durable commit, and during ordinary use.

The project and the state lie on an ext4 disk in a file. A copy of that file, taken while deltabox
stands still, holds what had reached the disk. Each copy is then mounted in the disk's place.
"""

import os
import socket
import subprocess
from contextlib import contextmanager

import pytest

from tests.cases.test_crashes import FILES, WORK, state
from tests.support.box import Box
from tests.support.facilities import require_root
from tests.support.faults import fault


class Disk:
    def __init__(self, top):
        self.top, self.image, self.path, self.cuts = top, top / "image", top / "mounted", {}
        self.path.mkdir()
        subprocess.run(["mkfs.ext4", "-qm0", "-b4096", self.image, "24M"], check=True)

    def mount(self, image):
        subprocess.run(["mount", "-o", "loop,commit=3600", image, self.path], check=True)

    def unmount(self):
        subprocess.run(["umount", "--lazy", self.path], check=True)

    def cut(self, name):
        """Names and sizes reach the disk first, as they do every 5 s. Unsynced bytes do not."""
        with open(self.path / "tick", "a") as tick:
            print(name, file=tick, flush=True)
            os.fsync(tick.fileno())
        self.cuts[name] = self.top / f"cut-{len(self.cuts)}"
        subprocess.run(["cp", "--sparse=always", self.image, self.cuts[name]], check=True)

    def after_each_cut(self, box):
        for name, image in self.cuts.items():
            box.stop_helpers()
            self.unmount()
            self.mount(image)
            yield name


@pytest.fixture
def disk(tmp_path):
    require_root()
    disk = Disk(tmp_path)
    disk.mount(disk.image)
    yield disk
    disk.unmount()


@pytest.fixture
def box(disk, view):
    with Box(disk.path, view=view) as box:
        box.git_project(FILES)
        box.run("run", "--abort", "--", "true")
        box.host("sync -f .")
        yield box


@contextmanager
def stopping_everywhere(path):
    """Yields an environment, and a socket that gets a caller at each point."""
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(f"{path}.socket")
        listener.listen()
        listener.settimeout(0.1)
        pauses = "".join(f";*@{n}=pause:{path}.socket" for n in range(1, 200))
        yield fault("*", f"trace:{path}{pauses}"), listener


def every_verb_works(box):
    box.sh("echo later > later", "later")
    assert box.changes("later") == {"later": "added"}
    for verb in ("checkpoint", "sync", "commit"):
        box.run(verb, "later")
    assert box.read("later") == "later\n"
    for verb in ("undo", "log", "history", "session list", "gc"):
        box.run(*verb.split())


def test_a_durable_commit_is_all_or_nothing(box, disk):
    old, trace = state(box), disk.top / "trace"
    box.sh(WORK, "s")
    with stopping_everywhere(trace) as (env, listener):
        commit = box.spawn("commit", "s", "--durable", env=env)
        while commit.poll() is None:
            try:
                paused, _ = listener.accept()
            except TimeoutError:
                continue
            with paused:
                passed = trace.read_text().split()
                disk.cut(f"{passed[-1]}@{passed.count(passed[-1])}")
    assert commit.returncode == 0, commit.stderr.read()
    disk.cut("returned")
    new, is_synced, outcomes = state(box), False, []
    for point in disk.after_each_cut(box):
        is_synced |= point.startswith("publish.intent")
        if not is_synced:  # so the session's work may be lost
            box.run("repair")
        box.run("log")
        outcomes.append([old, new].index(state(box)))
        box.host("git fsck")
        if point == "returned" or (is_synced and not outcomes[-1]):
            box.run("commit", "s")
            assert state(box) == new, point
        elif is_synced:  # it has landed, and the session was taking that in
            box.run("repair")
            assert state(box) == new, point
        every_verb_works(box)
    assert outcomes == sorted(outcomes) and (outcomes[0], outcomes[-1]) == (0, 1)


def test_every_verb_works_after_a_cut_during_ordinary_use(box, disk):
    for step in (
        ["run", "-s", "s", "--shell", "echo new > edit; rm gone"],
        ["checkpoint", "s"],
        ["fork", "s", "--name", "t"],
        ["commit", "s"],
        ["sync", "t"],
        ["undo"],
        ["session", "stop", "t", "--force"],
    ):
        box.run(*step)
        disk.cut(step[0])
    for step in disk.after_each_cut(box):
        assert "Traceback" not in box.run("status", "s", status=None).stderr, step
        box.run("repair")
        assert box.read("to_file/x") == "old\n", step
        every_verb_works(box)
