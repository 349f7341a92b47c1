"""Seeded random walks that pass each name back and forth between C, Python and the journal.

The model is a plain directory. The kernel's caches stay warm throughout, so a missed invalidation
or an outdated lease shows as a difference.
"""

import copy
import os
import random
import shutil
import stat
from concurrent.futures import ThreadPoolExecutor

import pytest

from deltabox_fs.paths import enclosing
from deltabox_fs.syscalls import copy_in_kernel, exchange
from deltabox_fs.version import is_directory
from deltabox_fs.view import Revert
from tests.fs import operations
from tests.support.trees import write_files

SEEDS = range(int(os.environ.get("DELTABOX_TEST_WALKS", "6")))
FILES = {"a/a": "1", "a/b/a": "22", "a/b/c": "333", "b": "4444", "c/c": "55555"}


def swap(a, b):
    exchange(-100, os.fsencode(a), -100, os.fsencode(b))


def splice(source, target):
    """Copy all but the start of a file into another, by copy_file_range."""
    if os.path.isfile(source) and os.path.isfile(target) and not os.path.samefile(source, target):
        with open(source, "rb") as old, open(target, "r+b") as new:
            copy_in_kernel(old.fileno(), new.fileno(), 2, 1 << 20)


def observe(top):
    """The tree, with link counts, and what a lookup of each name that may be cached finds."""
    found = {os.path.relpath(p, top): v for p, v in operations.describe(str(top), {}).items()}
    for directory in ["", *(path for path, row in list(found.items()) if row[0] == "directory")]:
        for path in (os.path.join(directory, name) for name in "abc"):
            assert os.path.lexists(top / path) == (path in found), path
    links = {path: os.lstat(top / path).st_nlink for path in found if found[path][0] == "file"}
    return found, links


class Walk:
    def __init__(self, rig, seed):
        self.rig, self.random, self.model = rig, random.Random(seed), rig.root / "model"
        self.borrows = seed % 2  # from every directory, so that each rename is a redirect
        if self.borrows:
            rig.overrides = {"ignored": lambda view: lambda directory: True}
        self.view = rig.start(FILES)
        self.is_behind = False  # a sibling has published since the baseline
        self.checkpoints = []
        self.held = []
        self.copy(rig.project)

    def copy(self, source):
        shutil.rmtree(self.model, ignore_errors=True)
        os.spawnlp(os.P_WAIT, "cp", "cp", "-a", source, self.model)

    def path(self):
        return "/".join(self.random.choices("abc", k=self.random.choice([1, 1, 2, 2, 3])))

    def operation(self):
        data = self.random.randbytes(self.random.choice([0, 3, 5000]))
        one, two = [self.path()], [self.path(), self.path()]
        tops = self.random.sample("abc", 2)
        return self.random.choice(
            [
                *[
                    ("rename", tops, []),
                    ("rename", [tops[0], "d"], []),
                    ("rename", ["d", tops[0]], []),
                ]
                * self.borrows,
                *[("create", one, [data]), ("mkdir", one, []), ("rename", two, [])] * 3,
                ("append", one, [data]),
                ("overwrite", one, [2, data]),
                ("truncate", one, [len(data) // 2]),
                ("chmod", one, [self.random.choice([0o600, 0o755])]),
                *[("link", two, [])] * (1 + 2 * self.borrows),
                ("swap", two, []),
                *[("splice", two, [])] * 2,
                ("dangle", one, []),
                ("scribble", one, [data]),
                ("remove", one, []),
                ("rmdir", one, []),
            ]
        )

    def apply(self, top, name, paths, arguments):
        extra = {
            "swap": swap,
            "splice": splice,
            "dangle": lambda path: os.symlink("/nowhere/at/all", path),
        }
        try:
            (extra | operations.OPERATIONS)[name](*(f"{top}/{p}" for p in paths), *arguments)
        except (OSError, ValueError) as error:
            return getattr(error, "errno", None)
        return 0

    def command(self):
        top = self.rig.top
        for _ in range(self.random.randint(1, 12)):
            operation = self.operation()
            assert self.apply(top, *operation) == self.apply(self.model, *operation), operation
            self.hold(top)
        while self.held:
            self.compare_held()

    def hold(self, top):
        path = self.path()
        if os.path.isfile(self.model / path):
            self.held.append([os.open(root / path, os.O_RDWR) for root in (top, self.model)])

    def compare_held(self):
        seen, writes = [], self.random.random() < 0.3
        for fd in self.held.pop():
            if writes:
                os.pwrite(fd, b"held", 1)
            st = os.fstat(fd)
            seen.append((os.pread(fd, 1 << 16, 0), st.st_nlink, stat.S_IMODE(st.st_mode)))
            os.close(fd)
        assert seen[0] == seen[1]

    def outside_edit(self):
        if not self.is_behind and not self.view.changes():
            self.checkpoints.clear()
            for operation in [self.operation() for _ in range(4)]:
                if operation[0] not in ("link", "scribble"):
                    self.apply(self.rig.project, *operation)
            self.copy(self.rig.project)

    def sibling(self):
        path = self.path()
        target = self.rig.project / path
        if target.parent.is_dir() and not target.is_dir():
            self.rig.publish(
                {path: self.random.choice([None, "sibling"]) if target.exists() else "x"}
            )
            self.is_behind = True

    def land(self):
        if self.is_behind:
            self.view.update([Revert(b"")], baseline=self.rig.log.head)
        else:
            changes = self.view.changes(seal=True)
            self.rig.commit() if changes else self.rig.sync()
            assert observe(self.rig.project)[0] == observe(self.model)[0]
        assert self.view.changes() == []
        self.is_behind = False
        for path, row in observe(self.rig.project)[0].items():  # a view keeps project links apart
            if row[0] == "file" and os.stat(self.rig.project / path).st_nlink > 1:
                shutil.copy2(self.rig.project / path, self.rig.root / "apart")
                os.rename(self.rig.root / "apart", self.rig.project / path)
                self.checkpoints.clear()
        self.copy(self.rig.project)

    def outline(self):
        """It may leave out only what lies in a directory that it lists as added or removed."""
        short = {c.path: c for c in self.view.changes(outline=True)}
        if self.random.random() < 0.5:
            return
        whole = {p for p, c in short.items() if is_directory(c.base) != is_directory(c.now)}
        for path in (change.path for change in self.view.changes()):
            assert path in short or enclosing(path, whole) is not None

    def abort(self):
        self.view.update([Revert(b"")])
        if self.is_behind:
            self.land()
        self.copy(self.rig.project)

    def checkpoint(self):
        name = f"checkpoint-{self.random.random()}"
        self.view.checkpoint(name)
        os.spawnlp(os.P_WAIT, "cp", "cp", "-a", self.model, self.rig.root / name)
        self.checkpoints.append(name)

    def restore(self):
        if self.checkpoints:
            name = self.random.choice(self.checkpoints)
            self.view.restore(name)
            self.copy(self.rig.root / name)
            self.is_behind = self.view.baseline != self.rig.log.head

    def step(self):
        rare = [self.sibling, self.land, self.checkpoint, self.restore, self.rig.kill]
        rare += [self.outline, self.abort]
        step = self.random.choice([*[self.command] * 7, *[self.outside_edit] * 2, *rare])
        print(step.__name__)
        step()
        if step == self.land:
            self.outside_edit()
        if self.random.random() < (0.3 if self.borrows else 0.6):  # a look expands redirects
            assert observe(self.rig.top) == observe(self.model)


@pytest.mark.parametrize("seed", SEEDS)
def test_the_view_matches_a_plain_directory(rig, seed):
    walk = Walk(rig, seed)
    for _ in range(80):
        walk.step()


@pytest.mark.parametrize("seed", SEEDS[::5])
def test_commands_that_run_through_commits_notice_nothing_and_lose_nothing(rig, seed):
    walk = Walk(rig, seed)
    for root in (rig.project, walk.model):
        write_files(root, {f"w{n}/{path}": text for n in range(3) for path, text in FILES.items()})
    top = rig.top

    def work(n):
        mine = copy.copy(walk)
        mine.random = random.Random(f"{seed}-{n}")
        for _ in range(400):
            operation = mine.operation()
            if operation[0] != "link":  # a commit makes separate files of the names
                outcomes = [mine.apply(root / f"w{n}", *operation) for root in (top, walk.model)]
                assert outcomes[0] == outcomes[1], operation

    def commit():
        if changes := [c for c in rig.view.changes(seal=True) if c.base or c.now]:
            rig.view.update(rig.land(changes), baseline=rig.log.head)

    with ThreadPoolExecutor() as pool:
        workers = [pool.submit(work, n) for n in range(3)]
        while not all(worker.done() for worker in workers):
            commit()
    for worker in workers:
        worker.result()
    assert observe(rig.top) == observe(walk.model)
    commit()
    assert observe(rig.project) == observe(walk.model)
