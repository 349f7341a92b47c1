"""The way from format 1 to format 2. `test_format.py` shows that what comes out works."""

import fcntl
import socket
from pathlib import Path

import pytest
import xattr

from deltabox.session.registry import check_format
from deltabox_fs.encoding import decode, encode
from tests.state.specimen import lay_out
from tests.support.faults import fault
from tests.support.trees import remove_tree

HERE = Path(__file__).parent


@pytest.fixture
def old(box):
    lay_out(HERE / "format-1.txt", box.root)
    return box


def stored(box):
    files = (path for path in box.state.rglob("*") if path.is_file() and path.suffix != ".lock")
    return {path: path.read_bytes() for path in files}


@pytest.mark.parametrize("specimen", sorted(HERE.glob("format-1*.txt")), ids=lambda it: it.stem)
def test_a_kill_at_any_point_ends_in_the_same_state(box, specimen):
    lay_out(specimen, box.root)
    box.host("cp -a state pristine", cwd=box.root)
    trace = box.root / "trace"
    box.run("migrate", env=fault("migrate.*", f"trace:{trace}"))
    migrated, points = stored(box), trace.read_text().split()
    assert migrated[box.state / "format"] == b"2\n" and len(points) > 4
    for nth in range(1, len(points) + 1):
        box.stop_helpers()
        remove_tree(box.state)
        box.host("cp -a pristine state", cwd=box.root)
        assert box.run("migrate", env=fault(f"migrate.*@{nth}"), status=None).returncode
        check_format(str(box.state))
        assert stored(box) == migrated


@pytest.mark.parametrize(
    ("lock", "take", "named"),
    [("run/helper.lock", fcntl.lockf, "the helper"), ("session.lock", fcntl.flock, "a call")],
)
def test_it_is_refused_while_the_older_release_holds_a_session(old, lock, take, named):
    before = stored(old)
    with (next(old.state.glob("projects/*/sessions/fuse")) / lock).open("w") as held:
        take(held, fcntl.LOCK_EX)
        refusal = old.run("exec", "fuse", "--", "true", status=125).stderr
    assert named in refusal and "session 'fuse'" in refusal and "deltabox migrate" in refusal
    assert stored(old) == before
    assert "new/last" in old.changes("fuse")


def test_it_is_refused_while_an_older_warm_server_listens(old, monkeypatch):
    (old.state / "servers").mkdir()
    monkeypatch.chdir(old.state / "servers")
    with socket.socket(socket.AF_UNIX) as server:
        server.bind("verbs-0.sock")
        server.listen()
        assert "a warm server" in old.run("status", "fuse", status=1).stderr
    assert old.run("migrate").stdout == "migrated the state\n"
    assert old.run("migrate").stdout == "nothing to migrate\n"


def test_a_torn_tail_is_dropped_and_damage_stays_named(old):
    (journal,) = old.state.glob("projects/*/sessions/fuse/view/journal")
    (index,) = old.state.glob("projects/*/sessions/clone/view/index")
    journal.write_bytes(journal.read_bytes() + journal.read_bytes()[:20])
    index.write_bytes(index.read_bytes()[:-1])
    assert "new/last" in old.changes("fuse")
    assert str(index) in old.run("diff", "clone", status=1).stderr


@pytest.mark.parametrize(
    ("specimen", "name"), [("format-1.txt", "clone"), ("format-1-direct.txt", "direct")]
)
def test_attributes_that_directories_had_are_no_change_and_outlast_an_abort(box, specimen, name):
    lay_out(HERE / specimen, box.root)
    trees = box.project, *box.state.glob(f"projects/*/sessions/{name}/view/trees/0")
    for tree in trees:
        xattr.setxattr(tree / ".git/refs", "user.k", b"v")
    for verb in ("restore", name, "saved"), ("abort", name):
        box.run(*verb)
        assert xattr.getxattr(trees[-1] / ".git/refs", "user.k") == b"v"


def test_the_encoding_holds_all_that_marshal_did():
    value = ({(1, 2): b"\xff"}, "\udcff", 2**70, -(2**70), None, True)
    assert decode(encode(value)) == value
