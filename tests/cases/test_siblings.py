"""Other people's work, through the command line."""

import json
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import pytest

from tests.support.crew import lines
from tests.support.faults import Pause, fault


@pytest.fixture
def box(box, view):
    box.view = view
    return box


def start(box, *names):
    for name in names:
        box.run("session", "start", "--name", name)


def write(box, session, path, text):
    box.run("write", session, path, input=text)


def test_edits_to_different_lines_both_land(box):
    box.write({"x": lines()})
    box.sh("sed -i 1s/.*/A/ x", "a")
    box.sh("sed -i 9s/.*/B/ x", "b")
    box.run("commit", "a", "--sync")
    assert box.json("commit", "b", "--sync")["merged"] == ["x"]
    assert box.read("x") == lines((1, "A"), (9, "B"))


def test_a_commit_fast_forwards_the_content_that_the_next_edit_starts_from(box):
    box.write({"x": "base\n"})
    box.sh("cat x; echo y > y", "b")
    box.sh("echo A >> x", "a", "--commit")
    assert box.json("commit", "b")["fast_forwarded"] == ["x"]
    box.sh("echo B >> x", "b", "--commit")
    assert box.read("x") == "base\nA\nB\n"


def test_a_write_from_an_old_read_is_refused_however_often_it_is_tried(box):
    box.write({"x": "base\n"})
    read = box.sh("cat x", "b").strip()
    box.sh("echo A > x", "a", "--commit")
    box.sh(f"echo {read} B > x", "b")
    for flags in ([], ["--sync"], ["--sync"]):
        refused = box.run("commit", "b", *flags, status=3)
        assert "x: changed on both sides" in refused.stderr and "session a" in refused.stderr
    assert box.sh("cat x.deltabox-theirs", "b") == box.read("x") == "A\n"
    box.sh("echo A B > x; rm x.deltabox-theirs", "b", "--commit")
    assert box.tree() == {"x": ("file", 0o644, b"A B\n")}


def test_git_ignores_a_sidecar_and_git_clean_is_no_consent(box):
    box.git_project({"x": "base\n"})
    box.sh("echo B > x", "b")
    box.sh("echo A > x", "a", "--commit")
    box.run("sync", "b", status=3)
    assert box.sh("git status --porcelain; git clean -fdxq", "b") == " M x\n"
    box.run("commit", "b", "--sync", status=3)


def test_ours_leaves_a_persons_edit(box):
    box.write({"x": "base\n"})
    box.sh("echo B > x", "b")
    box.sh("echo A > x", "a", "--commit")
    box.write({"x": "person\n"})
    [conflict] = box.json("commit", "b", "--sync", "--ours", status=3)["conflicts"]
    assert (conflict["sessions"], conflict["outside_edit"]) == (["a"], True)
    assert box.read("x") == "person\n"


def test_a_file_added_to_a_removed_directory_stays(box):
    box.write({"d/old": "x"})
    box.sh("rm -r d")
    box.write({"d/new": "person"})
    box.run("commit", status=3)
    assert box.read("d/new") == "person"


def test_two_test_runs_do_not_conflict_over_their_caches(box):
    box.write({"a.py": "", "b.py": "", "test_it.py": "import a, b\ndef test_it(): pass\n"})
    pytest_run = f"PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 {sys.executable} -m pytest -q"
    for name in "ab":
        box.sh(f"echo 'x = 1' > {name}.py; {pytest_run}; test -d .pytest_cache", name)
    assert [box.json("commit", name)["published"] for name in "ab"] == [["a.py"], ["b.py"]]


def test_a_command_never_sees_half_of_a_publication(box):
    box.write({"x": "old\n", "y": "old\n"})
    box.sh("echo new | tee x y", "a")
    box.sh("true", "b")
    with Pause("apply.*@2") as pause:
        commit = box.spawn("commit", "a", env=pause.env)
        pause.wait()
        assert {box.read("x"), box.read("y")} == {"old\n", "new\n"}
        assert box.sh("cat x y", "b") == "old\nold\n"
    assert commit.wait() == 0
    assert box.sh("cat x y", "b") == "old\nold\n"
    box.run("sync", "b")
    assert box.sh("cat x y", "b") == "new\nnew\n"


def test_a_publication_between_capture_and_lock_is_merged(box):
    box.write({"x": lines()})
    box.sh("sed -i 1s/.*/A/ x", "a")
    box.sh("sed -i 9s/.*/B/ x", "b")
    with Pause("commit.captured") as pause:
        commit = box.spawn("commit", "a", "--sync", env=pause.env)
        pause.wait()
        box.run("commit", "b")
    assert commit.wait() == 0
    assert box.read("x") == lines((1, "A"), (9, "B"))


@pytest.mark.parametrize("point", ["commit.captured", "commit.synced", "settle.note"])
def test_a_persons_save_during_a_commit_is_merged(box, point):
    box.write({"x": lines()})
    box.sh("sed -i 1s/.*/A/ x", "a")
    box.write({"x": lines((5, "first"))})
    with Pause(point) as pause:
        commit = box.spawn("commit", "a", "--sync", env=pause.env)
        pause.wait()
        box.write({"x": lines((5, "first"), (9, "second"))})
    assert commit.wait() == 0
    assert box.read("x") == lines((1, "A"), (5, "first"), (9, "second"))


def test_a_sync_and_gc_wait_for_a_commit_under_way(box):
    box.write({"x": lines()})
    box.sh("sed -i 1s/.*/A/ x", "a")
    box.sh("sed -i 9s/.*/B/ x", "b")
    with Pause("publish.commit") as pause:
        commit = box.spawn("commit", "a", env=pause.env)
        pause.wait()
        waiting = [box.spawn("sync", "b"), box.spawn("gc")]
        commit.kill()
    assert [process.wait() for process in waiting] == [0, 0]
    assert box.sh("cat x", "b") == lines((9, "B"))
    assert box.read("x") == lines() and box.changes("a") == {"x": "modified"}


def writer(box, session, script):
    """A command that holds `log` open, and runs `script` each time it is told to."""
    loop = f"exec 3>>log; echo ready; while read word; do {script}; echo done; done"
    command = box.spawn("run", "-s", session, "--", "sh", "-ec", loop, stdin=-1)
    assert command.stdout.readline() == "ready\n"

    def tell(word):
        print(word, file=command.stdin, flush=True)
        assert command.stdout.readline() == "done\n"

    return command, tell


@pytest.mark.parametrize("point", ["commit.captured", "commit.published"])
def test_what_a_running_command_writes_during_a_commit_stays_pending(box, point):
    command, tell = writer(box, "a", "echo $word >&3")
    tell("before")
    with Pause(point) as pause:
        commit = box.spawn("commit", "a", "--json", env=pause.env)
        pause.wait()
        tell("during")
    assert len(json.loads(commit.communicate()[0])["running"]) == 1
    tell("after")
    assert box.read("log") == "before\n"
    command.communicate()
    box.run("commit", "a")
    assert box.read("log") == "before\nduring\nafter\n"


def test_a_descriptor_held_across_a_commit_does_not_reach_the_project(box):
    command, tell = writer(box, "a", "echo $word >&3")
    tell("before")
    box.run("commit", "a")
    tell("after")
    assert (box.read("log"), box.changes("a")) == ("before\n", {"log": "modified"})
    command.communicate()


def test_a_file_that_a_command_removes_during_a_commit_is_a_pending_deletion(box):
    command, tell = writer(box, "a", "rm $word")
    with Pause("commit.published") as pause:
        commit = box.spawn("commit", "a", env=pause.env)
        pause.wait()
        tell("log")
    assert commit.wait() == 0
    assert box.changes("a") == {"log": "deleted"}
    command.communicate()


def test_a_write_during_a_merge_is_merged_too(box):
    box.write({"x": lines()})
    command, tell = writer(box, "a", 'sed -i "${word}s/.*/A/" x')
    tell(1)
    box.sh("sed -i 9s/.*/B/ x", "b", "--commit")
    with Pause("sync.decided") as pause:
        commit = box.spawn("commit", "a", "--sync", env=pause.env)
        pause.wait()
        tell(5)
    assert commit.wait() == 0
    assert box.read("x") == lines((1, "A"), (5, "A"), (9, "B"))
    command.communicate()


def test_expect_holds_against_a_write_after_the_commits_own_sync(box):
    box.write({"x": lines()})
    command, tell = writer(box, "a", 'sed -i "${word}s/.*/A/" x')
    tell(1)
    box.sh("sed -i 9s/.*/B/ x", "b", "--commit")
    digest = box.json("diff", "a")["digest"]
    with Pause("commit.synced") as pause:
        commit = box.spawn("commit", "a", "--sync", "--expect", digest, env=pause.env)
        pause.wait()
        tell(5)
    assert commit.wait() == 3
    assert box.read("x") == lines((9, "B"))
    command.communicate()


def test_a_file_that_never_stops_growing_blocks_neither_diff_nor_commit(box):
    loop = "exec 3>>log; echo line >&3; echo ready; while :; do echo line >&3; done"
    command = box.spawn("run", "-s", "a", "--", "sh", "-c", loop)
    command.stdout.readline()
    assert box.changes("a") == {"log": "added"}
    box.run("commit", "a")
    command.terminate()
    command.wait()
    written = box.run("read", "a", "log").stdout
    assert written.startswith(box.read("log")) and set(written.split()) == {"line"}


def test_a_session_whose_commit_died_after_landing_goes_on_from_it(box):
    box.write({"x": "base\n"})
    box.sh("echo one >> x; echo new > y", "a")
    box.run("commit", "a", env=fault("commit.published"), status=None)
    box.sh("echo two >> x; rm y", "a")
    assert box.changes("a") == {"x": "modified", "y": "deleted"}
    box.run("commit", "a")
    assert box.tree() == {"x": ("file", 0o644, b"base\none\ntwo\n")}


def crowd(box, work):
    names = [f"s{number}" for number in range(8)]
    start(box, *names)
    with ThreadPoolExecutor(len(names)) as pool:
        list(pool.map(work, names))
    return box.json("log")["entries"]


def test_eight_sessions_rewriting_one_file_with_ours_are_never_refused(box):
    def land(name):
        for round in range(3):
            write(box, name, "x", f"{name} {round}\n")
            box.run("commit", name, "--sync", "--ours")

    box.write({"x": "base\n"})
    entries = crowd(box, land)
    assert [entry["seq"] for entry in entries] == list(range(1, 25))
    for earlier, later in pairwise(entries):
        assert later["changes"][0]["before"] == earlier["changes"][0]["after"]


def test_the_two_halves_of_a_rename_can_land_apart(box):
    box.write({"a": "content\n"})
    box.sh("mv a b", "s")
    box.run("commit", "s", "--", "a")
    box.run("commit", "s")
    assert box.tree() == {"b": ("file", 0o644, b"content\n")}


def test_a_rename_of_what_a_person_then_deletes_blocks_nothing_else(box):
    box.write({"a": "content\n"})
    box.sh("mv a b; echo new > c", "s")
    box.host("rm a")
    assert box.changes("s")["c"] == "added"
    if box.run("commit", "s", "--sync", status=None).returncode == 3:
        box.run("resolve", "s", "--theirs", "--", "b")
        box.run("commit", "s")
    else:
        assert box.read("b") == "content\n"
    assert box.read("c") == "new\n"


def test_a_session_goes_on_after_publishing_what_its_owner_may_not_read(user_box, view):
    user_box.view = view
    user_box.sh("mkdir dark; echo x | tee x dark/x; chmod 0 x dark", "s")
    assert user_box.json("commit", "s")["notes"] == []
    user_box.sh("echo y > y", "s", "--commit")


@pytest.mark.parametrize("helper", ["live", "stopped"])
def test_its_own_commit_is_no_outside_edit_to_a_session(box, helper):
    box.sh("head -c 3000000 /dev/zero > big; echo x > small", "s")
    if helper == "stopped":
        box.stop_helpers()
    box.run("commit", "s")
    box.sh("echo more | tee -a big small", "s", "--commit")


@pytest.mark.parametrize("edit", ["echo 10 >> d/x", "sed -i '$a 10' d/x"])
def test_a_persons_edit_follows_the_sessions_rename(box, edit):
    box.write({"d/x": lines()})
    box.sh("mv d e", "s")
    box.host(edit)
    box.run("commit", "s", "--sync")
    assert (sorted(box.tree()), box.read("e/x")) == (["e", "e/x"], lines(count=10))


def test_aborting_a_nested_repository_by_path_can_be_taken_back(box):
    box.host("git init -q sub; git -C sub commit -q --allow-empty -m one")
    box.sh("git -C sub commit -q --allow-empty -m two", "s")
    way_back = box.json("abort", "s", "--", "sub")["checkpoint"]
    assert box.sh("git -C sub log --format=%s", "s") == "one\n"
    box.run("restore", "s", way_back)
    assert box.sh("git -C sub log --format=%s", "s") == "two\none\n"
