"""Commits and syncs when the project has another branch checked out than the session."""

import pytest

from tests.support.repository import (
    assert_sound,
    edit_and_commit,
    held_back,
    one_view,
    status,
    subjects,
)

WORK = (
    "echo x >> a; git rm -qr b old; mkdir -p new/in; echo n > new/in/n; ln -s a link;"
    "git add -A; git commit -qm work"
)


@pytest.fixture
def repo(repo):
    repo.host("mkdir old; echo o > old/o; git add old; git commit -q --amend -m initial")
    repo.host(f"git switch -qc feat; {edit_and_commit('feat.txt', 'feat')}; git switch -q main")
    return repo


@pytest.mark.parametrize("move", ["feat", "--detach feat"])
def test_commits_go_to_the_sessions_branch_and_not_into_another_checkout(repo, move):
    repo.sh(WORK, "S")
    repo.host(f"git switch -q {move}; echo staged >> c; git add c")
    index = (repo.project / ".git/index").read_bytes()
    result = repo.json("commit", "S")
    assert (result["committed"], result["published"], result["held_back"]) == (True, [], [])
    assert "not on branch main, so its checkout is untouched" in " ".join(result["notes"])
    assert (repo.project / ".git/index").read_bytes() == index
    assert (subjects(repo, "main"), status(repo)) == (["work", "initial"], "M  c\n")
    assert repo.run("diff", "S").stdout == ""
    assert repo.sh("git status --porcelain; ls", "S") == "M  c\na\nb\nc\nfeat.txt\nold\n"
    assert_sound(repo)


def test_uncommitted_work_waits_for_its_branch(repo):
    repo.sh(f"{WORK}; echo more >> a; echo u > new/untracked", "S")
    repo.host("git switch -q feat")
    for _ in range(2):
        waiting = held_back(repo.json("commit", "S"))
        assert waiting == [("a", "git_branch"), ("new/untracked", "git_branch")]
        assert (subjects(repo, "main"), status(repo)) == (["work", "initial"], "")
    assert repo.sh("git status -sb", "S") == "## main\n M a\n?? new/untracked\n"
    repo.sh(edit_and_commit("c"), "S")
    assert repo.json("commit", "S")["parked"] == []
    repo.host("git switch -q main")
    repo.run("commit", "S")
    assert subjects(repo) == ["edit-c", "work", "initial"]
    assert (repo.read("a"), status(repo)) == ("a\nx\nmore\n", " M a\n?? new/untracked\n")
    assert repo.run("diff", "S").stdout == ""
    assert_sound(repo)


@one_view
def test_uncommitted_work_on_a_file_that_git_converts_lands_on_its_branch(repo):
    repo.host("echo 'a eol=crlf' > .git/info/attributes; rm a; git checkout -q a")
    repo.sh(r"printf 'x\r\n' >> a; git commit -qam work; printf 'more\r\n' >> a", "S")
    repo.host("git switch -q feat")
    repo.run("commit", "S")
    repo.host("git switch -q main")
    repo.run("commit", "S")
    assert (repo.project / "a").read_bytes() == b"a\r\nx\r\nmore\r\n"


@pytest.mark.parametrize("first", ["commit", "status"])
def test_sync_carries_only_the_uncommitted_work_to_the_projects_branch(repo, first):
    repo.sh(f"{WORK}; echo more >> c", "S")
    repo.host("git switch -q feat")
    repo.run(first, "S")
    assert "has followed it" in " ".join(repo.json("sync", "S")["notes"])
    assert repo.sh("git status -sb", "S") == "## feat\n M c\n"
    repo.run("commit", "S")
    assert (subjects(repo, "main"), status(repo)) == (["work", "initial"], " M c\n")


@one_view
def test_a_branch_of_the_sessions_own_is_not_written_onto_one_that_has_moved(repo):
    repo.sh(f"git switch -qc fix; {WORK}")
    repo.host(edit_and_commit("a", "host"))
    repo.run("commit", "--sync")
    assert (subjects(repo, "fix"), status(repo)) == (["work", "initial"], "")
    assert repo.json("session list")["sessions"] == []


@one_view
def test_the_gate_tests_the_branch_that_gets_the_commits(repo):
    repo.sh(WORK, "S")
    repo.sh("echo sibling > s", "T")
    repo.run("commit", "T")
    repo.host("git switch -q feat")
    repo.run("commit", "S", "--gate", "test -e new/in/n")
    assert (subjects(repo, "main"), status(repo)) == (["work", "initial"], "?? s\n")


@one_view
def test_naming_a_path_does_not_put_it_on_the_other_branch(repo):
    repo.sh(WORK, "S")
    repo.host("git switch -q feat")
    assert held_back(repo.json("commit", "S", "--", "a")) == [("a", "git_branch")]
    repo.run("commit", "S")
    assert (subjects(repo, "main"), status(repo)) == (["work", "initial"], "")


@one_view
def test_a_crash_after_the_refs_have_landed_writes_no_file_later(repo):
    repo.sh(WORK, "S")
    repo.host("git switch -q feat")
    crash = {"DELTABOX_FAULT": "commit.published=crash"}
    assert repo.run("commit", "S", env=crash, status=None).returncode
    repo.run("commit", "S")
    assert (subjects(repo, "main"), status(repo)) == (["work", "initial"], "")


@one_view
def test_a_file_counts_as_committed_through_its_filter(repo):
    repo.host(
        "git config filter.up.clean 'tr a-z A-Z'; echo '*.up filter=up' >.git/info/attributes"
    )
    repo.sh("echo low > f.up; touch -d 2020-01-01 f.up; git add f.up; git commit -qm work")
    repo.host("git switch -q feat")
    assert repo.json("commit")["held_back"] == []
    assert (repo.host("git show main:f.up"), status(repo)) == ("LOW\n", "")


def test_with_no_commits_the_files_land_on_the_new_branch_and_the_result_says_so(repo):
    repo.sh("git log; echo x >> a")
    repo.host("git switch -qc review")
    assert "is on branch review, not on branch main" in repo.run("commit").stdout
    assert status(repo) == " M a\n"


def test_a_nested_repository_on_another_branch_leaves_the_rest_to_land(repo):
    repo.host(f"git init -q sub; cd sub; {edit_and_commit('f', 'initial')}")
    repo.sh(f"{edit_and_commit('a')}; cd sub; {edit_and_commit('f')}; echo u > u", "S")
    repo.host("git -C sub switch -qc other")
    assert held_back(repo.json("commit", "S")) == [("sub/u", "git_branch")]
    assert (subjects(repo), status(repo)) == (["edit-a", "initial"], "?? sub/\n")
    sub = repo.project / "sub"
    assert (subjects(repo, "main", cwd=sub), status(repo, cwd=sub)) == (["edit-f", "initial"], "")
    assert repo.changes("S") == {"sub/u": "added"}
