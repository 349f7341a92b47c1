"""The directory at which the host sees a live session's tree: a mirror, or else the tree itself."""

import json
import os
import subprocess
import sys
from contextlib import ExitStack, closing, suppress

import trio

from deltabox.client import run_directory
from deltabox.errors import DeltaboxError, UnavailableError
from deltabox.helper.live_session import LiveSession
from deltabox.mirror.git_files import GitFiles
from deltabox.mirror.set_aside import SetAside
from deltabox.mirror.trees import Trees
from deltabox.text import printable
from deltabox_fs.git.directories import inside_roots
from deltabox_fs.git.frozen import GIT, git_directory
from deltabox_fs.version import Stale
from deltabox_isolation.confinement import FuseMount
from deltabox_isolation.errors import FuseUnavailableError

_LOOK_SECONDS = 0.25


class HostPath:
    """It lasts until `close`, and a marker makes the session's next helper open it again."""

    def __init__(self, live: LiveSession) -> None:
        self._live = live
        self._project = os.fsencode(live.session.project.root)
        self._path: str | None = None
        self._resources = ExitStack()
        self._server: subprocess.Popen[bytes] | None = None
        self._aside: SetAside | None = None
        self._git_directories = {GIT, *filter(None, live.trees), *inside_roots(self._project)}
        self._turn = trio.Lock()

    async def open(self) -> list[str]:
        """The path, then what the person should be told."""
        async with self._turn:
            if self._server and self._server.poll() is not None:
                self.release()
            if self._path is None:
                try:
                    self._path = await self._open()
                except BaseException:
                    self.release()
                    raise
                run_directory.touch(run_directory.shown_marker(self._live.session))
        await self._live.refresh()
        if self._aside is None:
            return [self._path]
        await self.after_command()
        moved = ", ".join(map(printable, self._aside.paths))
        return [
            self._path,
            "without FUSE this is the session's own tree: its git hooks and config are moved aside"
            f" until 'deltabox path --close'{': ' * bool(moved)}{moved}",
        ]

    async def close(self) -> None:
        async with self._turn:
            with suppress(FileNotFoundError):
                os.unlink(run_directory.shown_marker(self._live.session))
            if self._aside:
                self._aside.put_back()
            self.release()

    def release(self) -> None:
        self._path = self._server = self._aside = None
        self._resources.close()

    async def after_command(self) -> None:
        """Look in all git directories, since the command may have made new ones."""
        if self._aside:
            with suppress(OSError, Stale, DeltaboxError):
                self._git_directories |= await trio.to_thread.run_sync(self._changed_directories)
        if self._aside:
            self._aside.disarm(self._git_directories)

    async def watch(self) -> None:
        while True:
            await trio.sleep(_LOOK_SECONDS)
            if self._aside:
                self._aside.disarm(self._git_directories)

    def _changed_directories(self) -> set[bytes]:
        with closing(self._live.open_view()) as view:
            return {git for change in view.changes() if (git := git_directory(change.path))}

    async def _open(self) -> str:
        live, roots, seen = self._live, {}, {}
        for root, source in live.trees.items():
            own = os.fsdecode(root or self._project)
            roots[root] = await live.sandbox.open_view(os.fsdecode(source), own)
            self._resources.callback(os.close, roots[root])
            seen[root] = os.fsencode(live.moved.get(own, own))
        try:
            return await self._mirror(roots, seen)
        except FuseUnavailableError as error:
            if live.record.backend.served:
                raise UnavailableError(
                    f"the session's tree cannot be shown on the host: {error.message}", error.hint
                ) from None
        git = GitFiles(self._project, trees := Trees(roots), seen, live.trees)
        self._aside = SetAside(self._project, trees, git, live.session.file("set-aside"))
        return os.fsdecode(live.trees[b""])

    async def _mirror(self, roots: dict[bytes, int], seen: dict[bytes, bytes]) -> str:
        if sys.platform != "linux":
            raise FuseUnavailableError("FUSE needs Linux")
        from deltabox_isolation.linux.fuse import HostMount, clear_mountpoint

        session = self._live.session
        # Not in the session's directory, which is measured and removed as a whole.
        name = f"{session.name}-{os.path.basename(session.project.directory)[:8]}"
        clear_mountpoint(top := os.path.join(session.project.state, "paths", name))
        self._resources.callback(_remove_directory, top)
        mount = HostMount(FuseMount(top, options=()), session.file("run", "mirror.lock"))
        self._resources.callback(mount.close)
        shown = {
            r: f"{top}/{os.path.basename(os.fsdecode(at))}" for r, at in self._live.trees.items()
        }
        each = [(os.fsdecode(r), fd, os.fsdecode(seen[r]), shown[r]) for r, fd in roots.items()]
        arguments = json.dumps([mount.fd, session.project.root, each])
        try:
            server = self._server = subprocess.Popen(
                [sys.executable, "-E", "-P", "-m", "deltabox.mirror.server", arguments],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                pass_fds=[mount.fd, *roots.values()],
                cwd="/",
            )
        finally:
            os.close(mount.fd)
        self._resources.callback(_end, server)
        assert server.stdout
        await trio.lowlevel.wait_readable(server.stdout)
        if not server.stdout.readline():
            raise FuseUnavailableError(
                "the mirror did not start", "See run/helper.log in the session."
            )
        return shown[b""]


def _end(server: "subprocess.Popen[bytes]") -> None:
    """It is not waited for, since it may be waiting for this process to answer for the view."""
    server.kill()
    for stream in (server.stdin, server.stdout):
        assert stream
        stream.close()


def _remove_directory(path: str) -> None:
    with suppress(OSError):
        os.rmdir(path)
