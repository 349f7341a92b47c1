import os
import subprocess
import sys

import pytest

from deltabox.errors import BusyError
from deltabox.state.layout import ProjectPaths
from deltabox.state.locks import (
    LockOrderError,
    admission_lock,
    operation_lock,
    session_lock,
    unranked_lock,
)
from deltabox.store.transaction import publishing

HOLD = """
import sys
from deltabox.state import layout, locks
locks.NAME_HOLDER_AFTER_SECONDS = 0
with locks.session_lock(layout.ProjectPaths.of(*sys.argv[1:]).session("s"), shared=False):
    print("held", flush=True)
    sys.stdin.read()
"""


@pytest.fixture
def session(tmp_path):
    session = ProjectPaths.of(str(tmp_path), str(tmp_path / "state")).session("s")
    os.makedirs(session.directory)
    return session


def holder(session):
    argv = [sys.executable, "-c", HOLD, session.project.root, session.project.state]
    return subprocess.Popen(argv, stdin=-1, stdout=-1, stderr=-1, text=True)


def test_taking_locks_out_of_order_raises(session):
    with admission_lock(session.project), session_lock(session), publishing(session.project):
        with pytest.raises(LockOrderError), operation_lock(session):
            pass
        with pytest.raises(LockOrderError), publishing(session.project):
            pass


def test_a_dead_holder_blocks_nobody(session):
    with holder(session) as other:
        assert other.stdout.readline() == "held\n"
        with pytest.raises(BusyError, match=str(other.pid)), session_lock(session, wait=False):
            pass
        other.kill()
    with session_lock(session, wait=False):
        pass


def test_a_long_wait_names_the_holder(session):
    with session_lock(session):
        waiter = holder(session)
        assert f"session lock (last taken by process {os.getpid()})" in waiter.stderr.readline()
    assert waiter.communicate()[0] == "held\n"


def test_an_unranked_lock_ends_with_its_block_though_a_copy_of_the_descriptor_lives(tmp_path):
    def take():
        with unranked_lock(os.open(tmp_path, os.O_RDONLY), wait=False):
            pass

    fd = os.open(tmp_path, os.O_RDONLY)
    inherited = os.dup(fd)
    with unranked_lock(fd), pytest.raises(BlockingIOError):
        take()
    take()
    os.close(inherited)
