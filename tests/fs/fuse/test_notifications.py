"""A notice can wait, unkillably, for a command that is itself waiting for the server."""

import ctypes
import os
import select
import signal
import subprocess
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from deltabox_fs.fuse import notifications
from deltabox_fs.fuse.operations import Handlers
from tests.support.background import wait_for_exit

MNT_FORCE = 1


class Gate:
    """Holds a forked server at one place."""

    def __init__(self, stack):
        self._reached, self._opened = os.pipe(), os.pipe()
        for fd in (*self._reached, *self._opened):
            stack.callback(os.close, fd)

    def before(self, function):
        def held(*arguments):
            os.write(self._reached[1], b".")
            os.read(self._opened[0], 1)
            function(*arguments)
            os.write(self._reached[1], b".")

        return held

    def wait(self):
        os.read(self._reached[0], 1)

    def is_passed(self):
        return bool(select.select([self._reached[0]], [], [], 0.001)[0])

    def open(self):
        os.write(self._opened[1], b".")


@contextmanager
def aborted_afterwards(rig):
    """Were the kernel to hang, only this would free it."""
    namespace = os.open(f"/proc/{rig.server}/ns/mnt", os.O_RDONLY)
    try:
        yield
    finally:
        if (child := os.fork()) == 0:
            libc = ctypes.CDLL(None)
            os._exit(libc.setns(namespace, 0) or libc.umount2(bytes(rig.root / "mount"), MNT_FORCE))
        os.waitpid(child, 0)
        os.close(namespace)


def has_a_thread_in_a_lock(pid):
    return any(") D " in path.read_text() for path in Path(f"/proc/{pid}/task").glob("*/stat"))


@pytest.mark.parametrize(
    ("edit", "script", "handler"),
    [("rm d/old", "ln d/a d/b", "link"), ("touch d/a", "cat d/a", "read")],
    ids=["a directory's lock", "a page's lock"],
)
def test_a_server_killed_while_a_notice_waits_frees_the_view_and_leaves_nothing_unkillable(
    rig, monkeypatch, edit, script, handler
):
    with ExitStack() as stack:
        notice, request = Gate(stack), Gate(stack)
        monkeypatch.setattr(notifications, "_apart", notice.before(notifications._apart))
        monkeypatch.setattr(Handlers, handler, request.before(getattr(Handlers, handler)))
        rig.overrides = {"ignored": lambda view: lambda directory: True}
        rig.start({"d/a": "one", "d/old": ""})
        rig.sh("printf two >d/new; chmod 600 d/a; ls d")  # the fast path reads no borrowed file
        top = rig.top
        stack.enter_context(aborted_afterwards(rig))
        rig.host(edit)
        notice.wait()
        command = subprocess.Popen(script.split(), cwd=top, stderr=subprocess.DEVNULL)
        request.wait()
        notice.open()
        while not (has_a_thread_in_a_lock(rig.server) or notice.is_passed()):
            pass
        os.kill(rig.server, signal.SIGKILL)
        assert rig.text(b"d/new") == "two"
        command.kill()
        command.wait(20)
        wait_for_exit(rig.server)
