"""Which ended sessions leave their tree to the next."""

from deltabox.session.spares import MAX_SPARES
from tests.support.faults import fault

CLONE = "--view", "clone"


def spares(box):
    return list(box.state.glob("projects/*/spares/*"))


def test_the_next_session_takes_the_files_and_none_of_the_work(box):
    box.git_project({"a": "a\n", "d/b": "b\n"})
    script = "ls -i d/b; echo work > a; git commit -qam work; git branch left; touch new"
    inode = box.sh(script, "first", *CLONE)
    box.run("session", "stop", "first", "--force")
    assert box.sh("ls -i d/b", "second", *CLONE) == inode
    seen = box.sh("git status --porcelain; git log --all --format=%s; cat a", "second")
    assert (seen, box.changes("second")) == ("initial\na\n", {})
    assert box.sh("find .git/objects -type f | wc -l", "second") == box.host(
        "find .git/objects -type f | wc -l"
    )


def test_few_are_kept_and_gc_removes_them(box):
    box.write({"a": "a\n"})
    names = [f"s{number}" for number in range(MAX_SPARES + 1)]
    for name in names:
        box.run("session", "start", "--name", name, *CLONE)
    for name in names:
        box.run("session", "stop", name)
    assert len(spares(box)) == MAX_SPARES
    box.run("gc")
    assert spares(box) == []


def test_a_start_that_is_killed_leaves_no_half_used_spare(box):
    box.write({"a": "a\n"})
    box.run("run", "--abort", *CLONE, "--", "true")
    assert spares(box)
    killed = box.run("session", "start", *CLONE, env=fault("start.record"), status=None)
    assert killed.returncode and not spares(box)
    assert box.sh("cat a", "default", *CLONE) == "a\n"
