"""Refs in git's reftable format, which git itself reads and writes in a scratch git directory.

A *stack* is a `reftable` directory: tables that never change, and a list of them. The common
directory has one, and so has each linked work tree, for its HEAD.
"""

import os
import re
import subprocess
from collections.abc import Mapping

from deltabox_fs.git import Unsupported
from deltabox_fs.git.refs import SYMBOLIC

HEAD_STUB = b"ref: refs/heads/.invalid\n"  # the file HEAD, which only marks a git directory
TIMEOUT_SECONDS = 300
_CONFIG = """\
[core]
repositoryformatversion = 1
bare = true
commitGraph = false
multiPackIndex = false
fsync = none
logAllRefUpdates = false
[extensions]
refStorage = reftable
objectFormat = {}
"""
_LOG_ENTRY = re.compile(rb"(?m)^([0-9a-f]+) ([^\0\n]*)\0[^\0\n]*@\{(\d+ [-+]\d{4})\}\0(.*)")


class ReftableGit:
    """A git that sees only the stacks that are put in `directory`, and the store `objects`.

    A work tree is named by its private directory within the common one: `worktrees/NAME`, or empty.
    """

    def __init__(self, program: str, directory: bytes, object_format: str, objects: bytes) -> None:
        self._program, self._directory, self._objects = program, directory, objects
        os.makedirs(directory + b"/refs", 0o700)
        self._write(b"config", _CONFIG.format(object_format).encode())
        self._write(b"HEAD", HEAD_STUB)

    def stack(self, tree: bytes) -> bytes:
        """The path at which the caller is to put a work tree's stack."""
        if tree:
            os.makedirs(os.path.join(self._directory, tree), exist_ok=True)
            self._write(tree + b"/HEAD", HEAD_STUB)
            self._write(tree + b"/commondir", b"../..\n")
        return os.path.join(self._directory, tree, b"reftable")

    def values(self, tree: bytes) -> dict[bytes, bytes]:
        """Each ref that a work tree sees, with HEAD and others such as CHERRY_PICK_HEAD."""
        fields = "--format=%(refname) %(objectname) %(symref)"
        rows = self.run(tree, "for-each-ref", "--include-root-refs", fields).splitlines()
        values = {
            name: SYMBOLIC + target if target else value
            for name, value, target in (row.split(b" ") for row in rows)
        }
        if b"HEAD" not in values:  # its branch has no commit yet, or the stack is new
            branch = self.run(tree, "symbolic-ref", "--quiet", "HEAD", may_deny=True).strip()
            values |= {b"HEAD": SYMBOLIC + branch} if branch else {}
        return values

    def log(self, tree: bytes, name: bytes) -> list[bytes]:
        """A reflog as the lines of the files format. Entries for missing commits are left out."""
        fields = "--format=%H %gn <%ge>%x00%gD%x00%gs"
        listing = self.run(tree, "log", "-g", "--ignore-missing", "--date=raw", fields, name, "--")
        lines, old = [], b""
        for new, who, when, message in reversed(_LOG_ENTRY.findall(listing)):
            lines.append(b"%s %s %s %s\t%s\n" % (old or b"0" * len(new), new, who, when, message))
            old = new
        return lines

    def run(
        self,
        tree: bytes,
        *arguments: str | bytes,
        text: bytes = b"",
        environment: Mapping[bytes, bytes] = {},
        may_deny: bool = False,
    ) -> bytes:
        """git's output. With `may_deny`, status 1 is no failure. Raises Unsupported."""
        own = {
            b"GIT_DIR": os.path.join(self._directory, tree),
            b"GIT_OBJECT_DIRECTORY": self._objects,
            b"GIT_CONFIG_NOSYSTEM": b"1",
            b"LC_ALL": b"C",
        }
        try:
            done = subprocess.run(
                [self._program, *arguments],
                cwd=self._directory,
                env={**own, **environment},
                input=text,
                capture_output=True,
                timeout=TIMEOUT_SECONDS,
            )
        except (FileNotFoundError, subprocess.TimeoutExpired):
            raise Unsupported("its refs need git, which is not on PATH or took too long") from None
        if b"refstorage" in done.stderr:
            raise Unsupported(f"reftable needs git 2.45 or later, and {self._program} is older")
        if done.returncode not in (0, may_deny):
            complaint = ascii(done.stderr.decode(errors="replace").strip()[-300:])
            raise Unsupported(f"git {arguments[0]!s} failed on its reftable: {complaint}")
        return done.stdout

    def _write(self, name: bytes, content: bytes) -> None:
        with open(self._directory + b"/" + name, "wb") as file:
            file.write(content)
