"""A rig for the `fuse` view. The mount is private to a child process, and goes with it."""

import ctypes
import os
import signal
import socket
import traceback
from pathlib import Path

import trio

from deltabox_fs.fuse.server import Server
from tests.fs.rig import Rig

CLONE_NEWNS = 0x20000
MS_REC_PRIVATE = 0x4000 | 0x40000


def mount_privately(mountpoint):
    libc = ctypes.CDLL(None, use_errno=True)
    fd = os.open("/dev/fuse", os.O_RDWR)
    options = f"fd={fd},rootmode=40000,user_id=0,group_id=0,default_permissions"
    if (
        libc.unshare(CLONE_NEWNS)
        or libc.mount(None, b"/", None, ctypes.c_ulong(MS_REC_PRIVATE), None)
        or libc.mount(b"deltabox", bytes(mountpoint), b"fuse", ctypes.c_ulong(0), options.encode())
    ):
        raise OSError(ctypes.get_errno(), "cannot mount")
    return fd


async def serve(config, fd, channel):
    server, requests = Server(config), trio.socket.from_stdlib_socket(channel)
    async with trio.open_nursery() as nursery:
        await nursery.start(server.serve, fd)
        while await requests.recv(1):
            await server.refresh()
            await requests.send(b".")
        os._exit(0)


class MountedRig(Rig):
    server = None

    def trees(self):
        mountpoint = self.root / "mount"
        if self.server is None:
            mountpoint.mkdir(exist_ok=True)
            self._start_server(mountpoint)
        self._channel.send(b".")
        assert self._channel.recv(1), "the server has died"
        top = Path(f"/proc/{self.server}/root{mountpoint}")
        return [top / str(n) for n in range(1 + len(self.config.outside_roots))]

    def _start_server(self, mountpoint):
        self._channel, theirs = socket.socketpair()
        self._channel.settimeout(60)
        self.server = os.fork()
        if self.server == 0:
            try:
                self._channel.close()
                trio.run(serve, self.config, mount_privately(mountpoint), theirs)
            except BaseException:
                traceback.print_exc()
            finally:
                os._exit(1)
        theirs.close()

    def close(self):
        super().close()
        if self.server is not None:
            os.kill(self.server, signal.SIGKILL)
            os.waitpid(self.server, 0)
            self._channel.close()
            self.server = None
