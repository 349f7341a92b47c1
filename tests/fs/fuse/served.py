"""A mounted rig whose server a test can question, starve of watches and kill."""

import json
import os
import signal
import socket
import traceback
from pathlib import Path

import trio

from deltabox_fs.fuse.server import Server
from tests.fs.contract.mounted import mount_privately
from tests.fs.rig import Rig


async def _serve(config, fd, channel):
    server, requests = Server(config), trio.socket.from_stdlib_socket(channel)
    async with trio.open_nursery() as nursery:
        await nursery.start(server.serve, fd)
        while method := (await requests.recv(64)).decode():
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
        return [Path(f"/proc/{self.server}/root{self.root}/mount/0")]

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
                trio.run(_serve, self.config, mount_privately(self.root / "mount"), theirs)
            except BaseException:
                traceback.print_exc()
            finally:
                os._exit(1)
        theirs.close()
