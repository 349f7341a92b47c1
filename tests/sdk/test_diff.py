import gc

import pytest

import deltabox


def test_a_change_describes_and_opens_both_sides(session):
    session.exec("echo 'b = 22' > src/b.py; chmod 755 src/b.py; ln -s a.txt link")
    link, edited = session.diff().changes
    assert (link.old, link.new.type, link.new.target) == (None, "symlink", "a.txt")
    assert (edited.old.size, edited.new.size, edited.new.mode) == (6, 7, 0o755)
    assert edited.new.digest == session.files.stat("src/b.py").digest
    with edited.open("old") as old, edited.open() as new:
        assert (old.read(), new.read()) == (b"b = 1\n", b"b = 22\n")
    for side in "old", "new":
        with pytest.raises(deltabox.NotFoundError):
            link.open(side)


def test_a_change_outlives_its_diff_while_a_command_runs(session):
    session.files.write("new", "shown\n")
    with session.spawn("sleep 100"):
        [change] = session.diff().changes
        gc.collect()
        session.exec("echo later >> new")
        assert change.hunks()[0].lines == (b"+shown\n",)
