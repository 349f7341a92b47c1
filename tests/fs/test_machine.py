"""Random file operations, in a session and in a plain directory, must come out the same."""

import marshal
import operator
import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    precondition,
    rule,
    run_state_machine_as_test,
)

from tests.fs.variants import VARIANTS, box_for, with_new_project
from tests.support.background import kill_helper
from tests.support.trees import remove_tree, tree

EXAMPLES = int(os.environ.get("DELTABOX_TEST_EXAMPLES", "4"))
SCRIPT = [sys.executable, "-I", "-S", "-c", Path(__file__).with_name("operations.py").read_text()]
START = {
    "a": ("file", 0o644, b"one\ntwo\n"),
    "b": ("directory", 0o755, None),
    "b/a": ("file", 0o755, b"three\n" * 2000),
    "b/b": ("directory", 0o755, None),
    "b/b/a": ("file", 0o644, b"\0four"),
    "b/c d": ("symlink", None, "a"),
}
PATHS = ["a", "b", "c d", "b/a", "b/b", "b/c d", "b/b/a", "b/b/b", "a/a", "c d/a", "c d/b/a"]

paths = st.sampled_from(PATHS)
pieces = st.sampled_from([b"x\n", b"", b"no newline", b"\0\xff", b"crlf\r\n"])
data = st.builds(operator.mul, pieces, st.sampled_from([1, 1, 900]))
sizes = st.sampled_from([0, 1, 5, 4096, 70_000])
file_operations = st.one_of(
    st.tuples(st.sampled_from(["create", "append", "scribble"]), paths, data),
    st.tuples(st.just("create"), paths, data),
    st.tuples(st.just("overwrite"), paths, sizes, data),
    st.tuples(st.just("truncate"), paths, sizes),
    st.tuples(st.just("chmod"), paths, st.sampled_from([0o600, 0o644, 0o755])),
    st.tuples(st.just("symlink"), st.sampled_from(["a", "b", "nowhere"]), paths),
    st.tuples(st.sampled_from(["rename", "rename", "link"]), paths, paths),
    st.tuples(st.sampled_from(["mkdir", "rmdir", "remove", "disguise"]), paths),
)


def build(root, described):
    root.mkdir(exist_ok=True)
    for path, (kind, mode, value) in sorted(described.items()):
        if kind == "symlink":
            (root / path).symlink_to(value)
            continue
        (root / path).mkdir() if kind == "directory" else (root / path).write_bytes(value)
        (root / path).chmod(mode)


def as_git_sees_it(described):
    return {
        path: (kind, bool(mode and mode & 0o100), value)
        for path, (kind, mode, value) in described.items()
        if kind != "directory"
    }


class Machine(RuleBasedStateMachine):
    """`self.plain` is what the session should show, and `self.published` the project."""

    def __init__(self, box):
        super().__init__()
        self.box = with_new_project(box)
        self.direct = self.box.view == "direct"
        self.plain = self.box.root / "plain"
        self.session, self.published, self.checkpoints = "s", START, []

    def teardown(self):
        self.box.run("session", "stop", self.session, "--force", status=None)

    @initialize()
    def start(self):
        build(self.box.project, START)
        build(self.plain, START)
        self.box.run("session", "start", "--name", self.session)

    def apply(self, operations):
        given = marshal.dumps(operations)
        plain = subprocess.run(SCRIPT, cwd=self.plain, input=given, capture_output=True, check=True)
        inside = self.box.run("exec", self.session, "--", *SCRIPT, input=given, text=False)
        assert marshal.loads(inside.stdout) == marshal.loads(plain.stdout)
        assert self.box.tree() == (tree(self.plain) if self.direct else self.published)

    def expect(self, described):
        remove_tree(self.plain)
        build(self.plain, described)
        self.apply([])

    def part_links(self):
        """Which names stay one file across a commit or a copy is not promised."""
        operations = []
        for path, (kind, mode, value) in tree(self.plain).items():
            if kind == "file" and (self.plain / path).stat().st_nlink > 1:
                operations += [("remove", path), ("create", path, value), ("chmod", path, mode)]
        if operations:
            self.apply(operations)

    @rule(operations=st.lists(file_operations, min_size=4, max_size=10), kill=st.booleans())
    def work(self, operations, kill):
        self.apply(operations)
        if kill and len(operations) % 2:
            kill_helper(self.box, self.session)
            self.apply([])

    @rule(operations=st.lists(file_operations, min_size=4, max_size=10))
    def work_and_review(self, operations):
        self.apply(operations)
        patch = self.box.run("diff", self.session, "--patch", text=False).stdout
        patched = self.box.root / "patched"
        remove_tree(patched)
        build(patched, {p: what for p, what in self.published.items() if self.holds_files(p)})
        if patch:
            self.box.host("git apply --whitespace=nowarn", cwd=patched, input=patch, text=False)
        assert as_git_sees_it(tree(patched)) == as_git_sees_it(tree(self.plain))

    def holds_files(self, path):
        """A patch cannot say that an empty directory goes."""
        return any(f"{file}/".startswith(f"{path}/") for file in as_git_sees_it(self.published))

    @rule()
    def commit(self):
        self.part_links()
        self.box.run("commit", self.session)
        self.published, self.checkpoints = tree(self.plain), []
        self.apply([])
        assert self.box.changes(self.session) == {}

    @rule()
    def abort(self):
        self.box.run("abort", self.session)
        self.expect(self.published)
        assert self.box.changes(self.session) == {}

    @rule()
    def checkpoint(self):
        self.part_links()
        name = self.box.run("checkpoint", self.session).stdout.strip()
        self.checkpoints.append((name, tree(self.plain)))

    @precondition(lambda self: self.checkpoints)
    @rule(choice=st.integers(0, 9))
    def restore(self, choice):
        name, described = self.checkpoints[choice % len(self.checkpoints)]
        self.box.run("restore", self.session, name)
        self.expect(described)

    @precondition(lambda self: not self.direct)
    @rule(operations=st.lists(file_operations, min_size=4, max_size=10))
    def go_on_in_a_fork(self, operations):
        self.part_links()
        first, left = self.session, tree(self.plain)
        self.session, self.checkpoints = self.box.run("fork", first).stdout.strip(), []
        self.apply(operations)
        inside = self.box.run("exec", first, "--", *SCRIPT, input=marshal.dumps([]), text=False)
        assert marshal.loads(inside.stdout)[1] == left
        self.box.run("session", "stop", first, "--force")


@pytest.mark.parametrize("variant", [*VARIANTS, "clone-reflink"])
def test_a_session_behaves_as_a_plain_directory(variant):
    # Shrinking would start hundreds of sessions. The failing steps are printed as they are.
    limits = settings(max_examples=EXAMPLES, stateful_step_count=25, phases=[Phase.generate])
    with box_for(variant) as box:
        run_state_machine_as_test(lambda: Machine(box), settings=limits)
