"""Damage to any stored file is named or harmless, is never published, and can be repaired."""

import os
import re
from contextlib import suppress

import pytest

import deltabox
from tests.state.specimen import capture, lay_out
from tests.support.crew import lines
from tests.support.facilities import require_view
from tests.support.trees import remove_tree

FIRST = {"merged": lines(), "edited": "edited\n", "published": "first\n"}
BEFORE = {**FIRST, "published": "second\n"}
AFTER = {**BEFORE, "merged": lines((1, "ours")), "edited": "ours\n", "new": "new file\n"}
THEIRS, BOTH = lines((9, "theirs")), lines((1, "ours"), (9, "theirs"))
# The clone's tree is the session's files themselves, and the home is the commands'.
NOT_OURS = re.compile(r"/view/trees/|/home/")


def flip(path):
    """As a failing disk does, which moves no mtime."""
    data, st = bytearray(path.read_bytes()), path.stat()
    data[len(data) // 2] ^= 1
    path.write_bytes(data)
    os.utime(path, ns=(st.st_atime_ns, st.st_mtime_ns))


DAMAGES = {
    "halved": lambda path: os.truncate(path, path.stat().st_size // 2),
    "emptied": lambda path: os.truncate(path, 0),
    "missing": os.unlink,
    "flipped": flip,
}


def work(box, view):
    require_view(view)
    box.write(FIRST)
    box.run("run", "--commit", "--", "sh", "-c", "echo second > published")
    box.sh("sed -i 1s/.*/ours/ merged; echo ours > edited", "s", "--view", view)
    box.run("checkpoint", "s", "--label", "saved")
    box.sh("echo new file > new", "s")
    if view != "direct":
        box.run("run", "--commit", "--", "sed", "-i", "9s/.*/theirs/", "merged")
    box.run("history")
    box.run("gc")  # or the trash is being emptied meanwhile
    box.stop_helpers()


def texts(box):
    return {path: it[2].decode() for path, it in box.tree().items()}


def assert_nothing_damaged_landed(box):
    for path, text in texts(box).items():
        assert text in (FIRST.get(path), BEFORE.get(path), AFTER[path], THEIRS, BOTH), path


def commit_and_undo(box, project, view):
    try:
        project.connect("s").diff(since="saved")
        project.connect("s").diff().patch()
        project.connect("s").restore(project.connect("s").restore("saved").id)
        project.connect("s").commit(sync=True)
    except deltabox.NotFoundError:  # only the list of checkpoints can go without a trace
        project.connect("s").commit(sync=True)
    except deltabox.StateError as error:
        assert "is damaged" in error.message and "deltabox repair" in error.hint
        assert project.repair().repaired
        with suppress(deltabox.ConflictError):
            project.connect("s").commit(sync=True)
        assert project.repair() == deltabox.RepairResult()
    else:
        assert texts(box) == (AFTER if view == "direct" else {**AFTER, "merged": BOTH})
    for _ in range(3):
        assert_nothing_damaged_landed(box)
        with suppress(deltabox.DeltaboxError):
            project.undo()
    assert_nothing_damaged_landed(box)


def abort_and_collect(box, project, view):
    with suppress(deltabox.StateError):  # with the format's number gone, nothing may be touched
        project.gc()
    if (box.state / "format").read_text().strip() != "2":
        project.repair()
    project.connect("s").abort()
    assert not project.connect("s").diff().changes
    project.gc()
    project.repair()  # for what the abort had no need of
    project.connect("s").stop()
    assert_nothing_damaged_landed(box)


@pytest.mark.parametrize("sequel", [commit_and_undo, abort_and_collect])
def test_every_stored_file_is_damaged_in_turn(box, any_view, sequel):
    """Each file gets one kind of damage, or every kind with DELTABOX_TEST_THOROUGH=1."""
    work(box, any_view)
    specimen = capture(box.root)
    files = [p for p, it in specimen.items() if p.startswith("state/") and it[4]]
    files = [path for path in files if not NOT_OURS.search(path)]
    assert len(files) > 10
    project, failures = deltabox.Project(box.project, state_dir=box.state), []
    for n, file in enumerate(files, sequel is commit_and_undo):
        thorough = os.environ.get("DELTABOX_TEST_THOROUGH")
        for kind in DAMAGES if thorough else [list(DAMAGES)[n % len(DAMAGES)]]:
            remove_tree(box.project)
            remove_tree(box.state)
            DAMAGES[kind](lay_out(specimen, box.root)[file])
            try:
                sequel(box, project, any_view)
            except Exception as error:
                failures.append(f"{file} {kind}: {error!r}")
    assert not failures, "\n".join(failures)


@pytest.fixture(params=["fuse", "clone", "direct"])
def any_view(request):
    return request.param


@pytest.mark.parametrize("damage", DAMAGES)
def test_a_damaged_journal_is_named_and_no_bytes_are_lost(box, damage):
    work(box, "fuse")
    (journal,) = box.state.glob("projects/*/sessions/s/view/journal")
    DAMAGES[damage](journal)
    for verb in "status", "diff", "commit":
        assert f"{journal} is damaged" in box.run(verb, "s", status=1).stderr
    rescued = box.json("repair")["rescued"]
    found = box.sh("cat *", "s") + box.host(f"cat {rescued}/s/unnamed/* || :")
    assert "new file" in found and lines((1, "ours")) in found


def test_only_the_damaged_one_of_the_pending_files_is_dropped(box):
    work(box, "fuse")
    data = box.state.glob("projects/*/sessions/s/view/data/*")
    flip(next(file for file in data if file.read_text() == "new file\n"))
    assert "the session's new, and fails its checksum" in box.run("commit", "s", status=1).stderr
    assert "its change to new was dropped" in box.run("repair").stdout
    assert box.json("commit", "s", "--sync")["published"] == ["edited", "merged"]


def test_a_clone_that_lost_its_index_hands_over_its_files(box):
    work(box, "clone")
    os.truncate(next(box.state.glob("projects/*/sessions/s/view/index")), 30)
    assert box.host(f"cat {box.json('repair')['rescued']}/s/files/new") == "new file\n"
    assert box.changes("s") == {}


def test_a_counter_that_is_cut_short_is_rebuilt(box, view):
    work(box, view)
    os.truncate(next(box.state.glob("projects/*/log/counter")), 3)
    assert box.sh("cat merged", "s") == lines((1, "ours"))


def test_a_damaged_intent_is_set_aside_with_what_it_displaced(box):
    work(box, "clone")
    (last,) = box.state.glob("projects/*/log/2")
    flip(last.rename(last.with_name("intent")))
    assert "intent is damaged" in box.run("log", status=1).stderr
    assert box.host(f"cat {box.json('repair')['rescued']}/kept/*/0") == lines()
    box.run("commit", "s", "--sync")


def test_a_helper_that_leaves_mends_a_journal_that_was_cut_under_it(box):
    require_view("fuse")
    box.sh("echo 1 > a", "s", "--view", "fuse")
    assert box.changes("s") == {"a": "added"}
    os.truncate(next(box.state.glob("projects/*/sessions/s/view/journal")), 50)
    box.stop_helpers()
    assert box.changes("s") == {"a": "added"}


def test_a_damaged_frozen_git_directory_is_thawed_and_the_commits_can_be_had_back(box):
    box.git_project({"a": "1\n"})
    require_view("fuse")
    commit = box.sh("echo 2 > a; git commit -qam two; git rev-parse HEAD", "s", "--view", "fuse")
    box.stop_helpers()
    next(box.state.glob("projects/*/sessions/s/view/data/*/refs/heads/main")).unlink()
    assert "is the frozen .git" in box.run("commit", "s", status=1).stderr
    assert box.host(f"cat {box.json('repair')['rescued']}/s/files/.git/refs/heads/main") == commit
    box.sh(f"git reset -q {commit}", "s")
    box.run("commit", "s")
    assert box.host("git log --format=%s; git status -s") == "two\ninitial\n"
