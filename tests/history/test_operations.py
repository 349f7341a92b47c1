import errno
import os
import sqlite3
import threading
import time
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import deltabox
from deltabox.history import database, spool
from deltabox.history.output import Redactor
from deltabox.history.writer import write
from tests.support.faults import fault


def note(project, text, **more):
    record = {"kind": "file.write", "session": "work", "status": "ok", "summary": str(text)}
    write(project._paths, record | more)


def test_every_operation_is_recorded_in_one_order(project, session):
    other = deltabox.Project(project.root, actor="other").create("other")
    session.files.write("new", "1")
    other.files.edit("a.txt", "one", "ONE")
    saved = session.checkpoint("saved")
    session.files.delete("src", recursive=True)
    session.restore("saved")
    other.commit(message="Shout")
    session.sync()
    session.abort()
    project.undo()
    session.fork("twin").stop()
    events = project.history()
    assert [(e.session, e.actor, e.kind, e.summary, e.paths) for e in events] == [
        ("work", "sdk", "file.write", "new", ("new",)),
        ("other", "other", "file.edit", "a.txt", ("a.txt",)),
        ("work", "sdk", "checkpoint", "saved", ()),
        ("work", "sdk", "file.delete", "src", ("src",)),
        ("work", "sdk", "restore", "saved", ()),
        ("other", "other", "commit", "Shout", ("a.txt",)),
        ("work", "sdk", "sync", "", ("a.txt",)),
        ("work", "sdk", "abort", "", ("new",)),
        ("", "sdk", "undo", "Undo publication 1", ("a.txt",)),
        ("work", "sdk", "fork", "twin", ()),
        ("twin", "sdk", "stop", "", ()),
    ]
    assert {event.status for event in events} == {"ok"}
    assert events[2].details["checkpoint"] == saved.id
    assert [events[5].details["seq"], events[8].details["seq"]] == [1, 2]


def test_a_refusal_is_recorded_with_its_reason(box, session):
    session.files.write("a.txt", "ours")
    box.write({"a.txt": "theirs"})
    with pytest.raises(deltabox.ConflictError):
        session.commit()
    last = session.history()[-1]
    assert (last.kind, last.status, last.details["conflicts"]) == ("commit", "conflict", ["a.txt"])


def test_a_publisher_that_died_is_still_on_record(box, project, session):
    session.files.write("first", "")
    box.run("commit", "work", "-m", "Lost", env=fault("commit.published"), status=None)
    session.files.write("second", "")
    session.commit()
    commits = [event for event in project.history() if event.kind == "commit"]
    assert [(e.details["seq"], e.summary, e.paths) for e in commits] == [
        (1, "Lost", ("first",)),
        (2, "", ("second",)),
    ]


def test_pages_go_both_ways(project, session):
    for number in range(10):
        note(project, number, session="ab"[number % 2])

    def numbers(*args, **options):
        return [int(event.summary) for event in project.history(*args, **options)]

    ids = [event.id for event in project.history()]
    assert numbers(limit=3) == [7, 8, 9]
    assert numbers(before=ids[7], limit=3) == [4, 5, 6]
    assert numbers(after=0, limit=2) == [0, 1]
    assert numbers("b", after=ids[3], before=ids[9]) == [5, 7]
    for wrong in {"limit": -1}, {"limit": 10_001}, {"after": 1 << 70}, {"session": "../x"}:
        with pytest.raises(deltabox.UsageError):
            project.history(**wrong)


def test_reading_an_unused_project_makes_no_state(box, project):
    assert project.history() == [] and not box.state.exists()


def test_writers_and_readers_at_once_lose_and_repeat_nothing(project, session):
    def writer(name):
        for number in range(300):
            note(project, number, session=name)

    threads = [threading.Thread(target=writer, args=[name]) for name in "abc"]
    for thread in threads:
        thread.start()
    while any(thread.is_alive() for thread in threads):
        project.history(limit=1)
    for name in "abc":
        assert [int(e.summary) for e in project.history(name, limit=1000)] == [*range(300)]


def test_a_reader_that_dies_after_its_commit_repeats_nothing(project, session):
    note(project, "once")
    folded = Path(project._paths.file("history.spool")).read_bytes()
    project.history()
    Path(project._paths.file("history.batch")).write_bytes(folded)
    note(project, "next")
    assert [event.summary for event in project.history()] == ["once", "next"]


def test_a_torn_or_malformed_record_takes_no_other_with_it(project, session):
    Path(project._paths.file("history.spool")).write_bytes(b'\n{"kind": 1}\n{"kind": "file.wr')
    note(project, "whole")
    assert [event.summary for event in project.history()] == ["whole"]


def test_the_spool_reaches_the_database_with_no_reader(project, session, monkeypatch):
    monkeypatch.setattr(spool, "INGEST_BYTES", 1000)
    for number in range(50):
        note(project, number)
    rows = sqlite3.connect(project._paths.file("history.db")).execute("SELECT count(*) FROM events")
    assert rows.fetchone()[0] > 35


def test_a_history_that_cannot_be_written_fails_no_operation(box, project, session):
    for name in "history.spool", "history.helpers":
        os.mkdir(project._paths.file(name))
    assert session.exec("echo hi; touch made").text == "hi\n"
    assert session.commit().published == ("made",)


def test_a_damaged_database_is_named_and_can_be_deleted(project, session, monkeypatch):
    monkeypatch.setattr(spool, "INGEST_BYTES", 10)
    monkeypatch.setattr(database, "PATIENCE_SECONDS", 0)
    path = Path(project._paths.file("history.db"))
    path.write_bytes(os.strerror(errno.EIO).encode() * 100)
    session.files.write("made", "")
    session.commit()
    with pytest.raises(deltabox.StateError, match="delete that file"):
        project.history()
    assert "history" in project.gc().skipped[0]
    path.unlink()
    assert [event.kind for event in project.history()] == ["file.write", "commit"]


def test_gc_enforces_each_limit_and_never_reuses_an_id(project, session, monkeypatch):
    note(project, "old", time=time.time() - database.KEEP_SECONDS - 1)
    for number in range(300):
        note(project, f"{number} {'x' * 2000}")
    last = project.history()[-1].id
    assert project.gc().events == 1
    monkeypatch.setattr(database, "KEEP_EVENTS", 250)
    assert project.gc().events == 50
    monkeypatch.setattr(database, "KEEP_BYTES", 400_000)
    assert project.gc().events > 0
    assert os.path.getsize(project._paths.file("history.db")) <= 400_000
    assert project.history()[-1].id == last
    monkeypatch.setattr(database, "KEEP_EVENTS", 0)
    project.gc()
    note(project, "new")
    assert [event.id for event in project.history()] == [last + 1]


def test_a_long_list_of_paths_is_cut_and_counted(box, session):
    source = box.root / "source"
    source.mkdir()
    for number in range(205):
        (source / str(number)).touch()
    session.files.upload(source)
    last = session.history()[-1]
    assert (last.kind, len(last.paths), last.paths_dropped) == ("file.upload", 200, 5)


@given(
    st.lists(st.text("ab", max_size=7)), st.lists(st.text("ab", min_size=4, max_size=6), max_size=3)
)
def test_a_stream_is_redacted_alike_however_it_is_cut(chunks, values):
    redactor = Redactor({f"K{number}": value for number, value in enumerate(values)})
    kept = rest = b""
    for chunk in chunks:
        safe, rest = redactor.split(rest + chunk.encode())
        kept += safe
    kept += redactor.whole(rest)
    assert kept == redactor.whole("".join(chunks).encode())
    assert not any(value.encode() in kept for value in values)
