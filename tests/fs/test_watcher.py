import pytest

from deltabox_fs.darwin import fsevents as flags
from deltabox_fs.darwin.fsevents import Event, Position
from deltabox_fs.watcher import Watcher, watch
from tests.fs.rig import Rig, shell


class Scripted:
    """Events that arrive when the test says so."""

    def __init__(self, root):
        self.root, self.queued, self.resumed, self.since = root, [], True, None

    def __call__(self, directories, since):
        self.since = since
        return self

    def emit(self, *paths, flags=0):
        self.queued += [Event(bytes(self.root / path), flags) for path in paths]

    def drain(self):
        events, self.queued = self.queued, []
        return events, Position(b"volume", 7)

    def close(self):
        pass


@pytest.fixture
def root(tmp_path):
    shell("mkdir -p tree/d/e tree/x; cd tree; : >a; : >d/b; : >d/e/c; : >x/y", tmp_path)
    return tmp_path.resolve() / "tree"


@pytest.fixture
def events(root):
    return Scripted(root)


@pytest.fixture
def watching(root, events):
    return Watcher({b"": bytes(root)}, None, events)


def test_with_no_source_of_events_every_change_is_found_once(root):
    plain = Watcher({b"": bytes(root)})
    shell("echo x >>d/b; rm a; mkdir n", root)
    assert (plain.touched(), plain.touched()) == ([b"a", b"d/b", b"n"], [])


def test_the_hosts_own_watcher_starts_with_nothing_to_report(root):
    own = watch({b"": bytes(root)})
    assert own.touched() == []
    own.close()


def test_a_late_event_counts_for_the_next_command(root, events, watching):
    shell("echo x >>d/b", root)
    assert watching.touched() == []
    events.emit("d/b")
    assert watching.touched() == [b"d/b"]
    events.emit("d/b")
    assert watching.touched() == []


def test_an_event_for_an_unchanged_file_or_for_one_that_came_and_went_is_nothing(events, watching):
    events.emit("a", flags=0x400000)  # the source of a clone
    events.emit("d/temporary", "../elsewhere", flags=0x100 | 0x200 | 0x1000)
    assert watching.touched() == []


def test_events_merged_into_their_directory_find_all_below_it(root, events, watching):
    shell("echo x >>d/b; echo x >>d/e/c; echo x >>x/y", root)
    events.emit("d", flags=flags.MUST_SCAN_SUBDIRS)
    assert watching.touched() == [b"d/b", b"d/e/c"]
    events.queued = [Event(bytes(root.parent) + b"/", flags.MUST_SCAN_SUBDIRS)]
    assert watching.touched() == [b"x/y"]


def test_a_renamed_directory_has_two_events_and_many_paths(root, events, watching):
    shell("mv d/e n", root)
    events.emit("d/e", "n", flags=0x800)
    assert watching.touched() == [b"d/e", b"d/e/c", b"n", b"n/c"]


def test_a_files_event_may_come_before_that_of_its_new_directory(root, events, watching):
    shell("mkdir -p n/m; : >n/m/f", root)
    events.emit("n/m/f")
    assert watching.touched() == [b"n", b"n/m", b"n/m/f"]


@pytest.mark.parametrize("flag", ["USER_DROPPED", "KERNEL_DROPPED", "IDS_WRAPPED", "ROOT_CHANGED"])
def test_lost_events_cause_a_rescan(root, events, watching, flag):
    shell("echo x >>x/y", root)
    events.emit("a", flags=getattr(flags, flag))
    assert watching.touched() == [b"x/y"]


@pytest.mark.parametrize("history_kept", [True, False])
def test_a_new_watcher_goes_on_from_the_stored_position(root, events, history_kept):
    memory = bytes(root.parent / "memory")
    first = Watcher({b"": bytes(root)}, memory, events)
    first.touched()
    first.close()
    shell("echo x >>x/y", root)
    events.resumed = history_kept
    if history_kept:
        events.emit("x/y")
    second = Watcher({b"": bytes(root)}, memory, events)
    assert (events.since, second.touched()) == (Position(b"volume", 7), [b"x/y"])


def test_a_change_with_no_event_still_reaches_diff_and_commit(tmp_path):
    rig = Rig(tmp_path, "clone")
    rig.start({"a": "one"})
    silent = Watcher({b"": bytes(rig.trees()[0])}, None, Scripted(rig.trees()[0]))
    rig.sh("printf two >a")
    assert (silent.touched(), rig.pending()) == ([], {"a": ("one", "two")})
    rig.commit()
    assert rig.host("cat a") == "two"
