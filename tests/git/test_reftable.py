"""What is particular to reftable. `DELTABOX_TEST_REF_FORMAT` runs the other git tests on it."""

import os

import pytest

from tests.support.facilities import require_newest_git
from tests.support.repository import FILES, assert_sound, edit_and_commit, one_view, subjects


@pytest.fixture
def repo(box, view):
    box.view = view
    box.env["PATH"] = require_newest_git() + os.pathsep + box.env["PATH"]
    box.host("git config --global init.defaultRefFormat reftable")
    box.git_project(FILES)
    return box


def test_a_commit_is_published_and_a_look_is_no_work(repo):
    repo.sh("git status; git log; git pack-refs", "looking")
    repo.run("session", "stop", "looking")
    repo.sh(edit_and_commit("a"))
    repo.run("commit")
    assert subjects(repo) == ["edit-a", "initial"]
    assert repo.host("git status -s; git rev-parse --show-ref-format") == "reftable\n"
    assert_sound(repo)


@one_view
def test_a_migration_in_the_session_is_held_back(repo):
    repo.sh(f"{edit_and_commit('a')}; git refs migrate --ref-format=files")
    (held,) = repo.json("commit")["held_back"]
    assert "migrate it outside" in held["detail"]
    assert_sound(repo)


@one_view
def test_with_a_git_too_old_the_work_waits(repo):
    repo.sh(edit_and_commit("a"))
    old = repo.root / "old"
    old.mkdir()
    refusal = "fatal: unknown repository extension found:\\n\\trefstorage"
    (old / "git").write_text(f"#!/bin/sh\nprintf '{refusal}\\n' >&2; exit 128\n")
    (old / "git").chmod(0o755)
    (held,) = repo.json("commit", env={"PATH": f"{old}:{repo.env['PATH']}"})["held_back"]
    assert "needs git 2.45" in held["detail"]
    repo.run("commit")
    assert subjects(repo) == ["edit-a", "initial"]
