import pytest

from deltabox_fs.git.frozen import frozen_by


@pytest.mark.parametrize(
    ("path", "directory"),
    [
        (b".git", b".git"),
        (b".git/refs/heads/objects", b".git"),
        (b".git/worktrees/objects/HEAD", b".git"),
        (b".git/modules/objects/HEAD", b".git"),
        (b".git/modules/libs/a/refs/heads/objects/x", b".git"),
        (b"vendor/lib/.git/index", b"vendor/lib/.git"),
        (b"/srv/main.git/HEAD", b"/srv/main.git"),
        (b".git/objects", None),
        (b".git/lfs/objects/aa", None),
        (b".git/modules/libs/a/objects/pack/p.pack", None),
        (b".git/worktrees/w/modules/a/objects/aa/1", None),
        (b".github/workflows/ci.yml", None),
        (b"bare.git/HEAD", None),
        (b"/srv/main.git/objects/aa/1", None),
        (b"/srv/main.github/HEAD", None),
    ],
)
def test_all_of_a_git_directory_freezes_but_its_object_stores(path, directory):
    assert frozen_by(path, [b"/srv/main.git"]) == directory
