import os

from deltabox_fs.clone import clock, native
from deltabox_fs.clone.tree import Tree, walk
from tests.fs.rig import shell
from tests.support.facilities import require
from tests.support.trees import write_files


def test_the_native_walk_gives_the_bytes_that_python_gives(tmp_path, monkeypatch):
    require(native.library(), "the native tree library")
    names = ["é", "-dash", "new\nline", "n" * 255, "Z", "a", "a.b", "a b"]
    write_files(tmp_path, {f"{one}/{two}": one for one in names for two in names})
    write_files(tmp_path, {f"wide/{n}": "" for n in range(1500)} | {"deep/" * 120 + "end": "x"})
    shell("mkdir empty; mkfifo pipe; ln -s / root; ln -s none broken; ln a/a hard", tmp_path)
    os.utime(tmp_path / "hard", (2**33 + 2**30,) * 2)
    tree = Tree({b"": bytes(tmp_path), b"/outside": bytes(tmp_path / "a")}, own=True)
    natively = walk(tree)
    monkeypatch.setenv("DELTABOX_NATIVE_TREE", "0")
    assert natively.packed() == walk(tree).packed()
    assert natively.get(b"deep/" * 120 + b"end").size == 1
    assert natively.get(b"/outside/a").linked
    assert not natively.entries(b"root")


def test_a_stamp_is_trusted_only_once_its_tick_is_over():
    for _ in range(20):
        stamped = clock.file_time_ns()
        clock.wait_out(stamped)
        assert clock.file_time_ns() > stamped


def test_whole_second_stamps_wait_longer_and_another_machines_not_at_all(monkeypatch):
    ticks = iter(range(10**18, 2 * 10**18, 10**8))
    monkeypatch.setattr(clock, "file_time_ns", lambda: next(ticks))
    assert clock.wait_out(10**18)
    assert next(ticks) > 10**18 + 2 * 10**9
    assert not clock.wait_out(10**18 + 3600 * 10**9 + 1)
