"""A copy that is made out of a spare must be the one that would have been made without."""

import os
import random
import shutil
from contextlib import closing

import pytest

from deltabox_fs.clone.spare import Pristine
from deltabox_fs.clone.tree import walk
from deltabox_fs.kinds import SPARE_SUFFIX
from tests.fs.rig import GIT, Rig
from tests.support.facilities import linux_only
from tests.support.trees import tree

FILES = {**GIT, "kept/a": "a", "kept/b": "b", "d/f": "f", "d/e/g": "g", "d/e/h": "h", "top": "t"}
EDITS = [
    "printf F >d/f",
    "cp -p d/e/g ref; printf G >d/e/g; touch -r ref d/e/g; rm ref",
    "rm -r d/e",
    "mv d/e e",
    "mv d/f d/x; mv d/e/g d/f; mv d/x d/e/g",
    "mkdir -p d/new/deeper; printf n >d/new/deeper/n",
    "chmod 700 d/e",
    "chmod 755 top",
    "touch -t 200101010000 d/e",
    "ln d/f d/e/twin",
    "mv d real; ln -s real d",
    "rm top; mkdir top",
    "printf 2 >.git/refs/heads/main",
    "mkdir empty",
]


def described(top):
    """All that a copy keeps of each path."""
    found, first_names = {}, {}
    for path in sorted(top.rglob("*")):
        st, name = path.lstat(), str(path.relative_to(top))
        found[name] = st.st_mode, st.st_mtime_ns, first_names.setdefault(st.st_ino, name)
    return found, tree(top, skip=())


def assert_is_listed_as_it_is(rig):
    recorded, walked = Pristine.load(bytes(rig.directory)).copies, walk(rig.view.tree)
    assert (recorded.packed(), recorded.times) == (walked.packed(), walked.times)


def inode(rig, path):
    return (rig.trees()[0] / path).stat().st_ino


def leave_as_spare(rig, name):
    assert rig.backend.can_be_spare(bytes(rig.directory))
    rig.close()
    os.rename(rig.directory, bytes(rig.root / name) + SPARE_SUFFIX)


def successor(rig):
    leave_as_spare(rig, name := rig.directory.name + "+")
    new = Rig(rig.root, "clone", name)
    new.start()
    shutil.rmtree(bytes(new.directory) + SPARE_SUFFIX)
    return new


@pytest.mark.parametrize("side", ["sh", "host"])
@pytest.mark.parametrize("edit", EDITS)
def test_an_edit_on_either_side_leaves_a_true_copy(rig, side, edit):
    rig.start(FILES)
    kept = inode(rig, "kept/a")
    getattr(rig, side)(edit)
    new = successor(rig)
    assert described(new.trees()[0]) == described(rig.project)
    assert (new.view.changes(), inode(new, "kept/a")) == ([], kept)
    assert_is_listed_as_it_is(new)


@pytest.mark.parametrize("native", ["0", "1"])
def test_it_holds_over_many_sessions_and_forks(rig, monkeypatch, native):
    monkeypatch.setenv("DELTABOX_NATIVE_TREE", native)
    chance = random.Random(native)
    rig.start(FILES)
    kept = inode(rig, "kept/a")
    for number in range(6):
        rig.host(f"({chance.choice(EDITS)}) || true")
        rig.sh(f"({chance.choice(EDITS)}) || true")
        leave_as_spare(rig, name := f"next-{number}")
        rig = Rig(rig.root, "clone", name)
        if number % 2:
            (source := Rig(rig.root, "clone", f"parent-{number}")).start()
            source.sh(f"printf {number} >pending")
            source.view.fork(bytes(rig.directory))
            rig.reopen()
            assert described(rig.trees()[0]) == described(source.trees()[0])
            assert rig.pending() == {"pending": (None, str(number))}
        else:
            rig.start()
            assert described(rig.trees()[0]) == described(rig.project)
            assert_is_listed_as_it_is(rig)
        assert inode(rig, "kept/a") == kept


def test_bases_are_kept_as_in_a_whole_copy(rig):
    rig.start(FILES)
    new = successor(rig)
    rig.host("printf outside >kept/a; printf 3 >.git/refs/heads/main")
    new.sh("printf mine >kept/a; printf 4 >.git/refs/heads/main")
    assert new.pending() == {"kept/a": ("a", "mine"), ".git/refs/heads/main": ("1", "4")}


def test_what_is_hidden_now_is_not_taken_over(rig, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("tests.fs.rig.SecretRules.names", ())
        rig.start({**FILES, "kept/.env": "secret", "vault/key": "secret"})
    assert "vault/key" in rig.tree()
    assert not {"kept/.env", "vault", "vault/key"} & successor(rig).tree().keys()


@linux_only
def test_an_acl_that_a_session_left_on_a_directory_is_gone(rig):
    rig.start(FILES)
    entries = (1, 7), (4, 7), (32, 7)  # the owner, the group and others
    acl = b"\2\0\0\0" + b"".join(bytes([tag, 0, bits, 0]) + b"\xff" * 4 for tag, bits in entries)
    os.setxattr(rig.trees()[0] / "d/e", "system.posix_acl_default", acl)
    assert os.listxattr(successor(rig).trees()[0] / "d/e") == []


@pytest.mark.parametrize("damage", ["printf x >pristine", "rm -r trees", "rm -r packs"])
def test_a_damaged_spare_only_costs_time(rig, damage):
    rig.start(FILES)
    rig.host(f"cd '{rig.directory}'; {damage}")
    assert described(successor(rig).trees()[0]) == described(rig.project)


def test_closed_directories_do_not_stand_in_the_way(as_ordinary_user):
    def check(root):
        with closing(Rig(root, "clone")) as rig:
            rig.start(FILES, "chmod 555 d")
            rig.sh("printf G >d/e/g; chmod 0 kept .")
            leave_as_spare(rig, "next")
            (new := Rig(root, "clone", "next")).start()
            assert described(new.trees()[0]) == described(rig.project)

    as_ordinary_user(check)


@linux_only
def test_a_tree_on_tmpfs_is_no_spare(request):
    os.mkdir(root := f"/dev/shm/spare-{os.getpid()}")
    request.addfinalizer(lambda: shutil.rmtree(root))
    (rig := Rig(root, "clone")).start(FILES)
    assert not rig.backend.can_be_spare(bytes(rig.directory))
