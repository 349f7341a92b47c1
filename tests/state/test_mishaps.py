"""A power cut, a full disk and a moved project lose nothing that was promised, and block nobody."""

import os
from contextlib import suppress

import pytest

from tests.support.box import Box
from tests.support.mounts import ext4, tmpfs


def cut(box, cut_power):
    def stop():
        with suppress(OSError):
            box.stop_helpers()

    cut_power(stop)


@pytest.mark.parametrize("kind", ["fuse", "clone", "direct"])
def test_everything_works_after_a_durable_commit_and_a_power_cut(kind):
    with ext4() as (disk, cut_power), Box(disk) as box:
        box.write({"a": "old\n"})
        box.host("sync -f .")
        box.sh("echo new > a; echo pending > b", "s", "--view", kind)
        box.run("commit", "s", "--durable", "--", "a")
        cut(box, cut_power)
        assert (box.read("a"), box.changes("s")) == ("new\n", {"b": "added"})
        assert box.run("repair").stdout == "found no damage\n"
        box.run("commit", "s")
        assert box.read("b") == "pending\n"
        box.run("undo", "1")
        assert box.read("a") == "old\n"


def test_a_power_cut_with_nothing_synced_leaves_what_repair_can_mend(view):
    with ext4() as (disk, cut_power), Box(disk, view=view) as box:
        box.run("run", "--abort", "--", "true")
        box.host("sync -f .")
        for name in "ab":
            box.run("run", "--commit", "--", "sh", "-c", f"echo 1 > {name}")
        box.sh("echo 1 > c", "s")
        cut(box, cut_power)
        assert [entry["session"] for entry in box.json("log")["entries"]] == ["(lost)"] * 2
        assert "deltabox repair" in box.run("diff", "s", status=1).stderr
        box.run("repair")
        box.sh("echo 2 > c", "s")
        box.run("commit", "s")
        assert box.read("c") == "2\n"


def free(disk):
    st = os.statvfs(disk)
    return st.f_bavail * st.f_frsize


@pytest.mark.parametrize(
    ("filesystem", "verb"),
    [
        ("tmpfs", ("abort", "s")),
        ("ext4", ("abort", "s", "--", "big")),
        ("ext4", ("session", "stop", "s", "--force")),
    ],
)
def test_a_session_that_filled_the_disk_can_be_discarded(box, view, verb, filesystem):
    with tmpfs("16m") if filesystem == "tmpfs" else ext4() as made:
        disk = made if filesystem == "tmpfs" else made[0]
        box.env["DELTABOX_STATE_DIR"], box.env["DELTABOX_SERVER"] = str(disk / "state"), "0"
        box.write({"big": "small\n"})
        try:
            box.sh("echo 1 > other; cat /dev/zero >> big || :", "s", "--view", view)
            box.host(f"cat /dev/zero > {disk}/rest || :")
            box.run("gc")
            box.host(f"cat /dev/zero >> {disk}/rest || :")
            box.run(*verb)
            if "stop" in verb:
                box.run("gc")  # or the trash is emptied in the background
            else:
                assert box.changes("s") == ({"other": "added"} if "big" in verb else {})
            assert free(disk) > 8 << 20
        finally:
            box.stop_helpers()


def test_a_moved_project_names_its_old_path_and_gets_its_work_back(box, view):
    box.sh("echo 1 > a", "s", "--view", view)
    box.sh("echo 1 > b", "default", "--view", view)
    moved = box.project.rename(box.root / "renamed")
    for verb in "session list", "status", "diff", "commit", "diff s", "run -- true":
        said = box.run(*verb.split(), cwd=moved, status=None).stderr
        assert f"{box.project} has default, s" in said and f"mv {moved} {box.project}" in said, verb
    box.run("gc", "--all", cwd=moved)
    moved.rename(box.project)
    box.sh("echo 2 >> a", "s")
    box.run("commit", "s")
    assert (box.read("a"), box.changes()) == ("1\n2\n", {"b": "added"})


def test_a_direct_session_is_aborted_on_a_full_disk():
    with tmpfs("16m") as disk, Box(disk) as box:
        box.write({"a": "old\n"})
        box.sh("echo new > a; cat /dev/zero > big || :", "s", "--view", "direct")
        box.run("abort", "s")
        assert (list(box.tree()), box.read("a")) == (["a"], "old\n")
        box.run("session", "stop", "s")
        box.run("gc")
        assert free(disk) > 8 << 20


def test_gc_frees_a_way_back_on_a_full_disk(view):
    with ext4() as (disk, _), Box(disk, view=view) as box:
        box.sh("head -c 8M /dev/zero > big", "s")
        assert box.json("abort", "s")["checkpoint"]
        box.host("cat /dev/zero > ../rest || :")
        assert box.json("gc")["checkpoints"] == 1
        assert free(disk) > 7 << 20


def test_an_unpacked_base_that_a_power_cut_emptied_is_unpacked_again(box):
    box.write({"file": "old\n"})
    box.sh("echo new > file", "s", "--view", "clone")
    box.run("diff", "s")
    (view,) = box.state.glob("projects/*/sessions/s/view")
    for lost in [*(view / "store").iterdir(), view / "checksums"]:
        lost.write_bytes(b"")
    assert "-old\n+new\n" in box.run("diff", "s").stdout
    box.run("commit", "s")
