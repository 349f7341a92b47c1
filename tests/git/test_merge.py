"""Refs, HEAD, the index and the stash, when the project has or has not moved too."""

import subprocess

import pytest

from tests.support.box import REF_FORMAT
from tests.support.faults import Pause
from tests.support.repository import (
    assert_sound,
    edit_and_commit,
    git_changes,
    one_view,
    status,
    subjects,
)


@one_view
def test_what_the_person_staged_survives_the_sessions_commit(repo):
    repo.sh(f"{edit_and_commit('a')}; git rm -q c; echo ours > new; git add new")
    repo.host("echo staged >> b; git add b; echo theirs > new; git add new; rm new")
    result = repo.json("commit")
    assert subjects(repo) == ["edit-a", "initial"]
    assert status(repo) == "M  b\nD  c\nAM new\n"
    assert repo.host("git show :new") == "theirs\n"
    assert "keeps what was staged there for new" in " ".join(result["notes"])
    assert_sound(repo)


def test_packed_refs_are_moved_renamed_and_deleted_by_value(repo):
    repo.host("git branch x; git branch y/z; git tag -am 1 v1; git tag -am 2 v2; git gc -q")
    repo.sh(
        f"{edit_and_commit('a')}; git tag -d v1; git branch -m x x/in; git branch -m y/z y;"
        "git pack-refs --all"
    )
    repo.host("git branch mine; git pack-refs --all")
    repo.run("commit")
    names = repo.host("git for-each-ref --format='%(refname:short)'").split()
    assert names == ["main", "mine", "x/in", "y", "v2"]
    assert subjects(repo) == ["edit-a", "initial"]
    assert repo.host("git rev-parse v2^{}") == repo.host("git rev-parse mine")
    assert_sound(repo)


@one_view
def test_refs_that_the_project_moved_or_needs_the_name_of_are_left_alone(repo):
    repo.host("git branch doomed; git branch taken")
    repo.sh("git branch -D doomed; git branch n/x; git branch -f taken $(git commit-tree -m s @:)")
    repo.host("git branch -f doomed $(git commit-tree -m h @:); git branch n; git switch -q taken")
    repo.run("commit")
    assert (subjects(repo, "doomed"), subjects(repo, "taken")) == (["h"], ["initial"])
    assert subjects(repo, "refs/deltabox/default/taken") == ["s"]
    assert subjects(repo, "refs/deltabox/default/n/x") == ["initial"]
    assert_sound(repo)


@one_view
def test_a_kept_commit_is_never_overwritten_by_a_later_one(repo):
    for subject in "one", "two":
        repo.sh(f"git commit -q --allow-empty -m {subject}")
        repo.host("git commit -q --allow-empty -m host")
        repo.run("commit")
    assert subjects(repo, "refs/deltabox/default/main")[0] == "one"
    assert subjects(repo, "refs/deltabox/default/main-2")[0] == "two"


@one_view
def test_the_persons_switch_to_another_branch_stands(repo):
    repo.sh(f"{edit_and_commit('a')}; git switch -q --detach; {edit_and_commit('b')}")
    repo.host("git switch -qc other")
    repo.run("commit")
    assert repo.host("git branch --show-current") == "other\n"
    assert subjects(repo, "main") == ["edit-a", "initial"]
    assert subjects(repo, "refs/deltabox/default/HEAD") == ["edit-b", "edit-a", "initial"]
    assert status(repo) == ""


@one_view
def test_both_sides_push_to_and_drop_from_the_stash(repo):
    push = "echo x >> a; git stash push -qm"
    repo.host(f"{push} dropped; {push} old")
    repo.sh(f"git stash drop -q 'stash@{{1}}'; {push} ours")
    repo.host(f"{push} theirs")
    repo.run("commit")
    assert repo.host("git stash list --format=%s").split()[2::3] == ["ours", "theirs", "old"]
    assert subjects(repo, "-1 stash")[-1] == "ours"
    assert_sound(repo)


@pytest.mark.parametrize("operation", ["merge", "rebase"])
@one_view
def test_an_unfinished_operation_refuses_the_commit(repo, operation):
    repo.host(f"git switch -qc t; {edit_and_commit('a', 't')}; git switch -q main")
    repo.sh(f"{edit_and_commit('a')}; git {operation} t || true")
    assert f"unfinished {operation}" in repo.run("commit", status=3).stderr
    assert (subjects(repo), repo.read("a")) == (["initial"], "a\n")
    repo.run("sync")
    repo.sh(f"echo both > a; git add a; GIT_EDITOR=true git {operation} --continue")
    repo.run("commit")
    assert {"t", "edit-a"} < set(subjects(repo))
    assert status(repo) == ""
    assert_sound(repo)


def test_a_session_can_finish_the_merge_that_a_person_began(repo):
    repo.host(f"git switch -qc t; {edit_and_commit('a', 't')}; git switch -q main")
    repo.host(f"{edit_and_commit('a')}; git merge t || true")
    repo.sh("echo both > a; git commit -qam merged")
    repo.run("commit")
    assert (subjects(repo)[0], status(repo)) == ("merged", "")
    assert not (repo.project / ".git/MERGE_HEAD").exists()


@one_view
def test_a_branch_does_not_move_under_a_merge_that_the_person_began_since(repo):
    repo.host(f"git switch -qc t; {edit_and_commit('b')}; git switch -q main")
    repo.sh(edit_and_commit("a"))
    repo.host("git merge -q --no-ff --no-commit t")
    repo.run("commit")
    assert (subjects(repo), status(repo)) == (["initial"], " M a\nM  b\n")


def test_sync_moves_head_refs_and_index_together_and_keeps_the_sessions_own(repo):
    repo.sh("git branch mine $(git commit-tree -m mine @:); echo x > .git/hooks/pre-push", "S")
    repo.host(edit_and_commit("a", "host"))
    assert repo.sh("git log --format=%s", "S") == "initial\n"
    repo.run("sync", "S")
    assert repo.sh("git log --format=%s; git status --porcelain", "S") == "host\ninitial\n"
    assert git_changes(repo, "S") == [("ref", "refs/heads/mine"), ("file", "hooks/pre-push")]
    assert repo.host("git branch --list mine") == ""
    repo.run("commit", "S")
    assert subjects(repo, "mine") == ["mine"]


def test_sync_keeps_commits_pending_and_sets_them_aside_once_the_branch_has_moved(repo):
    repo.sh(edit_and_commit("a") + "; git gc -q", "S")
    repo.run("sync", "S")
    assert repo.sh("git log -1 --format=%s; git status --porcelain", "S") == "edit-a\n"
    repo.host(edit_and_commit("b", "host"))
    assert "refs/deltabox/S/main" in " ".join(repo.json("sync", "S")["notes"])
    repo.sh("git checkout -q a; git cherry-pick refs/deltabox/S/main", "S")
    repo.run("commit", "S")
    assert (subjects(repo), status(repo)) == (["edit-a", "host", "initial"], "")
    assert_sound(repo)


@pytest.mark.parametrize(("verb", "point"), [("commit", "planned"), ("sync", "sync_merged")])
def test_a_host_commit_that_races_with_the_merge_is_kept(repo, verb, point):
    repo.sh(edit_and_commit("a"), "S")
    with Pause(f"git.{point}") as pause:
        process = repo.spawn(verb, "S", env=pause.env)
        pause.wait()
        repo.host(edit_and_commit("b", "host"))
    assert process.wait() == 0
    repo.run("commit", "S")
    assert (subjects(repo), status(repo)) == (["host", "initial"], " M a\n")
    assert subjects(repo, "refs/deltabox/S/main") == ["edit-a", "initial"]


@one_view
def test_a_lock_that_git_holds_refuses_the_whole_commit(repo):
    repo.sh(edit_and_commit("a"))
    lock = ".git/" + ("refs/heads/main" if REF_FORMAT == "files" else "reftable/tables.list")
    repo.write({f"{lock}.lock": ""})
    assert f"{lock}.lock" in repo.run("commit", status=1).stderr
    assert (subjects(repo), repo.read("a")) == (["initial"], "a\n")
    repo.host(f"rm {lock}.lock")
    assert_sound(repo)


@pytest.mark.parametrize("point", ["apply.place@5", "commit.published"])
def test_a_crash_leaves_files_and_refs_on_the_same_side(repo, point):
    repo.sh(edit_and_commit("a"), "S")
    assert repo.run("commit", "S", env={"DELTABOX_FAULT": f"{point}=crash"}, status=None).returncode
    repo.run("status", "S")
    assert status(repo) == ""
    assert_sound(repo)
    repo.run("commit", "S")
    assert (subjects(repo, "--all"), status(repo)) == (["edit-a", "initial"], "")
    assert repo.host("git for-each-ref refs/deltabox") == repo.run("diff", "S").stdout == ""


@one_view
def test_expect_covers_a_commit_made_after_the_diff(repo):
    repo.sh(edit_and_commit("a"))
    digest = repo.json("diff")["digest"]
    repo.sh("touch b; git status; git gc -q")
    assert repo.json("diff")["digest"] == digest
    repo.sh("git commit -q --amend -m other")
    repo.run("commit", "--expect", digest, status=3)


@one_view
def test_a_commit_by_path_leaves_the_git_work_pending(repo):
    repo.sh(f"{edit_and_commit('a')}; echo edit > b")
    repo.run("commit", "--", "b")
    assert (subjects(repo), status(repo)) == (["initial"], " M b\n")
    repo.run("commit")
    assert (subjects(repo), status(repo)) == (["edit-a", "initial"], " M b\n")


def test_a_late_first_look_never_finds_an_old_index_under_a_new_head(repo):
    repo.sh("true", "late")
    repo.sh("echo new > new; git add new", "S")
    repo.run("commit", "S")
    repo.host(f"git switch -qc other; {edit_and_commit('b', 'host')}")
    assert repo.sh("git diff --cached --name-only; git log --format=%s", "late") == "initial\n"


@pytest.mark.parametrize(
    "before",
    ["git pack-refs --all", "git switch -qc in/folder", "git switch -q --orphan unborn"],
    ids=["packed", "in a folder", "unborn"],
)
def test_a_late_first_look_keeps_the_old_branch_after_the_host_has_packed_refs(repo, before):
    report = "git diff --cached --name-only; git for-each-ref; git branch --show-current"
    expected = repo.host(f"{before}; git tag -am loose loose main; {report}")
    repo.sh("true", "late")
    repo.sh(edit_and_commit("a"), "S")
    repo.run("commit", "S")
    repo.host("git pack-refs --all")
    assert repo.sh(report, "late") == expected
    assert git_changes(repo, "late") == []
    assert_sound(repo)


def test_a_late_first_look_finds_the_objects_of_every_ref_that_it_sees(repo):
    repo.sh("true", "late")
    repo.sh("git branch t $(git commit-tree -p @ -m sibling @:)", "S")
    repo.run("commit", "S")
    repo.host("git merge -q t")
    repo.sh("git fsck --no-progress; git log", "late")


def run_during(repo, verb, point, script):
    """Run a script in session S, from start to end while the verb waits at the point."""
    script = f"echo ready; read _; {script}"
    command = repo.spawn("exec", "S", "--", "sh", "-ec", script, stdin=subprocess.PIPE)
    command.stdout.readline()
    with Pause(point) as pause:
        process = repo.spawn(verb, "S", env=pause.env)
        pause.wait()
        command.stdin.write("\n")
        command.stdin.close()
        assert command.wait() == 0
    assert process.wait() == 0


def test_a_git_commit_made_while_deltabox_commits_is_not_dropped(repo):
    repo.sh(edit_and_commit("a"), "S")
    run_during(repo, "commit", "git.planned", edit_and_commit("b"))
    assert subjects(repo) == ["edit-a", "initial"]
    repo.run("commit", "S")
    assert subjects(repo, "--all --topo-order") == ["edit-b", "edit-a", "initial"]
    assert_sound(repo)


@pytest.mark.parametrize(
    ("verb", "point"), [("commit", "settle.update"), ("sync", "git.sync_merged")]
)
@pytest.mark.parametrize("earlier", [edit_and_commit("a"), "git log"], ids=["commit", "look"])
def test_a_git_commit_made_just_before_git_is_thawed_is_not_dropped(repo, earlier, verb, point):
    repo.sh(f"{earlier}; echo edit > c", "S")
    run_during(repo, verb, point, "git commit -q --allow-empty -m last")
    repo.run("commit", "S")
    assert subjects(repo, "--all --topo-order")[0] == "last"
    assert repo.read("c") == "edit\n"
    assert_sound(repo)


def test_a_commit_made_in_a_new_repository_just_as_it_is_published_is_not_dropped(repo):
    repo.sh(f"git init -q sub; cd sub; {edit_and_commit('a')}", "S")
    run_during(repo, "commit", "settle.update", "git -C sub commit -q --allow-empty -m last")
    repo.run("commit", "S")
    assert subjects(repo, "--all --topo-order", cwd=repo.project / "sub") == ["last", "edit-a"]


@one_view
def test_switching_to_an_existing_branch_publishes_no_object(repo):
    repo.host(f"git switch -qc t; {edit_and_commit('a')}; git switch -q main; git gc -q")
    repo.sh("git switch -q t")
    repo.run("commit")
    assert repo.host("git status -sb; git count-objects") == "## t\n0 objects, 0 kilobytes\n"
