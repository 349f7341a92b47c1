"""Where namespaces are refused the view has another path, which must not leak into the project."""

import pytest

from tests.support.hosts import lacking
from tests.support.repository import FILES, edit_and_commit, held_back, status, subjects


@pytest.fixture
def moved(view):
    with lacking(namespaces=True, view=view) as box:
        box.git_project(FILES)
        yield box


@pytest.mark.parametrize(
    "create", ["worktree add -q top", "-c protocol.file.allow=always submodule -q add ./ top"]
)
def test_a_project_whose_git_directory_lies_outside_commits_twice(moved, create):
    moved.host(f"git {create}")
    top, pointer = moved.project / "top", moved.read("top/.git")
    for name in "ab":
        moved.sh(edit_and_commit(name), "S", cwd=top)
        assert held_back(moved.json("commit", "S", cwd=top)) == []
        assert moved.run("diff", "S", cwd=top).stdout == ""
    assert (subjects(moved, cwd=top), status(moved, cwd=top)) == (
        ["edit-b", "edit-a", "initial"],
        "",
    )
    assert moved.read("top/.git") == pointer
    moved.sh(edit_and_commit("c"), "S", cwd=top)
    moved.run("abort", "S", cwd=top)
    assert moved.sh("git log -1 --format=%s; git status --porcelain", "S", cwd=top) == "edit-b\n"


def test_a_worktree_added_inside_the_project_works_after_the_commit(moved):
    inner = moved.project / "t"
    moved.sh(f"git worktree add -q t; cd t; {edit_and_commit('a')}", "S")
    assert held_back(moved.json("commit", "S")) == []
    assert (subjects(moved, cwd=inner)[0], status(moved, cwd=inner)) == ("edit-a", "")
    assert str(inner) in moved.host("git worktree list")
    assert moved.sh("git -C t log -1 --format=%s", "S") == "edit-a\n"


def test_a_submodule_inside_a_linked_worktree_works(moved):
    linked = moved.project / "linked"
    moved.host("git worktree add -q linked")
    moved.host(
        f"git -c protocol.file.allow=always submodule -q add {moved.project} sub", cwd=linked
    )
    moved.sh(f"cd sub; {edit_and_commit('a')}", "S", cwd=linked)
    assert held_back(moved.json("commit", "S", cwd=linked)) == []
    assert (subjects(moved, cwd=linked / "sub")[0], status(moved, cwd=linked / "sub")) == (
        "edit-a",
        "",
    )
