import os

import pytest

from deltabox.errors import NotFoundError, UsageError
from deltabox.results import Reason
from deltabox_fs.version import Kind, Version
from tests.support.crew import directory, lines, symlink


def test_a_commit_lands_every_kind_of_change_and_leaves_nothing_pending(box, crew):
    box.write({"edit": "old", "gone/deep/file": "x", "swap/file": "x", "leaf": "x", "run": "x"})
    s = crew.start("s")
    s.write({"edit": "new", "gone": None, "swap": "now a file", "leaf": None, "leaf/in": "y"})
    s.write(
        {"link": symlink("edit"), "private": directory(0o700), "pipe": Version(Kind.FIFO, 0o600)}
    )
    s.chmod("run", 0o755)
    result = s.commit(message="all kinds")
    assert (result.committed, result.seq) == (True, 1)
    assert box.tree() == {
        "edit": ("file", 0o644, b"new"),
        "swap": ("file", 0o644, b"now a file"),
        "leaf": ("directory", 0o755, None),
        "leaf/in": ("file", 0o644, b"y"),
        "link": ("symlink", None, "edit"),
        "private": ("directory", 0o700, None),
        "pipe": ("fifo", 0o600, None),
        "run": ("file", 0o755, b"x"),
    }
    assert crew.log.entry(1).message == "all kinds"
    assert s.pending() == [] and not s.is_pending()


def test_a_session_goes_on_from_its_own_commit(box, crew):
    s = crew.start("s")
    for number in range(3):
        s.write({"d/x": str(number)}).commit()
    s.write({"d": None}).commit()
    assert (box.tree(), crew.log.head) == ({}, 4)


def test_an_empty_commit_publishes_nothing_but_fast_forwards(crew):
    s = crew.start("s")
    crew.publish({"x": "theirs"})
    assert s.read("x") is None
    result = s.commit()
    assert (result.committed, result.seq, result.fast_forwarded) == (False, None, ("x",))
    assert (s.read("x"), crew.log.head) == ("theirs", 1)


def test_a_refused_plain_commit_changes_nothing(box, crew):
    box.write({"x": lines(), "y": "old"})
    s = crew.start("s").write({"x": lines((1, "ours")), "z": "new"})
    crew.publish({"x": lines((9, "theirs")), "y": "theirs"})
    before, digest = box.tree(), s.digest()
    error = s.refused()
    assert (box.tree(), s.digest(), s.read("y"), s.unresolved()) == (before, digest, "old", [])
    assert "x: changed on both sides (by session sibling1)" in error.message
    assert "deltabox commit s --sync" in error.hint


@pytest.mark.parametrize(
    ("ours", "theirs", "reason"),
    [
        ("ours", "theirs", Reason.BOTH_MODIFIED),
        ("ours", None, Reason.DELETED_IN_PROJECT),
        (None, "theirs", Reason.DELETED_IN_SESSION),
        ("ours", directory(), Reason.TYPE_DIFFERS),
        (directory(), "theirs", Reason.TYPE_DIFFERS),
        (symlink("a"), symlink("b"), Reason.BOTH_MODIFIED),
        (symlink("a"), "theirs", Reason.TYPE_DIFFERS),
    ],
)
def test_a_conflict_says_what_each_side_did(box, crew, ours, theirs, reason):
    box.write({"x": "base"})
    s = crew.start("s").write({"x": ours})
    crew.publish({"x": theirs})
    landed = box.tree()
    assert s.reasons() == s.reasons(sync=True) == s.reasons(sync=True) == {"x": reason}
    assert box.tree() == landed


def test_the_same_change_on_both_sides_is_no_conflict(box, crew):
    box.write({"edit": "old", "gone": "old"})
    change = {"edit": "new", "gone": None, "d/added": "new"}
    s = crew.start("s").write(change)
    crew.publish(change)
    assert not s.commit().committed
    assert s.pending() == []


def test_a_touch_outside_is_no_conflict(box, crew):
    box.write({"x": "old"})
    s = crew.start("s").write({"x": "new"})
    os.utime(box.project / "x", (1, 1))
    s.commit()
    assert box.read("x") == "new"


def test_an_outside_edit_of_equal_size_and_time_is_a_conflict(box, crew):
    box.write({"x": "old"})
    s = crew.start("s").write({"x": "new"})
    st = (box.project / "x").stat()
    box.write({"x": "OLD"})
    os.utime(box.project / "x", ns=(st.st_atime_ns, st.st_mtime_ns))
    [conflict] = s.refused().conflicts
    assert (conflict.outside_edit, conflict.sessions, box.read("x")) == (True, (), "OLD")


def test_an_outside_edit_before_the_first_write_is_not_overwritten(box, crew):
    box.write({"x": lines()})
    s = crew.start("s")
    box.write({"x": lines((1, "person"))})
    s.write({"x": lines((1, "session"))})
    for options in ({}, {"sync": True}, {"ours": True}):
        assert list(s.reasons(**options)) == ["x"]
    assert box.read("x") == lines((1, "person"))


def test_git_stands_in_for_a_base_that_is_gone(box, crew):
    box.write({"x": lines()})
    box.host("git init -q; git add x; GIT_COMMITTER_DATE='2020-01-01 00:00' git commit -qm x")
    s = crew.start("s")
    box.write({"x": lines((1, "person"))})
    box.host("git add x")
    s.write({"x": lines((9, "session"))})
    assert s.commit(sync=True).merged == ("x",)
    assert box.read("x") == lines((1, "person"), (9, "session"))


def test_removing_a_directory_conflicts_with_what_was_added_in_it(box, crew):
    box.write({"d/e/old": "x"})
    s = crew.start("s").write({"d": None})
    box.write({"d/e/new": "x"})
    error = s.refused(ours=True)
    assert [(c.path, c.reason) for c in error.conflicts] == [("d/e", Reason.DIRECTORY_IN_USE)]
    assert "d/e/new" in error.message
    assert sorted(box.tree()) == ["d", "d/e", "d/e/new", "d/e/old"]


def test_adding_to_a_directory_that_a_sibling_removed_is_a_conflict(box, crew):
    box.write({"d/old": "x"})
    s = crew.start("s").write({"d/new": "x"})
    crew.publish({"d": None})
    for options in ({}, {"sync": True}, {"sync": True}, {}):
        assert s.reasons(**options) == {"d/new": Reason.DIRECTORY_GONE}
    assert box.tree() == {}


def test_a_directory_that_became_a_link_is_not_followed(box, crew):
    box.write({"d/old": "x"})
    s = crew.start("s").write({"d/new": "x"})
    box.host(f"rm -r d; ln -s {box.home} d")
    s.refused(ours=True)
    assert not (box.home / "new").exists() and (box.project / "d").is_symlink()


def test_disposable_paths_are_never_listed_published_or_in_conflict(box, crew):
    s = crew.start("s").write({"__pycache__/m.pyc": "ours", ".DS_Store": "ours", "m.py": "x"})
    box.write({"__pycache__/m.pyc": "theirs"})
    assert s.pending() == ["m.py"]
    assert s.commit().published == ("m.py",)
    assert box.read("__pycache__/m.pyc") == "theirs" and not s.is_pending()


def test_caches_do_not_keep_a_directory_from_being_removed(box, crew):
    box.write({"pkg/m.py": "x", "pkg/__pycache__/old.pyc": "x"})
    s = crew.start("s").write({"pkg": None})
    box.write({"pkg/__pycache__/new.pyc": "x"})
    assert s.commit().published == ("pkg", "pkg/m.py")
    assert box.tree() == {} and s.pending() == []


def test_caches_do_not_bring_back_a_directory_that_a_sibling_removed(box, crew):
    box.write({"pkg/m.py": "x"})
    s = crew.start("s").write({"pkg/__pycache__/m.pyc": "x"})
    crew.publish({"pkg": None})
    s.sync()
    assert (s.pending(), s.look("pkg")) == ([], None)


@pytest.mark.parametrize("change", [{"conf/.env": "ours"}, {"conf": None}, {"conf": "a file"}])
def test_no_commit_deletes_replaces_or_shows_a_hidden_secret(box, crew, change):
    box.write({"conf/.env": "TOKEN=made-up", "conf/plain": "x"})
    s = crew.start("s").write(change)
    for options in ({}, {"sync": True}, {"ours": True}):
        assert [c.sidecar for c in s.refused(**options).conflicts] == [None]
    assert box.read("conf/.env") == "TOKEN=made-up"
    assert "made-up" not in box.host(f"grep -rs made-up {s.paths.directory} || true")


def test_a_new_secret_lands_where_there_is_none(box, crew):
    s = crew.start("s").write({".env": "new"})
    s.commit()
    assert box.read(".env") == "new" and s.pending() == []


def test_an_ignored_directory_with_a_conflict_is_held_back_whole(box, crew):
    box.git_project({".gitignore": "deps/\nout/\n", "code": "old", "deps/lock": lines()})
    s = crew.start("s")
    s.write({"code": "new", "deps/lock": lines((1, "ours")), "deps/more": "x", "out/a": "x"})
    crew.publish({"deps/lock": lines((9, "theirs"))})
    result = s.commit(sync=True)
    assert result.published == ("code", "out", "out/a")
    assert [(held.path, held.reason) for held in result.held_back] == [("deps", "conflict")]
    assert s.pending() == ["deps/lock", "deps/more"]
    assert [held.path for held in s.commit().held_back] == ["deps"]
    assert box.read("deps/lock") == lines((9, "theirs"))
    s.resolve("deps", ours=True)
    assert s.commit().published == ("deps/lock", "deps/more")


def test_a_commit_by_path_takes_its_new_directories_and_leaves_the_rest(box, crew):
    box.write({"old/a": "x", "old/b": "x"})
    s = crew.start("s").write({"new/a": "x", "new/ab": "x", "old": None})
    assert s.commit("new/a", "old/a").published == ("new", "new/a", "old/a")
    assert s.pending() == ["new/ab", "old", "old/b"]
    s.commit()
    assert sorted(box.tree()) == ["new", "new/a", "new/ab"]


def test_a_commit_by_path_does_not_move_the_base_of_other_paths(box, crew):
    box.write({"x": lines()})
    s = crew.start("s").write({"x": lines((1, "ours"), (5, "ours")), "y": "new"})
    crew.publish({"x": lines((1, "theirs"), (9, "theirs"))})
    assert s.commit("y").fast_forwarded == ()
    assert s.refused().conflicts[0].sessions == ("sibling1",)
    s.commit(ours=True)
    assert box.read("x") == lines((1, "ours"), (5, "ours"), (9, "theirs"))


def test_a_path_that_names_no_change_is_an_error(box, crew):
    s = crew.start("s").write({"x": "new"})
    with pytest.raises(NotFoundError, match="typo"):
        s.commit("x", "typo")
    assert box.tree() == {}


def test_expect_lands_only_what_was_reviewed(box, crew):
    s = crew.start("s").write({"x": "reviewed"})
    digest = s.digest()
    for slipped_in in ({"x": "unseen"}, {"y": "unseen"}):
        s.write(slipped_in).refused(expect=digest)
        s.write({"x": "reviewed", "y": None})
    s.chmod("x", 0o755).refused(expect=digest)
    assert box.tree() == {}
    assert s.chmod("x", 0o644).commit(expect=digest).published == ("x",)


def test_expect_takes_the_digest_of_the_paths_or_of_everything(crew):
    s = crew.start("s").write({"x": "1", "y": "2", "z": "3"})
    s.refused("x", expect=s.digest("y"))
    assert s.commit("x", expect=s.digest()).published == ("x",)
    assert s.commit("y", expect=s.digest("y")).published == ("y",)


def test_expect_allows_the_merge_that_the_commit_itself_makes(box, crew):
    box.write({"x": lines()})
    s = crew.start("s").write({"x": lines((1, "ours"))})
    digest = s.digest()
    crew.publish({"x": lines((9, "theirs"))})
    assert s.commit(sync=True, expect=digest).merged == ("x",)


@pytest.mark.parametrize("digest", ["", "abc", "blake3:" + "g" * 64])
def test_a_malformed_digest_is_a_usage_error(crew, digest):
    with pytest.raises(UsageError, match="digest"):
        crew.start("s").write({"x": "1"}).commit(expect=digest)


def test_if_head_refuses_once_another_publication_has_come(crew):
    s = crew.start("s").write({"x": "1"})
    crew.publish({"y": "2"})
    s.refused(if_head=0)
    assert s.commit(if_head=1).seq == 2


def test_a_new_mtime_rides_along_unlisted(box, crew):
    box.write({"m.o": "same"})
    os.utime(box.project / "m.o", (1, 1))
    s = crew.start("s").write({"m.o": "same", "m.c": "new"})
    assert s.commit().published == ("m.c",)
    assert (box.project / "m.o").stat().st_mtime > 1


def test_a_path_that_was_only_rewritten_gives_way_to_a_sibling(box, crew):
    box.write({"x": "same"})
    s = crew.start("s").write({"x": "same", "y": "new"})
    crew.publish({"x": "theirs"})
    assert s.commit().fast_forwarded == ("x",)
    assert box.read("x") == s.read("x") == "theirs"


def test_names_in_a_refusal_cannot_act_on_a_terminal(crew):
    name = os.fsdecode(b"a\x1b[2J\n\xff")
    s = crew.start("s").write({name: "ours"})
    crew.publish({name: "theirs"})
    error = s.refused(sync=True)
    assert "\x1b" not in str(error) and "a\\x1b[2J\\n\\xff" in str(error)
    assert error.result.to_json()["conflicts"][0]["path_b64"] == "YRtbMkoK/w=="
    assert s.unresolved() == [name]


def test_what_the_policy_makes_read_only_is_held_back(box, crew):
    box.write({"deltabox.toml": '[filesystem]\nread_only = ["/vendor/"]\n', "vendor/x": "old"})
    result = crew.start("s").write({"vendor/x": "new", "code": "new"}).commit()
    assert result.published == ("code",)
    assert [(held.path, held.reason) for held in result.held_back] == [("vendor/x", "read_only")]
