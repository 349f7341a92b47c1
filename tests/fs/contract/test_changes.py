"""What changed, and from what."""

import os

from deltabox_fs.version import Hold, Kind, Stale
from tests.fs.rig import content
from tests.support.trees import tree


def test_a_new_view_shows_the_project_and_has_no_changes(rig):
    script = "ln -s a link; mkfifo pipe; mkdir -m 700 empty; chmod 755 a; touch -t 200102030405 a"
    view = rig.start({"a": "one", "d/e/b": "two"}, script)
    assert rig.tree() == tree(rig.project)
    assert view.look(b"a").mtime_ns == (rig.project / "a").stat().st_mtime_ns
    assert view.names(b"") == [b"a", b"d", b"empty", b"link", b"pipe"]
    assert view.look(b"").kind is Kind.DIRECTORY
    assert (view.baseline, view.changes()) == (0, [])


def test_each_kind_of_change_is_listed_in_order_with_its_base(rig):
    view = rig.start({"edit": "old", "gone": "bye", "mode": "m", "kind": "k", "d/same": "s"})
    rig.sh("printf new >edit; rm gone kind; chmod +x mode; ln -s edit kind; printf hi >d/add")
    assert list(rig.pending().items()) == [
        ("d/add", (None, "hi")),
        ("edit", ("old", "new")),
        ("gone", ("bye", None)),
        ("kind", ("k", "-> edit")),
        ("mode", ("m", "m")),
    ]
    assert b"d" not in [change.path for change in view.changes()]


def test_the_project_stays_as_it_was(private):
    private.start({"a": "one", "d/b": "two"})
    before = tree(private.project)
    private.sh("echo more >>a; chmod 600 a; rm -r d; mkdir e")
    assert tree(private.project) == before


def test_a_renamed_directory_is_a_deletion_and_an_addition_of_each_entry(rig):
    rig.start({"d/e/a": "one"})
    rig.sh("mv d x")
    assert rig.pending() == {
        "d": ("directory", None),
        "d/e": ("directory", None),
        "d/e/a": ("one", None),
        "x": (None, "directory"),
        "x/e": (None, "directory"),
        "x/e/a": (None, "one"),
    }


def test_a_file_that_came_and_went_is_no_change(rig):
    rig.start({"a": "one"})
    rig.sh("mkdir d; echo x >d/f; rm -r d; mv a b; mv b a")
    assert rig.pending() == {}


def test_a_same_size_edit_with_its_mtime_put_back_is_a_change(rig):
    view = rig.start({"a": "one"})
    file = rig.trees()[0] / "a"
    st = file.stat()
    tokens = set()
    for text in ("two", "six", "ten"):
        file.write_text(text)
        os.utime(file, ns=(st.st_atime_ns, st.st_mtime_ns))
        (change,) = view.changes(seal=True)
        assert content(change.now) == text
        tokens.add(change.token)
    assert len(tokens) == 3


def test_a_later_write_never_passes_for_the_version_that_was_listed(rig):
    view = rig.start()
    rig.sh("printf first >a")
    (change,) = view.changes(seal=True)
    rig.sh("printf later >a")
    try:
        assert content(change.now) == "first"
    except Stale:
        assert change.now.hold is Hold.LIVE


def test_names_of_one_file_carry_one_link_number(rig):
    view = rig.start({"a": "one"})
    rig.sh("ln a b; echo x >>b; echo y >c")
    a, b, c = (change.now.link for change in view.changes())
    assert a == b != 0 == c


def test_look_and_names_answer_for_the_session_and_for_its_base(rig):
    view = rig.start({"d/a": "one", "d/b": "two"})
    rig.sh("printf new >d/a; rm d/b; : >d/c")
    assert (rig.text(b"d/a"), rig.text(b"d/a", base=True)) == ("new", "one")
    assert (rig.text(b"d/b"), rig.text(b"d/b", base=True)) == (None, "two")
    assert (rig.text(b"d/c"), rig.text(b"d/c", base=True)) == ("", None)
    assert (view.names(b"d"), view.names(b"d", base=True)) == ([b"a", b"c"], [b"a", b"b"])


def test_look_follows_no_symlink(rig):
    rig.start({"d/a": "one"})
    rig.sh("ln -s d link")
    assert (rig.text(b"link"), rig.text(b"link/a")) == ("-> d", None)


def test_hidden_entries_are_no_part_of_the_session(rig):
    view = rig.start({".env": "secret", "d/.env": "secret", "vault/key": "secret", "d/a": "one"})
    assert (view.names(b""), view.names(b"d")) == ([b"d"], [b"a"])
    assert view.look(b".env") is view.look(b"vault/key") is None
    assert view.changes() == []


def test_hidden_entries_are_absent_for_commands_and_stay_so_after_a_sync(private):
    private.start({".env": "secret", "vault/key": "secret", "d/a": "one"})
    private.host("echo secret >d/.env")
    private.sync()
    assert set(private.tree()) == {"d", "d/a"}
    private.sh("printf mine >.env")
    assert private.pending() == {".env": (None, "mine")}


def test_an_outside_root_has_absolute_paths(rig):
    rig.start({"a": "one"}, 'mkdir -p "$OUTSIDE/objects"; printf old >"$OUTSIDE/HEAD"')
    rig.sh('printf new >"$OUTSIDE/HEAD"')
    assert rig.pending() == {f"{rig.outside}/HEAD": ("old", "new")}
    assert rig.view.frozen() == [bytes(rig.outside)]


def test_changes_outlive_the_process_and_a_move_of_the_directory(rig):
    rig.start({"a": "one"})
    rig.sh("printf two >a")
    rig.close()
    rig.directory = rig.directory.rename(rig.root / "elsewhere")
    rig.reopen()
    assert rig.pending() == {"a": ("one", "two")}
