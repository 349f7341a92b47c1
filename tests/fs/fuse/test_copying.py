"""When bytes are copied, and when they are not."""

import os

import pytest

from deltabox_fs.content import copy_and_digest
from deltabox_fs.delta import bases, contents
from deltabox_fs.version import Hold
from deltabox_fs.view import Settle


def test_opening_copies_no_data_nor_does_renaming_linking_or_chmod_in_an_ignored_directory(rig):
    rig.overrides = {"ignored": lambda view: lambda directory: directory.startswith(b"out")}
    rig.start({"out/d/a": "one", "out/b": "two", "top": ""})
    rig.sh(": <>top; cd out; chmod 600 b; touch b; ln b c; mv d e")
    assert rig.pending()["out/e/a"] == (None, "one")
    assert os.listdir(rig.directory / "data") == []


def test_a_renamed_file_and_its_base_share_one_copy_until_it_is_written(rig):
    rig.start({"a": "one", "b": "two"})
    rig.sh("ls; mv a c; mv b d")
    assert rig.pending()["d"] == (None, "two")
    assert len(os.listdir(rig.directory / "data")) == 2
    rig.sh("printf + >>c; printf + >>d")
    rig.host("rm a b")
    assert [rig.text(name, base=True) for name in (b"a", b"b")] == ["one", "two"]
    assert rig.sh("cat c d") == "one+two+"


def test_a_renamed_file_outlives_the_publication_of_its_old_names_deletion(rig):
    rig.start({"a": "one"})
    rig.sh("mv a b")
    rig.view.update(rig.land([rig.change(b"a")]), baseline=rig.log.head)
    rig.kill()
    assert rig.sh("cat b") == "one"


def test_a_base_is_kept_when_a_new_file_takes_a_removed_ones_name(rig):
    rig.start({"a": "one"})
    rig.sh("ls; rm a; printf two >a")
    rig.ask("touched")
    rig.host("printf host >a")
    assert rig.pending() == {"a": ("one", "two")}


def test_of_a_large_base_only_the_digest_is_kept(rig):
    rig.start(script=f"head -c {bases.KEPT_BASE_BYTES + 1} /dev/urandom >a")
    digest = rig.in_project(b"a").digest
    rig.sh("printf two >>a")
    rig.host("printf host >a")
    base = rig.change(b"a").base
    assert (base.digest, base.source) == (digest, None)


def test_an_edit_during_a_large_files_copy_leaves_its_base_with_no_digest(rig, monkeypatch):
    def overtaken(source, target):
        with open(rig.project / "a", "r+b") as file:
            file.write(b"two")
        os.utime(rig.project / "a", (5, 5))
        return copy_and_digest(source, target)

    monkeypatch.setattr(contents, "KEPT_BASE_BYTES", 2)
    monkeypatch.setattr(contents, "copy_and_digest", overtaken)
    rig.start({"a": "one"}, "touch -d @5 a")
    assert rig.sh("printf + >>a; cat a") == "two+"
    base = rig.change(b"a").base
    assert (base.digest, base.source) == (None, None)


def test_only_data_that_nothing_else_needs_is_movable(rig):
    view = rig.start()
    rig.sh("printf 1 >checkpointed")
    view.checkpoint("one")
    rig.sh("printf 2 >forked")
    rig.fork()
    rig.sh("printf 3 >free; printf 4 >unreadable; chmod 0 unreadable")
    movable = [c.path for c in view.changes(seal=True) if c.now.hold is Hold.MOVABLE]
    assert movable == [b"free"]


def test_a_file_that_stays_pending_shares_nothing_with_the_project(rig):
    rig.start()
    rig.sh("printf one >a")
    edits = rig.land(rig.view.changes(seal=True))
    rig.sh("chmod 600 a")
    rig.view.update(edits, baseline=rig.log.head)
    rig.host("printf host >a")
    assert rig.pending() == {"a": ("one", "one")}


def test_a_name_that_a_sibling_also_added_never_gets_the_siblings_file_as_base(rig):
    rig.start()
    rig.sh("printf mine >a")
    rig.publish({"a": "theirs"})
    rig.sync()
    rig.sh("ls; rm a; printf again >a; rm a")
    rig.sh("test ! -e a; printf last >a")
    assert rig.pending() == {"a": (None, "last")}


def test_a_file_removed_while_it_is_published_becomes_a_deletion_once(rig):
    rig.start()
    rig.sh("printf 1 >a; printf 2 >b")
    edits = rig.land(rig.view.changes(seal=True))
    rig.sh("rm a")
    for _ in ("the commit", "its repetition after a crash"):
        rig.view.update([Settle(*edit) for edit in edits], baseline=rig.log.head)
        assert rig.pending() == {"a": ("1", None)}


def test_holes_stay_holes(rig):
    rig.start(script="truncate -s 64M old")
    rig.sh("printf x >>old; truncate -s 64M new; printf x >>new")
    assert [os.stat(rig.top / name).st_blocks < 1000 for name in ("old", "new")] == [True, True]


def test_user_attributes_follow_a_file_into_the_delta_and_other_kinds_are_refused(rig):
    rig.start({"a": "one"})
    os.setxattr(rig.project / "a", "user.old", b"1")
    rig.sh("printf two >>a; mv a b")
    os.setxattr(rig.top / "b", "user.new", b"2")
    with pytest.raises(OSError, match="not supported"):
        os.setxattr(rig.top / "b", "trusted.other", b"3")
    assert rig.view.look(b"b").xattrs == ((b"user.new", b"2"), (b"user.old", b"1"))
    os.removexattr(rig.top / "b", "user.old")
    assert os.listxattr(rig.top / "b") == ["user.new"]
