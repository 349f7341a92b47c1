"""A look at the processes that deltabox leaves in the background."""

import ctypes
import os
import select
import time
from contextlib import suppress
from pathlib import Path

from deltabox.client import sockets

PATIENCE = 60
_PIDFD_OPEN = 434


def session_directory(box, name):
    (directory,) = box.state.glob(f"projects/*/sessions/{name}")
    return directory


def helper_pid(box, name):
    """None if the session has no helper."""
    connection = sockets.connect(str(session_directory(box, name) / "run" / "helper.sock"))
    if connection is None:
        return None
    with connection:
        return sockets.peer_pid(connection)


def server_pids(box):
    """The box's warm servers, and all that they have forked."""
    pids = []
    for cmdline in Path("/proc").glob("[0-9]*/cmdline"):
        try:
            if os.fsencode(box.state / "servers") in cmdline.read_bytes():
                pids.append(int(cmdline.parent.name))
        except OSError:
            pass
    return pids


def process_states(marker):
    """The states of the processes whose command line has the marker."""
    # ps deadlocks as it starts if AddressSanitizer is preloaded.
    with os.popen("env -u LD_PRELOAD ps -A -ww -o state= -o args=") as listing:
        return {line.split()[0][0] for line in listing if marker in line}


def wait_for_exit(pid):
    """Wait for a process that is not our child."""
    try:
        if not hasattr(select, "kevent"):
            fd = ctypes.CDLL(None).syscall(_PIDFD_OPEN, pid, 0)
            if fd < 0:
                assert not os.path.exists(f"/proc/{pid}")
                return
            ended = select.select([fd], [], [], PATIENCE)[0]
            os.close(fd)
        else:
            event = select.kevent(pid, select.KQ_FILTER_PROC, fflags=select.KQ_NOTE_EXIT)
            ended = select.kqueue().control([event], 1, PATIENCE)
    except ProcessLookupError:
        return
    assert ended, f"process {pid} is still there"


def wait_until(condition):
    """For what another program does in its own time, and tells nobody of."""
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, f"{condition} never held"
        time.sleep(0.02)
    return result


def kill_helper(box, name):
    kill(helper_pid(box, name))


def kill(pid):
    with suppress(ProcessLookupError):
        os.kill(pid, 9)
    wait_for_exit(pid)
