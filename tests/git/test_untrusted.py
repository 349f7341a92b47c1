"""Nothing that a session writes in a git directory is taken on trust."""

import hashlib
import zlib

import pytest

from tests.support.repository import (
    assert_sound,
    edit_and_commit,
    held_back,
    one_view,
    status,
    subjects,
    with_refs_in_files,
)
from tests.support.trees import tree


def test_files_that_redirect_git_never_land_even_with_hooks_allowed(repo):
    before = tree(repo.project, skip=())
    repo.sh(
        """
        git config core.worktree /; git config core.bare true
        echo ../evil > .git/commondir; echo / > .git/objects/info/alternates
        echo x > .git/info/grafts; mkfifo .git/hooks/post-commit
        ln -sf /etc/passwd .git/description
        mkdir -p upper/.GIT file link; echo x > upper/.GIT/config
        echo 'gitdir: ../evil' > file/.git; ln -s ../evil link/.git
        """
    )
    held = {path for path, _ in held_back(repo.json("commit", "--allow-git-hooks"))}
    inside = "config commondir objects/info/alternates info/grafts hooks/post-commit description"
    assert held == {"upper/.GIT", "file/.git", "link/.git", *(f".git/{n}" for n in inside.split())}
    after = tree(repo.project, skip=())
    assert {path for path in after if after[path] != before.get(path)} <= {"upper", "file", "link"}


@one_view
def test_deltabox_runs_nothing_that_a_session_configured(repo):
    mark = repo.root / "ran"
    keys = "core.fsmonitor core.alternateRefsCommand filter.x.clean diff.x.textconv core.pager"
    configure = f"for key in {keys}; do git config $key 'touch {mark}'; done"
    repo.sh(
        f"git init -q nested; {edit_and_commit('a')}; echo '* filter=x diff=x' > .gitattributes;"
        f"git config include.path ../x; {configure}; cd nested; {configure}"
    )
    for verb in "diff", "status", "sync", "commit":
        repo.run(verb)
    repo.host("git status; git log -p; git -C nested status")
    assert subjects(repo)[0] == "edit-a"
    assert not mark.exists()


@one_view
def test_a_forged_object_cannot_change_what_an_old_commit_holds(repo):
    blob = repo.host("git rev-parse @:b").strip()
    path = f".git/objects/{blob[:2]}/{blob[2:]}"
    (repo.project / "forged").write_bytes(zlib.compress(b"blob 5\0evil\n"))
    repo.host("git gc -q")
    repo.sh(f"{edit_and_commit('a')}; mkdir -p $(dirname {path}); mv forged {path}")
    repo.run("commit")
    assert not (repo.project / path).exists()
    assert (subjects(repo)[0], repo.host("git show @:b")) == ("edit-a", "b\n")
    assert_sound(repo)


LOOSE = "f=.git/objects/$(git rev-parse @:a | sed 's,..,&/,')"
DAMAGE = {
    "missing object": f"{LOOSE}; rm -f $f",
    "wrong content": f"{LOOSE}; cp -f .git/objects/$(git rev-parse @:b | sed 's,..,&/,') $f",
    "branch at a blob": "git rev-parse @:a > .git/refs/heads/blob",
    "garbled ref": "echo ../../x > .git/refs/heads/x",
    "linked ref": "ln -s /etc/passwd .git/refs/heads/x",
    "garbled index": "echo garbage > .git/index",
    "no HEAD": "rm .git/HEAD",
}


@pytest.mark.parametrize("damage", DAMAGE)
@one_view
def test_a_damaged_repository_is_held_back_and_the_files_still_land(repo, damage):
    with_refs_in_files(repo)
    before = tree(repo.project / ".git")
    repo.sh(f"{edit_and_commit('a')}; {DAMAGE[damage]}")
    repo.run("diff")
    assert held_back(repo.json("commit")) == [(".git", "git_unsupported")]
    assert tree(repo.project / ".git") == before
    assert status(repo) == " M a\n"


@one_view
def test_a_session_cannot_cut_off_or_replace_the_projects_history(repo):
    repo.host(edit_and_commit("b"))
    repo.sh(f"git rev-parse @ > .git/shallow; {edit_and_commit('a')}; git replace @:b @:c")
    assert [reason for _, reason in held_back(repo.json("commit"))] == ["git_hook"]
    assert subjects(repo) == ["edit-a", "edit-b", "initial"]
    assert repo.host("git replace --list") == ""


def test_a_hook_that_the_person_edited_since_is_not_overwritten(repo):
    repo.sh("echo session > .git/hooks/pre-push", "S")
    repo.write({".git/hooks/pre-push": "person\n"})
    repo.run("commit", "S")
    assert held_back(repo.json("commit", "S", "--allow-git-hooks"))
    assert repo.read(".git/hooks/pre-push") == "person\n"


@pytest.mark.parametrize("content", ["large", "forged"])
@one_view
def test_a_large_file_object_lands_only_under_its_own_digest(repo, content):
    name = hashlib.sha256(b"large").hexdigest()
    path = f".git/lfs/objects/{name[:2]}/{name[2:4]}/{name}"
    repo.sh(f"mkdir -p $(dirname {path}); printf {content} > {path}; {edit_and_commit('a')}")
    result = repo.json("commit")
    assert (repo.project / path).exists() == (not result["held_back"]) == (content == "large")


def test_a_refused_commit_leaves_even_the_times_in_the_git_directory_alone(repo):
    def times():
        return {path: path.stat().st_mtime_ns for path in repo.project.glob(".git/objects/*/*")}

    repo.sh("cp b a; git add a")
    repo.write({"a": "person\n"})
    before = times()
    repo.run("commit", status=3)
    assert times() == before
