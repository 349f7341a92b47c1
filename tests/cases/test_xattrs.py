"""`user.` attributes are part of a change, as a mode is."""

import sys

import pytest
import xattr

from tests.support.facilities import require_view


@pytest.fixture
def box(box, view):
    box.view = view
    box.write({"f": "1\n2\n3\n", "d/inner": ""})
    for path in ("f", "d"):
        xattr.setxattr(box.project / path, "user.old", b"base")
    return box


def script(path, **values):
    """Sets each attribute, or with None removes it."""
    calls = (
        f'removexattr("{path}", "user.{name}")'
        if value is None
        else f'setxattr("{path}", "user.{name}", b"{value}")'
        for name, value in values.items()
    )
    return f"{sys.executable} -c 'from xattr import *; {'; '.join(calls)}'"


def attributes(box, path):
    found = xattr.xattr(box.project / path).items()
    return {name[5:]: value.decode() for name, value in found if name.startswith("user.")}


@pytest.mark.parametrize("path", ["f", "d"])
@pytest.mark.parametrize(
    ("values", "verb", "result"),
    [
        ({"new": "x"}, "set", {"old": "base", "new": "x"}),
        ({"old": "x"}, "changed", {"old": "x"}),
        ({"old": None}, "removed", {}),
    ],
)
def test_a_change_of_only_an_attribute_is_shown_published_and_undone(
    box, path, values, verb, result
):
    box.sh(script(path, **values))
    assert box.json("status")["changed"] == [{"path": path}]
    assert f"attribute user.{next(iter(values))} {verb}" in box.run("diff").stdout
    assert attributes(box, path) == {"old": "base"}
    digest = box.json("diff")["digest"]
    assert box.json("commit", "--expect", digest)["published"] == [path]
    assert attributes(box, path) == result
    box.run("undo")
    assert attributes(box, path) == {"old": "base"}


@pytest.mark.parametrize("path", ["f", "d"])
def test_attributes_merge_by_name_and_conflict_on_one_name(box, path):
    box.sh(script(path, a="1", old=None), "a")
    box.sh(script(path, b="2"), "b")
    box.sh(script(path, b="3"), "c")
    box.run("commit", "a")
    box.run("commit", "b", status=3)
    box.run("commit", "b", "--sync")
    assert "user.b" in box.run("commit", "c", "--sync", status=3).stderr
    assert attributes(box, path) == {"a": "1", "b": "2"}
    box.run("commit", "c", "--ours")
    assert attributes(box, path) == {"a": "1", "b": "3"}


def test_an_edit_keeps_an_attribute_that_a_person_set_meanwhile(box):
    box.run("write", "default", "f", input="1\n2\nsession\n")
    box.host(script("f", person="x"))
    box.run("commit", "--sync")
    assert box.read("f") == "1\n2\nsession\n"
    assert attributes(box, "f") == {"old": "base", "person": "x"}


def test_a_sync_brings_a_siblings_attributes(box):
    box.run("session", "start", "--name", "s")
    box.sh(f"{script('f', old=None)}; {script('d', old=None)}", "a", "--commit")
    assert box.json("sync", "s")["fast_forwarded"] == ["d", "f"]
    box.sh(f"{script('f', s='1')}; {script('d', s='1')}", "s", "--commit")
    assert attributes(box, "f") == attributes(box, "d") == {"s": "1"}


def test_attributes_survive_checkpoints_and_forks(box):
    box.run("session", "start", "--name", "s")
    box.sh(f"{script('f', k='1')}; {script('d', k='1')}", "s")
    checkpoint = box.run("checkpoint", "s").stdout.strip()
    box.run("abort", "s")
    assert box.changes("s") == {}
    box.run("restore", "s", checkpoint)
    box.run("fork", "s", "--name", "t")
    box.run("commit", "t")
    assert attributes(box, "f") == attributes(box, "d") == {"old": "base", "k": "1"}


@pytest.mark.parametrize("view", ["direct"])
@pytest.mark.parametrize("verbs", [["abort"], ["commit", "undo"]])
def test_a_direct_session_takes_attributes_back(box, verbs):
    require_view("direct")
    box.sh(f"{script('f', k='1', old=None)}; {script('d', k='1', old=None)}")
    assert box.changes() == {"d": "modified", "f": "modified"}
    for verb in verbs:
        box.run(verb)
    assert attributes(box, "f") == attributes(box, "d") == {"old": "base"}
