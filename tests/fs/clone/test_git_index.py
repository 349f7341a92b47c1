import pytest

from deltabox_fs.view import Thaw

FILES = {"a": "one", "d/long-name-b": "two", "d/long-name-c": "three", "dirty": "old"}
# Unlike `git status`, this believes the index's stat data and never reads a file to check it.
SUSPECTS = "git diff-files --name-only"


@pytest.mark.parametrize(
    ("init", "prepare"),
    [
        ("", ":"),
        ("", "git update-index --index-version 4"),
        ("", "git update-index --skip-worktree a"),
        ("--object-format=sha256", ":"),
    ],
)
def test_git_trusts_the_copies_of_the_files_that_it_trusted(rig, init, prepare):
    script = f"touch -t 200102030405 * d/*; git init -q {init}; git add -A; {prepare}"
    view = rig.start(FILES, f"{script}; printf new >dirty; touch -t 200102030405 dirty")
    assert rig.sh(SUSPECTS) == rig.fork().sh(SUSPECTS) == "dirty\n"
    assert rig.sh("git ls-files --stage") == rig.host("git ls-files --stage")
    assert view.changes() == []

    rig.sh("git add -A; printf TWO >d/long-name-b")
    view.update([Thaw(b".git")])
    assert rig.sh(SUSPECTS) == "d/long-name-b\ndirty\n"
    assert b".git/index" not in [change.path for change in view.changes()]


def test_an_index_that_cannot_be_read_is_copied_as_it_is(rig):
    rig.start({".git/index": "DIRC, and no more"})
    assert rig.sh("cat .git/index") == "DIRC, and no more"
