"""The self-test's steps for what only a Mac can show."""

import os
import shlex
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

from deltabox.errors import DeltaboxError

# Each prints its name if it works.
_PYTHON = """
import ctypes, os, sys
libc, size = ctypes.CDLL(None), ctypes.c_size_t(1 << 20)
name, found = (ctypes.c_int * 3)(1, 49, int(sys.argv[1])), ctypes.create_string_buffer(size.value)
if libc.sysctl(name, 3, found, ctypes.byref(size), None, 0) == 0:
    print("procargs")
if (semaphores := libc.semget(0, 1, 0o1600)) >= 0 and libc.semctl(semaphores, 0, 0) == 0:
    print("semaphores")
"""
_TEMPORARY_FILES = "/bin/zsh -fc 'cat <<END\nhere\nEND'; rm \"$(/usr/bin/mktemp -t deltabox)\""
_TOOLS = """
cd "$TMPDIR" && /usr/bin/git init -q tools && cd tools
echo 'int main(void) { return 0; }' > a.c && /usr/bin/make -s a && ./a && /usr/bin/python3 -c pass
"""
_ROOTS = "/System/Library/Keychains/SystemRootCertificates.keychain"
_SECURITY = "/usr/bin/security"
# It leaves its parent, its process group and its environment.
_ESCAPE = """
env -i /bin/bash -c 'set -m; for i in {1..60}; do echo >> beat; /bin/sleep 0.05; done &' >&- 2>&-
until [ -s beat ]; do /bin/sleep 0.05; done
"""


def expect(condition: object, otherwise: str) -> None:
    if not condition:
        raise DeltaboxError(otherwise)


class MacSteps:
    """`sh` runs a script in the session, which can read this Python. `commit` publishes it."""

    def __init__(self, root: Path, sh: Callable[[str], str], commit: Callable[[], object]) -> None:
        self._root, self._sh, self._commit = root, sh, commit

    def steps(self) -> dict[str, Callable[[], str]]:
        return {
            "processes": self.processes,
            "leftovers": self.leftovers,
            "inside": self.inside,
            "tools": self.tools,
            "keychain": self.keychain,
            "files": self.files,
        }

    def processes(self) -> str:
        python = shlex.join([os.path.realpath(sys.executable), "-Ic", _PYTHON, str(os.getpid())])
        worked = self._sh(python).split()
        expect("procargs" not in worked, "a command read another process's environment")
        expect("semaphores" in worked, "a command could not make a System V semaphore")
        return "other processes' arguments are closed, and System V semaphores work"

    def leftovers(self) -> str:
        self._sh(_ESCAPE)
        before = self._sh("wc -c < beat")
        time.sleep(0.3)
        expect(self._sh("wc -c < beat; rm beat") == before, "a process outlived its command")
        return "a detached process ends with its command"

    def inside(self) -> str:
        said = self._sh("deltabox status; /bin/bash -lc 'deltabox diff'")
        expect("running" in said, f"`deltabox status` in the session said {said!r}")
        return "a command reaches its own session's socket"

    def tools(self) -> str:
        self._sh(f"{_TEMPORARY_FILES}; ls .. ../.. >/dev/null")
        if subprocess.run(["/usr/bin/xcode-select", "-p"], capture_output=True).returncode:
            return "zsh and mktemp work; the command line tools are not installed"
        self._sh(_TOOLS)
        return "zsh, mktemp, git, cc, make and python3 work"

    def keychain(self) -> str:
        roots = self._sh(f"{_SECURITY} find-certificate -a -p {_ROOTS}")
        expect("BEGIN CERTIFICATE" in roots, "a command could not read the roots of trust")
        file, item = str(self._root.parent / "made-up.keychain"), ("-s", "deltabox-self-test")
        try:
            _security("create-keychain", "-p", "made-up", file)
            _security("add-generic-password", "-A", "-a", "nobody", *item, "-w", "MADE-UP", file)
            find = shlex.join([_SECURITY, "find-generic-password", *item, "-w", file])
            expect("MADE-UP" not in self._sh(f"{find} || true"), "a command read a keychain's item")
        finally:
            subprocess.run([_SECURITY, "delete-keychain", file], capture_output=True)
        return "TLS has its roots of trust, and a keychain's items are closed"

    def files(self) -> str:
        self._sh("echo data | dd of=Sparse.txt bs=1048576 seek=4 2>&1")
        self._commit()
        self._sh("mv Sparse.txt aside && mv aside sparse.txt")
        self._commit()
        names = [name for name in os.listdir(self._root) if name.lower() == "sparse.txt"]
        expect(names == ["sparse.txt"], f"after a change of case, the project holds {names}")
        content = (self._root / "sparse.txt").read_bytes()
        expect(content == bytes(4 << 20) + b"data\n", "a sparse file arrived with other bytes")
        return "a sparse file, and a rename that changes only case, reach the project"


def _security(*words: str) -> None:
    done = subprocess.run([_SECURITY, *words], capture_output=True, text=True)
    expect(done.returncode == 0, f"`security {words[0]}` failed outside: {done.stderr.strip()}")
