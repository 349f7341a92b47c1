import pytest

from deltabox_fs.darwin.fsevents import LOST_TRACK, MAX_QUEUED, Event, Stream
from deltabox_fs.watcher import Watcher


def test_events_arrive_with_their_flags_and_nothing_leaks(darwin, tmp_path):
    stream = Stream([bytes(tmp_path)], None)
    assert (darwin.path, darwin.flags, darwin.since) == (bytes(tmp_path), 0x16, 100)
    darwin.emit(b"/a/\xc3\xa9", 0x1100)
    darwin.emit(b"/b")
    events, position = stream.drain()
    assert (events, position.event_id) == ([Event(b"/a/\xc3\xa9", 0x1100), Event(b"/b")], 102)
    stream.close()
    assert darwin.objects == 0


@pytest.mark.parametrize(("uuid", "resumed"), [(1, True), (2, False), (0, False)])
def test_a_stored_id_is_used_only_with_the_database_that_gave_it(darwin, tmp_path, uuid, resumed):
    darwin.current_id = 2**40
    first = Stream([bytes(tmp_path)], None)
    _, position = first.drain()
    first.close()
    darwin.uuid, darwin.current_id = uuid, 2**41
    second = Stream([bytes(tmp_path)], position)
    assert (second.resumed, darwin.since) == (resumed, 2**40 if resumed else 2**41)
    second.close()


def test_a_flood_of_events_is_reported_as_a_drop(darwin, tmp_path):
    stream = Stream([bytes(tmp_path)], None)
    for _ in range(MAX_QUEUED + 1):
        darwin.emit(b"/a")
    (event,), _ = stream.drain()
    assert event.flags & LOST_TRACK
    stream.close()


def test_a_stream_that_does_not_start_is_an_error_and_leaks_nothing(darwin, tmp_path):
    darwin.starts = 0
    with pytest.raises(OSError, match="did not start"):
        Stream([bytes(tmp_path)], None)
    assert darwin.objects == 0


def test_the_watcher_follows_a_stream(darwin, tmp_path):
    watcher = Watcher({b"": bytes(tmp_path)}, None, Stream)
    (tmp_path / "new").touch()
    darwin.emit(tmp_path / "new", 0x100)
    assert watcher.touched() == [b"new"]
    watcher.close()
