"""Repositories other than a plain `.git` at the top: new, nested, linked and submodules."""

import pytest

from tests.support.repository import (
    assert_sound,
    edit_and_commit,
    git_changes,
    held_back,
    one_view,
    status,
    subjects,
    with_refs_in_files,
)
from tests.support.trees import tree

ADD_SUBMODULE = "git -c protocol.file.allow=always submodule -q add"


@pytest.fixture
def with_submodule(repo):
    repo.host(f"git clone -q . ../origin; {ADD_SUBMODULE} ../origin lib/sub; git commit -qm sub")
    return repo


@pytest.mark.parametrize("object_format", ["sha1", "sha256"])
def test_a_repository_first_created_in_the_session_is_published(box, view, object_format):
    box.view = view
    box.write({"a": "a\n"})
    box.sh(f"git init -q --object-format={object_format}; {edit_and_commit('a')}", "S")
    assert git_changes(box, "S") == [
        ("repository", ".git"),
        ("ref", "HEAD"),
        ("ref", "refs/heads/main"),
    ]
    box.run("sync", "S")
    assert held_back(box.json("commit", "S")) == []
    assert (subjects(box), status(box), git_changes(box, "S")) == (["edit-a"], "", [])
    box.sh(edit_and_commit("b"), "S")
    box.run("commit", "S")
    assert (subjects(box), status(box)) == (["edit-b", "edit-a"], "")
    assert_sound(box)


@pytest.mark.parametrize("flags", ["", "--depth 1", "--filter=blob:none"])
@one_view
def test_a_clone_made_in_the_session_is_published_whole(repo, flags):
    repo.write({f"many/{n}": str(n) for n in range(120)})
    repo.host(f"git add .; git commit -qm many; {edit_and_commit('a')}")
    repo.host("git config uploadpack.allowFilter true")
    expected = repo.sh(
        f"git clone -q {flags} file://$PWD vendor/lib; cd vendor/lib;"
        "git remote set-url origin https://example.invalid/lib; git log --format=%s"
    )
    assert held_back(repo.json("commit")) == []
    clone = repo.project / "vendor/lib"
    assert (subjects(repo, cwd=clone), status(repo, cwd=clone)) == (expected.split(), "")
    assert repo.host("git rev-parse --abbrev-ref @{upstream}", cwd=clone) == "origin/main\n"
    assert_sound(repo, cwd=clone)


@one_view
def test_a_shallow_project_can_be_deepened(repo):
    shallow = repo.root / "shallow"
    repo.host(f"{edit_and_commit('a')}; git clone -q --depth 1 file://$PWD ../shallow")
    repo.host("git clone -q --bare ../project full.git", cwd=shallow)
    repo.sh(f"git fetch -q --unshallow ./full.git; {edit_and_commit('b')}", cwd=shallow)
    repo.run("commit", cwd=shallow)
    assert subjects(repo, cwd=shallow) == ["edit-b", "edit-a", "initial"]
    assert_sound(repo, cwd=shallow)


def test_an_ordinary_user_publishes_a_commit(user_box, view):
    user_box.view = view
    user_box.git_project({"a": "a\n"})
    user_box.sh(f"git init -q sub; {edit_and_commit('a')}; git gc -q")
    assert held_back(user_box.json("commit")) == []
    assert subjects(user_box) == ["edit-a", "initial"]
    assert_sound(user_box)


def test_a_nested_repository_can_be_moved_removed_and_brought_back(repo):
    repo.host("git clone -q . one")
    repo.sh("mv one two")
    repo.run("commit")
    assert not (repo.project / "one").exists()
    assert subjects(repo, cwd=repo.project / "two") == ["initial"]
    repo.sh("rm -rf two")
    assert git_changes(repo) == [("repository", ".git")]
    repo.run("commit")
    assert not (repo.project / "two").exists()
    repo.run("undo")
    assert_sound(repo, cwd=repo.project / "two")
    assert (repo.project / "two/.git/HEAD").exists()


def test_undo_removes_a_repository_with_its_new_directory_and_can_bring_it_back(repo):
    sub = repo.project / "new/sub"
    repo.sh(f"git init -q new/sub; cd new/sub; {edit_and_commit('a')}")
    repo.run("commit")
    assert status(repo, cwd=sub) == ""
    assert repo.json("undo")["notes"] == []
    assert not sub.parent.exists()
    repo.run("undo", "2")
    assert (subjects(repo, cwd=sub), status(repo, cwd=sub)) == (["edit-a"], "")
    assert_sound(repo, cwd=sub)


@pytest.mark.parametrize(
    "later",
    ["git commit -q --allow-empty -m precious", "git tag v1", "echo 1 > b; git add b; rm b"],
)
@one_view
def test_undo_leaves_a_new_repository_that_has_been_worked_in(repo, later):
    repo.sh(f"git init -q sub; cd sub; {edit_and_commit('a')}")
    repo.run("commit")
    repo.host(later, cwd=repo.project / "sub")
    before = tree(repo.project, skip=())
    assert "outside deltabox" in repo.run("undo", status=3).stderr
    assert tree(repo.project, skip=()) == before


def test_a_commit_by_path_takes_the_repositories_below_it_and_no_other(repo):
    sub = repo.project / "sub"
    repo.sh(f"{edit_and_commit('a')}; git init -q sub; cd sub; {edit_and_commit('b')}", "S")
    diff = repo.json("diff", "S", "--", "sub")
    assert {change["repository"] for change in diff["git"]} == {"sub/.git"}
    repo.run("commit", "S", "--expect", diff["digest"], "--", "sub")
    assert (subjects(repo, cwd=sub), status(repo, cwd=sub)) == (["edit-b"], "")
    assert (subjects(repo), git_changes(repo, "S")) == (["initial"], [("ref", "refs/heads/main")])

    reviewed = repo.json("diff", "S", "--", "sub")["digest"]
    repo.sh("git -C sub commit -q --allow-empty -m empty", "S")
    repo.run("commit", "S", "--expect", reviewed, "--", "sub", status=3)
    repo.run("commit", "S", "--expect", repo.json("diff", "S")["digest"], "--", "sub")
    assert (subjects(repo, cwd=sub), subjects(repo)) == (["empty", "edit-b"], ["initial"])
    repo.run("commit", "S")
    assert (subjects(repo), status(repo)) == (["edit-a", "initial"], "?? sub/\n")
    assert_sound(repo, cwd=sub)


def test_a_repository_whose_removal_was_committed_by_path_stays_gone(repo):
    repo.host("git clone -q . sub")
    repo.sh("git -C sub status; rm -rf sub; echo edit > a", "S")
    repo.run("commit", "S", "--", "sub")
    assert (repo.changes("S"), git_changes(repo, "S")) == ({"a": "modified"}, [])
    assert repo.sh("git init -q sub; git -C sub for-each-ref", "S") == ""


def test_a_session_can_remove_the_repository_that_it_has_just_published(repo):
    repo.sh(f"git init -q sub; cd sub; {edit_and_commit('a')}", "S")
    repo.run("commit", "S")
    repo.sh("rm -rf sub", "S")
    repo.run("commit", "S")
    assert not (repo.project / "sub").exists()


def test_removing_a_nested_repository_conflicts_with_a_commit_made_in_it(repo):
    repo.host("git clone -q . nested")
    repo.sh("rm -rf nested")
    repo.host("git -C nested commit -q --allow-empty -m precious")
    repo.run("commit", status=3)
    assert subjects(repo, cwd=repo.project / "nested")[0] == "precious"


def test_the_projects_own_repository_is_never_removed(repo):
    repo.sh("rm -rf .git; echo edit > a")
    assert held_back(repo.json("commit")) == [(".git", "git_file")]
    assert status(repo) == " M a\n"
    assert_sound(repo)


def test_commits_in_a_submodule_and_its_superproject_land_together(with_submodule):
    box, sub = with_submodule, with_submodule.project / "lib/sub"
    box.sh(f"(cd lib/sub; {edit_and_commit('a')}); git commit -qam bump")
    assert held_back(box.json("commit")) == []
    assert (subjects(box)[0], subjects(box, cwd=sub)[0], status(box)) == ("bump", "edit-a", "")
    assert_sound(box, cwd=sub)


def test_a_submodule_can_be_the_project(with_submodule):
    box, sub = with_submodule, with_submodule.project / "lib/sub"
    box.sh(edit_and_commit("a"), cwd=sub)
    assert subjects(box, cwd=sub) == ["initial"]
    assert held_back(box.json("commit", cwd=sub)) == []
    assert (subjects(box, cwd=sub), status(box, cwd=sub)) == (["edit-a", "initial"], "")
    assert_sound(box, cwd=sub)


def test_a_submodule_can_be_added_and_removed_in_a_session(repo):
    repo.sh(
        f"git clone -q . $TMPDIR/origin; {ADD_SUBMODULE} $TMPDIR/origin lib/sub;"
        "git submodule -q set-url lib/sub https://example.invalid/sub; git commit -qam added"
    )
    assert held_back(repo.json("commit")) == []
    sub = repo.project / "lib/sub"
    assert (status(repo), repo.host("git rev-parse --show-toplevel", cwd=sub)) == ("", f"{sub}\n")
    assert_sound(repo, cwd=sub)
    repo.sh("git rm -q lib/sub; rm -rf .git/modules/lib; git commit -qm removed")
    repo.run("commit")
    assert not sub.exists()
    assert not (repo.project / ".git/modules/lib/sub").exists()
    assert (subjects(repo)[0], status(repo)) == ("removed", "")


def test_a_worktree_inside_the_project_can_be_added_used_and_removed(repo):
    inner = repo.project / "trees/t"
    repo.sh(f"git worktree add -q trees/t; cd trees/t; {edit_and_commit('a')}")
    assert held_back(repo.json("commit")) == []
    assert (subjects(repo, cwd=inner), status(repo, cwd=inner)) == (["edit-a", "initial"], "")
    repo.sh(f"cd trees/t; {edit_and_commit('b')}")
    repo.run("commit")
    assert (subjects(repo, "t")[0], status(repo, cwd=inner)) == ("edit-b", "")
    repo.sh("git worktree remove trees/t; git branch -D t")
    repo.run("commit")
    assert len(repo.host("git worktree list").splitlines()) == 1
    assert repo.host("git branch") == "* main\n"
    assert_sound(repo)


def test_a_worktree_outside_the_project_is_neither_pruned_nor_moved(repo):
    repo.host("git worktree add -q ../linked")
    repo.sh(
        f"rm -rf .git/worktrees; {edit_and_commit('a')}; git branch -f linked;"
        "git worktree add -q $TMPDIR/spare"
    )
    assert held_back(repo.json("commit")) == [(".git/worktrees/spare/HEAD", "git_file")]
    linked = repo.root / "linked"
    assert (subjects(repo, cwd=linked), status(repo, cwd=linked)) == (["initial"], "")
    assert (
        subjects(repo, "refs/deltabox/default/linked") == subjects(repo, "spare") == subjects(repo)
    )


@one_view
def test_a_split_index_is_merged(repo):
    repo.host("git config core.splitIndex true; git update-index --split-index")
    repo.sh(edit_and_commit("a"))
    repo.host("echo staged >> b; git add b")
    repo.run("commit")
    assert (subjects(repo)[0], status(repo)) == ("edit-a", "M  b\n")


@one_view
def test_a_stray_reftable_is_held_back_with_a_reason_and_keeps_the_session(repo):
    with_refs_in_files(repo)
    repo.sh("mkdir .git/reftable; echo 1.ref > .git/reftable/tables.list; echo edit > a", "S")
    (held,) = repo.json("commit", "S")["held_back"]
    assert "reftable" in held["detail"]
    assert repo.read("a") == "edit\n"
    assert not (repo.project / ".git/reftable").exists()
    assert repo.run("session", "stop", "S", status=None).returncode != 0


@pytest.mark.parametrize("verb", ["commit", "abort"])
def test_a_direct_session_keeps_or_takes_back_its_git_work(box, verb):
    box.view = "direct"
    box.git_project({"a": "a\n"})
    box.sh(edit_and_commit("a"))
    assert git_changes(box) == [("ref", "refs/heads/main")]
    box.run(verb)
    assert subjects(box) == (["edit-a", "initial"] if verb == "commit" else ["initial"])
    assert status(box) == box.run("diff").stdout == ""
    assert_sound(box)


@pytest.mark.parametrize("packing", ["", "git gc -q"])
def test_an_abort_after_a_direct_commit_keeps_the_committed_git_work(box, packing):
    box.view = "direct"
    box.git_project({"a": "a\n"})
    work = f"{edit_and_commit('a')}\n{packing}\n"
    box.sh(f"{work}git init -q sub; cd sub; {work}", "S")
    box.run("commit", "S")
    assert git_changes(box, "S") == []
    box.sh(f"{edit_and_commit('b')}; git gc -q", "S")
    box.run("abort", "S")
    for top in box.project, box.project / "sub":
        assert subjects(box, cwd=top)[0] == "edit-a"
        assert_sound(box, cwd=top)


@one_view
def test_a_new_worktree_whose_branch_was_refused_is_detached_at_its_commit(repo):
    inner = repo.project / "t"
    repo.sh(f"git worktree add -q t; cd t; {edit_and_commit('a')}")
    repo.host("git branch t")
    repo.run("commit")
    assert (subjects(repo, cwd=inner)[0], status(repo, cwd=inner)) == ("edit-a", "")
    assert subjects(repo, "t") == ["initial"]


@one_view
@pytest.mark.parametrize(("kind", "index"), [("blob:none", "no-sparse"), ("tree:0", "sparse")])
def test_a_pull_into_a_partial_and_sparse_clone_is_published(box, view, kind, index):
    box.view, upstream = view, box.root / "upstream"
    grow = "mkdir -p in out; for n in 1 2; do seq $n | tee -a in/a >> out/b; git add .; "
    grow += "git commit -qm $n; done"
    box.host(f"git init -q {upstream}; cd {upstream}; git config uploadpack.allowFilter true")
    box.host(grow, cwd=upstream)
    box.host(f"git clone -q --filter={kind} --sparse file://{upstream} .")
    box.host(f"git sparse-checkout set --{index}-index in")
    box.host(grow, cwd=upstream)
    box.sh(f"git pull -q; {edit_and_commit('in/a', 'own')}", "default", "--allow-read", upstream)
    assert held_back(box.json("commit")) == []
    assert subjects(box) == ["own", "2", "1", "2", "1"]
    assert box.host("git status -s 2>&1; ls") == "in\n"
    assert "?" in box.host("git rev-list --objects --missing=print HEAD"), "it fetched everything"
    box.host("git fsck; git sparse-checkout disable")
    assert box.read("out/b") == (upstream / "out/b").read_text()
