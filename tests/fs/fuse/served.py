"""A rig for the `fuse` view, whose server a test can question and kill.

The mount is private to the server's process, and goes with it.
"""

import ctypes
import json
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


def _mount_privately(mountpoint):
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


async def _serve(config, fd, channel):
    server, requests = Server(config), trio.socket.from_stdlib_socket(channel)
    async with trio.open_nursery() as nursery:
        await nursery.start(server.serve, fd)
        while method := (await requests.recv(64)).decode():
            if method.startswith("evict "):
                directory, _, name = method.removeprefix("evict ").encode().rpartition(b"/")
                bindings = server._mount.bindings
                bindings.notifications.drop_entry(bindings.nodes.find(directory), name)
                method = "refresh"
            result = await server.refresh() if method == "refresh" else getattr(server, method)()
            await requests.send(json.dumps(result, default=os.fsdecode).encode())
        os._exit(0)


class ServedRig(Rig):
    server = None
    overrides = ()  # of the ViewConfig

    @property
    def config(self):
        return super().config._replace(**dict(self.overrides))

    @property
    def top(self):
        """The session's project, as a command that starts now finds it."""
        return self.trees()[0]

    def trees(self):
        self.ask("refresh")
        top = Path(f"/proc/{self.server}/root{self.root}/mount")
        return [top / os.fsdecode(name) for name in self.config.root_names.values()]

    def ask(self, method):
        if self.server is None:
            self._start_server()
        self._channel.send(method.encode())
        return json.loads(self._channel.recv(1 << 16))

    def forwarded_by(self, script):
        """How many of a script's requests reached Python."""
        before = self.ask("request_counts")[1]
        self.sh(script)
        return self.ask("request_counts")[1] - before

    def kill(self):
        if self.server is not None:
            os.kill(self.server, signal.SIGKILL)
            os.waitpid(self.server, 0)
            self._channel.close()
            self.server = None

    def close(self):
        super().close()
        self.kill()

    def _start_server(self):
        (self.root / "mount").mkdir(exist_ok=True)
        self._channel, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self._channel.settimeout(60)
        self.server = os.fork()
        if self.server == 0:
            try:
                self._channel.close()
                trio.run(_serve, self.config, _mount_privately(self.root / "mount"), theirs)
            except BaseException:
                traceback.print_exc()
            finally:
                os._exit(1)
        theirs.close()
