"""The macOS sandbox: every command is started through `sandbox-exec`."""

import ctypes
import os
import resource
import shutil
import zlib
from collections.abc import Iterator
from contextlib import suppress

from deltabox_isolation import system
from deltabox_isolation.confinement import Confinement
from deltabox_isolation.darwin.profile import SANDBOX_EXEC, render_profile
from deltabox_isolation.errors import FuseUnavailableError, IsolationError
from deltabox_isolation.gaps import Gap
from deltabox_isolation.layout import in_place, lay_out
from deltabox_isolation.process import Command, Entry, Launcher, Process
from deltabox_isolation.sandbox import Sandbox

OLDEST_MACOS, _OLDEST_DARWIN = 13, 22
# The user's data, temporary and cache directories, by their numbers for `confstr`.
_USER_DIRECTORIES = (65536, 65537, 65538)
_NO_REMEDY = "macOS has no way to give this; a Linux virtual machine has."


def _is_sandboxed() -> bool:
    return bool(ctypes.CDLL("/usr/lib/libSystem.B.dylib").sandbox_check(os.getpid(), None, 0) == 1)


def refuse_unusable() -> None:
    host = os.uname()
    if host.sysname == "Darwin" and int(host.release.partition(".")[0]) < _OLDEST_DARWIN:
        raise IsolationError(
            f"deltabox needs macOS {OLDEST_MACOS} or later", "Update macOS. No work is lost."
        )
    if not os.access(SANDBOX_EXEC, os.X_OK):
        raise IsolationError(f"{SANDBOX_EXEC} is missing, so writes cannot be confined", _NO_REMEDY)
    if _is_sandboxed():
        raise IsolationError(
            "deltabox is itself inside a sandbox, and macOS sandboxes do not nest",
            "Run it from a plain terminal, or turn off the sandbox of the program that started it.",
        )


class SeatbeltSandbox(Sandbox):
    def __init__(self, confinement: Confinement) -> None:
        super().__init__(confinement)
        self.gaps = _gaps(confinement)

    def _open(self) -> None:
        refuse_unusable()
        self._reconsider()
        # Apple's tools ask the system for these, and ignore TMPDIR. The system appends the suffix.
        self._suffix = f"deltabox-{zlib.crc32(os.fsencode(self.confinement.directory)):08x}"
        self._own = [os.path.join(top, self._suffix) for top in _user_directories()]
        for directory in self._own:
            os.makedirs(directory, 0o700, exist_ok=True)
            self._cleanup.callback(shutil.rmtree, directory, ignore_errors=True)

    def _reconsider(self) -> None:
        self.gaps = _gaps(self.confinement)
        network = self.confinement.network
        if self.confinement.fuse:
            raise FuseUnavailableError("the fuse view needs Linux", "Use `--view clone`.")
        if network.mode != "open" and network.publish:
            message = "on macOS a session has no loopback of its own to publish from"
            raise IsolationError(message, "Use `--network open`.")

    async def _build(self) -> Entry:
        confinement = self.confinement._replace(write=(*self.confinement.write, *self._own))
        secrets = (*system.DARWIN_SECRETS, os.path.expanduser("~/Library/Keychains"))
        layout = lay_out(confinement, system.DARWIN_READ, secrets, deny_missing=True)
        ports = self._allowed_ports() or ()
        files = confinement.limits.max_open_files
        self._profile = render_profile(in_place(layout), confinement.network.mode, ports)
        return Entry(
            wrapper=self._profile.wrapper(),
            rlimits=() if files is None else ((resource.RLIMIT_NOFILE, files),),
            env=(("DIRHELPER_USER_DIR_SUFFIX", self._suffix),),
        )

    def spawn(self, command: Command, launcher: Launcher) -> Process:
        wrapper = self._profile.wrapper(f"deltabox.{os.urandom(8).hex()}")
        return Process(self._entry._replace(wrapper=wrapper), command, launcher)


def _user_directories() -> Iterator[str]:
    for number in _USER_DIRECTORIES:
        with suppress(OSError):  # an account that has never logged in may have none
            yield from filter(None, [os.confstr(number)])


def _gaps(confinement: Confinement) -> tuple[Gap, ...]:
    return tuple(Gap(*gap, _NO_REMEDY) for gap in _lacking(confinement))


def _lacking(confinement: Confinement) -> Iterator[tuple[str, str]]:
    yield "namespaces", "the view is not at the project's own path, and /tmp cannot be used"
    yield "shared-memory", "shared memory is the host's"
    yield "terminals", "commands can open your other terminals"
    if confinement.network.mode != "open":
        yield "loopback", "the session has no loopback, so it cannot run local servers"
    if confinement.limits.max_processes is not None:
        yield "process-limit", "max_processes is not enforced"
    if confinement.limits.max_memory_bytes is not None:
        yield "memory-limit", "max_memory_bytes is not enforced"
    # Seatbelt does their work, so their absence is news only to a policy that asks for them.
    for name in ("landlock", "seccomp"):
        if name in confinement.require:
            yield name, "it exists only on Linux"
