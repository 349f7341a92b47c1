"""A git directory in the project that is not named `.git` is treated as the one that it is."""

import pytest

from tests.support.repository import (
    assert_sound,
    edit_and_commit,
    held_back,
    one_view,
    repo,  # noqa: F401
    status,
    subjects,
)

pytestmark = pytest.mark.usefixtures("repo")

MOVE = "mv .git .bare; echo .bare >> .bare/info/exclude; "
LAYOUTS = {
    "file": MOVE + "echo 'gitdir: .bare' > .git",
    "symlink": MOVE + "ln -s .bare .git",
    "separate": "git init -q --separate-git-dir=.bare; echo .bare >> .bare/info/exclude",
    "commondir": MOVE + "git --git-dir=.bare update-ref --no-deref HEAD HEAD; "
    "p=.bare/worktrees/top; mkdir -p $p; mv .bare/index $p; echo ../.. > $p/commondir; "
    'echo "$PWD/.git" > $p/gitdir; echo ref: refs/heads/main > $p/HEAD; echo gitdir: $p > .git; '
    "[ ! -d .bare/reftable ] || mkdir $p/reftable; git symbolic-ref HEAD refs/heads/main",
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_its_refs_are_published_and_its_config_and_hooks_held_back(box, layout):
    box.host(LAYOUTS[layout])
    mark = box.root / "ran"
    box.sh(
        f"""{edit_and_commit("a")}; git config core.fsmonitor 'touch {mark}'
        echo 'touch {mark}' > .bare/hooks/pre-commit; chmod +x .bare/hooks/pre-commit""",
        "S",
    )
    assert box.changes("S") == {"a": "modified"}
    assert sorted(held_back(box.json("commit", "S"))) == [
        (".bare/config", "git_config"),
        (".bare/hooks/pre-commit", "git_hook"),
    ]
    box.host(edit_and_commit("b"))
    assert (subjects(box), status(box)) == (["edit-b", "edit-a", "initial"], "")
    assert_sound(box)
    assert not mark.exists()
    box.run("commit", "S", "--allow-git-hooks")
    status(box)
    assert mark.exists()


def test_it_holds_still_while_the_person_commits(box):
    box.host(LAYOUTS["file"])
    box.sh("git status", "S")
    box.host(edit_and_commit("a"))
    assert box.sh("git log --format=%s", "S") == "initial\n"
    box.run("sync", "S")
    assert box.sh("git log --format=%s; git status -s", "S") == "edit-a\ninitial\n"


@one_view
def test_a_nested_one_is_the_same_whoever_made_it(box):
    box.sh("git init -q --separate-git-dir=.store sub; cd sub; git config core.pager x", "S")
    assert held_back(box.json("commit", "S")) == [(".store/config", "git_config")]
    box.sh(f"cd sub; {edit_and_commit('n')}; git config core.editor x", "T")
    assert box.changes("T") == {"sub/n": "added"}
    assert held_back(box.json("commit", "T")) == [(".store/config", "git_config")]
    assert subjects(box, cwd=box.project / "sub") == ["edit-n"]


@one_view
def test_it_cannot_be_removed_nor_the_way_to_it_changed(box):
    box.host(MOVE + "ln -s .bare link; echo 'gitdir: link' > .git")
    box.sh("rm -r .bare link; ln -s elsewhere link", "S")
    assert {path for path, _ in held_back(box.json("commit", "S"))} == {".bare", "link"}
    assert subjects(box) == ["initial"]
