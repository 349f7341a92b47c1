"""An SQLite database and its journal files are one unit."""

import shlex
import sqlite3
import sys
from contextlib import closing

import pytest

COUNT = "select group_concat(distinct v) from t"


def sql(statement, *, stay=False):
    """A command. With `stay` it ends as if killed, which leaves its rows in `db-wal`."""
    end = "os._exit(0)" if stay else "db.close()"
    code = (
        "import os, sqlite3; db = sqlite3.connect('db', isolation_level=None);"
        f"print(*db.execute({statement!r}).fetchone() or ()); {end}"
    )
    return shlex.join([sys.executable, "-I", "-S", "-c", code])


def insert(who, *, stay=False):
    return sql(f"insert into t values ('{who}')", stay=stay)


def rows(box):
    return box.host(sql(COUNT)).strip()


@pytest.fixture(autouse=True)
def database(box, view):
    box.view = view
    with closing(sqlite3.connect(box.project / "db")) as db:
        db.executescript("pragma journal_mode=wal; create table t (v); insert into t values ('0')")
    box.sh("true", "b")


def diverge(box, by, ours_in_journal):
    box.sh(insert("b", stay=ours_in_journal), "b")
    if by == "person":
        box.host(insert("a", stay=not ours_in_journal))
    else:
        box.sh(insert("a", stay=not ours_in_journal), "a")
        box.run("commit", "a")


either_file = pytest.mark.parametrize("ours_in_journal", [True, False])


@either_file
@pytest.mark.parametrize("by", ["person", "sibling"])
def test_changes_to_different_files_of_a_database_conflict(box, by, ours_in_journal):
    diverge(box, by, ours_in_journal)
    for flags in ([], ["--", "db-wal"], ["--sync"], []):
        assert "one unit" in box.run("commit", "b", *flags, status=3).stderr
    assert (rows(box), box.sh(sql(COUNT), "b")) == ("0,a", "0,b\n")


@either_file
@pytest.mark.parametrize(
    ("verb", "kept"),
    [
        ("commit b --ours", "0,b"),
        ("resolve b --ours -- db", "0,b"),
        ("resolve b --theirs -- db-wal", "0,a"),
        ("abort b -- db", "0,a"),
    ],
)
def test_one_side_wins_in_all_of_its_files(box, verb, kept, ours_in_journal):
    diverge(box, "sibling", ours_in_journal)
    box.run("sync", "b", status=3)
    box.run(*verb.split())
    box.run("commit", "b")
    assert (box.sh(sql(COUNT), "b"), rows(box)) == (kept + "\n", kept)


def test_a_persons_rows_do_not_give_way_to_ours(box):
    diverge(box, "person", True)
    box.run("commit", "b", "--ours", status=3)
    assert rows(box) == "0,a"


def test_a_partial_commit_takes_the_journal_even_if_the_policy_disposes_of_it(box):
    (policy := box.root / "policy.toml").write_text(
        '[filesystem]\ndisposable = ["*-wal", "*-shm"]\n'
    )
    box.sh(insert("c", stay=True), "c", "--policy", policy)
    assert box.json("commit", "c", "--", "db")["published"] == ["db-wal"]
    assert rows(box) == "0,c"


def test_reading_a_database_is_no_conflict(box):
    box.sh(sql(COUNT) + "; echo > other", "b")
    box.host(insert("a", stay=True))
    box.run("commit", "b")
    assert (box.sh(sql(COUNT), "b"), rows(box)) == ("0,a\n", "0,a")


def test_undo_leaves_a_database_whose_journal_has_later_rows(box):
    box.sh(insert("b"), "b")
    box.run("commit", "b")
    box.host(insert("a", stay=True))
    assert "db-wal" in box.run("undo", status=3).stderr
    assert rows(box) == "0,b,a"


def test_a_database_is_not_replaced_under_a_connection(box):
    box.sh(insert("b"), "b")
    with closing(sqlite3.connect(box.project / "db")) as db:
        db.execute(COUNT).fetchall()
        assert "database db open" in box.run("commit", "b", status=None).stderr
    box.run("commit", "b")
    assert rows(box) == "0,b"
