"""A made-up home, project and state, and real sandboxes over them, with no session around them.

This reaches what the command line cannot: older Landlock ABIs, any layout, a stand-in resolver.
"""

import ctypes
import os
import pickle
import resource
import socket
import struct
import subprocess
import sys
import tempfile
import traceback
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import trio

from deltabox_isolation.confinement import Bind, Confinement
from deltabox_isolation.errors import IsolationError
from deltabox_isolation.linux import ruleset, syscalls
from deltabox_isolation.linux.host import ABI_REFER
from deltabox_isolation.linux.sandboxes import InPlaceSandbox, NamespaceSandbox
from tests.support.box import ORDINARY_ID
from tests.support.facilities import require, require_root
from tests.support.trees import remove_tree, write_files

_libc = ctypes.CDLL(None, use_errno=True)
_CAPABILITY_VERSION = 0x20080522


class Route(NamedTuple):
    root: bool = False
    namespaces: bool = True
    abi: int | None = None  # use no more of Landlock than this ABI has


class World:
    def __init__(self, route):
        if route.root:
            require_root()
        require(ruleset.kernel_abi() >= (route.abi or ABI_REFER), "a newer Landlock")
        self.route = route
        self.user = ORDINARY_ID if os.geteuid() == 0 and not route.root else None
        self.root = Path(tempfile.mkdtemp(prefix="world-")).resolve()
        self.home = self.root / "home"
        self.project = self.home / "my project, too"
        self.state = self.home / "state"
        self.write(
            {
                "home/notes": "private",
                "home/my project, too/file": "real",
                "home/state/view/file": "view",
                "home/state/other/file": "a sibling's",
            }
        )
        for name in ("home", "tmp"):
            (self.state / name).mkdir()

    def write(self, files):
        write_files(self.root, files)

    def confinement(self, *, read=(), write=(), deny=(), sockets=(), binds=(), **more):
        return Confinement(
            str(self.state / "sandbox"),
            read=(sys.prefix, sys.base_prefix, sys.executable, *map(str, read)),
            write=tuple(map(str, write)),
            deny=(str(self.state), *map(str, deny)),
            sockets=tuple(map(str, sockets)),
            binds=(
                Bind(str(self.state / "view"), str(self.project), view=True),
                Bind(str(self.state / "home"), str(self.home)),
                Bind(str(self.state / "tmp"), "/tmp"),
                *binds,
            ),
            **more,
        )

    @contextmanager
    def sandbox(self, *, names=None, **wishes):
        """`names` is all that the proxy can resolve: `{name: [address]}`."""
        confinement = self.confinement(**wishes)
        if self.user:
            subprocess.run(["chown", "-hR", f"{self.user}:{self.user}", self.root], check=True)
        ours, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        if (helper := os.fork()) == 0:
            try:
                ours.close()
                self.become_user()
                _help(self.route, confinement, names or {}, theirs, str(self.project))
            except BaseException:
                traceback.print_exc()
            finally:
                os._exit(0)
        theirs.close()
        entered = None
        try:
            data, fds, _, _ = socket.recv_fds(ours, 1 << 16, 16)
            if isinstance(answer := pickle.loads(data), IsolationError):
                raise answer
            yield (entered := Entered(self, helper, fds, *answer))
        finally:
            if entered:
                entered.close()
            ours.shutdown(socket.SHUT_RDWR)
            ours.close()
            os.waitpid(helper, 0)

    def become_user(self):
        if self.user:
            os.setgroups([])
            os.setgid(self.user)
            os.setuid(self.user)

    def close(self):
        remove_tree(self.root)


def _help(route, confinement, names, test, project):
    async def resolve(name):
        return names.get(name, [])

    async def main(sandbox):
        entry = await sandbox.build()
        fds = [*entry.namespaces, *([] if entry.ruleset is None else [entry.ruleset])]
        places = [sandbox.locate(path) for path in (project, os.path.dirname(project), "/tmp")]
        socket.send_fds(test, [pickle.dumps((entry, sandbox.gaps, sandbox.traffic, *places))], fds)
        async with trio.open_nursery() as nursery:
            nursery.start_soon(sandbox.serve, resolve)
            await trio.lowlevel.wait_readable(test)
            nursery.cancel_scope.cancel()

    abi = ruleset.kernel_abi() if route.abi is None else route.abi
    if route.namespaces:
        sandbox = NamespaceSandbox(confinement, abi)
    else:
        sandbox = InPlaceSandbox(confinement, abi, "by the test")
    try:
        trio.run(main, sandbox.open())
    except* IsolationError as errors:
        test.send(pickle.dumps(errors.exceptions[0]))
    finally:
        sandbox.close()


class Entered:
    """Starts commands by following `Entry`'s steps to the letter."""

    def __init__(self, world, helper, fds, entry, gaps, traffic, project, home, tmp):
        self.helper, self.traffic, self.project = helper, traffic, project
        self.gaps = {gap.id for gap in gaps}
        self.env = {"PATH": os.environ["PATH"], "HOME": home, "TMPDIR": tmp, **dict(entry.env)}
        self._world, self._entry, self._fds, self._started = world, entry, fds, []

    def start(self, *argv, env=None, **options):
        streams = {"stdin": -1, "stdout": -1, "stderr": subprocess.STDOUT, **options}
        process = subprocess.Popen(
            argv, env={**self.env, **(env or {})}, text=True, preexec_fn=self._enter, **streams
        )
        self._started.append(process)
        return process

    def run(self, *argv, **options):
        process = self.start(*argv, **options)
        output = process.communicate(timeout=120)[0]
        return subprocess.CompletedProcess(argv, process.returncode, output)

    def sh(self, script, *arguments, **options):
        done = self.run("sh", "-ec", script, "sh", *arguments, **options)
        assert done.returncode == 0, done.stdout
        return done.stdout

    def can(self, script, *arguments):
        return self.run("sh", "-ec", script, "sh", *arguments).returncode == 0

    def python(self, code, *arguments):
        return self.sh('exec "$@"', sys.executable, "-ISc", code, *map(str, arguments)).strip()

    def error_of(self, statement, *arguments):
        """The name of the errno with which a Python statement fails, or "" if it does not."""
        return self.python(
            f"import errno, os, socket, sys\ntry: {statement}\n"
            "except OSError as error: print(errno.errorcode[error.errno])",
            *arguments,
        )

    def close(self):
        for process in self._started:
            if process.returncode is None:
                process.communicate(timeout=60)  # each ends when its input does
        for fd in self._fds:
            os.close(fd)

    def _enter(self):
        entry = self._entry
        self._world.become_user()
        for fd in self._fds[: len(entry.namespaces)]:
            assert _libc.setns(fd, 0) == 0
        if child := os.fork():
            os.closerange(0, 1 << 20)
            os._exit(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) & 0xFF)
        os.setpgid(0, 0)
        os.chdir(self.project)
        for kind, value in entry.rlimits:
            resource.setrlimit(kind, (value, value))
        syscalls.prctl(syscalls.PR_SET_NO_NEW_PRIVS, 1)
        assert _libc.capset(struct.pack("II", _CAPABILITY_VERSION, 0), bytes(24)) == 0
        if entry.ruleset is not None:
            for fd, rights in enumerate(
                (entry.stream_read, entry.stream_write, entry.stream_write)
            ):
                _libc.syscall(445, self._fds[-1], 1, struct.pack("=Qi", rights, fd), 0)
            syscalls.syscall("landlock_restrict_self", self._fds[-1], 0)
        syscalls.seccomp(entry.seccomp)
