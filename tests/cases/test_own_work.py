"""A session's work depends on nothing outside it, and none of it is dropped."""

import subprocess
import sys

import pytest

from tests.support.facilities import require_view


@pytest.fixture(params=["fuse", "fuse-python", "clone"])
def box(box, request):
    box.view = request.param.removesuffix("-python")
    require_view(box.view)
    if request.param == "fuse-python":
        box.env["DELTABOX_FAST_PATH"] = "0"
    return box


@pytest.mark.parametrize(
    "edit", ["rm $f", "echo new >t; mv t $f", "echo longer >$f"], ids=["rm", "mv", "in_place"]
)
def test_what_a_command_renamed_or_changed_outlasts_the_original(box, edit):
    originals = ["moved", "d/e/inside", "linked", "mode", "touched", "marked"]
    box.write({name: name + "\n" for name in originals})
    box.sh(
        "mv moved a; mv d b; ln linked c; chmod 700 mode; touch touched\n"
        f"""{sys.executable} -c 'import xattr; xattr.setxattr("marked", "user.k", b"v")'\n"""
        "kill -9 $$",
        status=137,
    )
    box.host(f"for f in {' '.join(originals)}; do {edit}; done")
    assert box.sh("cat a b/e/inside c mode touched marked").split() == originals


def test_a_rename_lands_after_a_person_removed_the_original(box):
    box.write({"a": "one"})
    box.sh("mv a b")
    box.host("rm a")
    box.run("commit")
    assert box.tree() == {"b": ("file", 0o644, b"one")}


_WRITER = """
import mmap, os, sys
fd = os.open("d/log", os.O_RDWR | os.O_APPEND | os.O_CREAT)
pages = mmap.mmap(fd, 4) if sys.argv[1] == "mapping" else None
print(flush=True)
for line in sys.stdin.buffer:
    if pages:
        pages[:4] = line[:4]
        pages.flush()
    else:
        os.write(fd, line)
    os.fsync(fd)
    print(flush=True)
"""


class Writer:
    """A command of the session `s` that holds `d/log` open."""

    def __init__(self, box, through="descriptor", checkpoint=None):
        box.write({"other": "one\n", "d/other": "one\n"})
        box.run("session", "start", "--name", "s")
        if checkpoint:
            box.run("checkpoint", "s", "--label", checkpoint)
        argv = sys.executable, "-c", _WRITER, through
        self._process = box.spawn("exec", "s", "--", *argv, stdin=subprocess.PIPE)
        self._wait()

    def write(self, line):
        print(line, file=self._process.stdin, flush=True)
        self._wait()

    def _wait(self):
        assert self._process.stdout.readline(), self._process.stderr.read()

    def end(self):
        self._process.communicate("")


@pytest.mark.parametrize("through", ["descriptor", "mapping"])
@pytest.mark.parametrize("sibling", ["echo sibling >>d/log", "rm -r d"])
def test_a_write_to_a_file_that_was_open_across_a_sync_is_kept(box, through, sibling):
    box.write({"d/log": "base\n"})
    writer = Writer(box, through)
    box.sh(sibling, "a", "--commit")
    published = box.tree()
    box.run("sync", "s")
    writer.write("late")
    writer.end()
    assert box.sh("cat d/log", "s") == ("late\n" if through == "mapping" else "base\nlate\n")
    assert "d/log" in [c["path"] for c in box.json("commit", "s", status=3)["conflicts"]]
    assert box.tree() == published


@pytest.mark.parametrize("saved", ["b\n", "a longer base\n"])
def test_an_append_goes_to_the_end_of_a_file_that_was_saved_while_open(box, saved):
    box.write({"d/log": "base\n"})
    writer = Writer(box)
    with open(box.project / "d/log", "w") as file:
        file.write(saved)
    writer.write("one")
    writer.write("two")
    writer.end()
    shown = "base\n" if box.view == "clone" else saved
    assert box.sh("cat d/log", "s") == shown + "one\ntwo\n"


def test_a_write_across_a_merge_loses_neither_side(box):
    box.write({"d/log": "1\n2\n3\n4\n"})
    writer = Writer(box)
    writer.write("early")
    box.sh("sed -i 1s/.*/sibling/ d/log", "a", "--commit")
    synced = box.run("sync", "s", status=None)
    assert ("d/log is open for writing" in synced.stderr) == (box.view == "clone")
    writer.write("late")
    writer.end()
    box.run("commit", "s", "--sync")
    assert box.read("d/log") == "sibling\n2\n3\n4\nearly\nlate\n"


@pytest.mark.parametrize("existing", [{"d/log": "base\n"}, {}], ids=["edited", "added"])
@pytest.mark.parametrize(
    "verb", ["commit s", "restore s here", "abort s -- other", "abort s -- d/log"]
)
def test_a_write_to_a_file_that_was_open_across_another_verb_is_kept(box, verb, existing):
    box.write(existing)
    writer = Writer(box)
    box.run("checkpoint", "s", "--label", "here")
    writer.write("early")
    box.sh("echo two >other", "s")
    box.run(*verb.split())
    writer.write("late")
    writer.end()
    box.run("commit", "s")
    lines = box.read("d/log").splitlines()
    assert lines[-1] == "late" and set(lines) <= {"base", "early", "late"}


@pytest.mark.parametrize("links", ["in_project", "in_session", "added"])
@pytest.mark.parametrize("verb", ["restore s here", "abort s -- d"])
@pytest.mark.parametrize("box", ["clone", "direct"], indirect=True)
def test_a_write_to_an_open_file_with_several_names_is_kept(box, verb, links):
    box.write({"d/other": "one\n"} if links == "added" else {"d/log": "base\n"})
    if links == "in_project":
        box.host("ln d/log d/twin")
    writer = Writer(box, checkpoint="here")
    box.sh("test -e d/twin || ln d/log d/twin", "s")
    writer.write("early")
    box.run(*verb.split())
    writer.write("late")
    writer.end()
    assert box.sh("cat d/log", "s") == ("late\n" if links == "added" else "base\nlate\n")


def test_a_write_to_a_file_that_was_open_across_a_resolve_is_kept(box):
    box.write({"d/log": "base\n"})
    writer = Writer(box)
    writer.write("early")
    box.sh("echo sibling >>d/log", "a", "--commit")
    box.run("resolve", "s", "--theirs", "--", "d/log")
    assert box.sh("cat d/log", "s") == "base\nsibling\n"
    writer.write("late")
    writer.end()
    assert box.sh("tail -n1 d/log", "s") == "late\n"


def test_writes_to_the_old_file_and_to_the_new_one_are_both_kept(box):
    box.write({"d/log": "base\n"})
    writer = Writer(box)
    box.sh("echo sibling >>d/log", "a", "--commit")
    box.run("sync", "s")
    box.sh("echo second >>d/log", "s")
    writer.write("late")
    writer.end()
    assert {"second", "late"} <= set(box.sh("cat d/log*", "s").split())


@pytest.mark.parametrize("order", [1, -1], ids=["before", "after"])
def test_a_siblings_commit_of_one_hard_link_is_no_outside_edit_of_the_others(box, order):
    box.write({"a": "base\n"})
    box.host("ln a edited; ln a removed")
    box.run("session", "start", "--name", "s")
    steps = [("echo s >>edited; rm removed", "s"), ("echo new >t; mv t a", "sibling", "--commit")]
    for step in steps[::order]:
        box.sh(*step)
    box.run("commit", "s", "--", "edited", "removed")
    assert box.host("ls; cat edited") == "a\nedited\nbase\ns\n"
