"""A scratch repository, in which nothing that a session or a project wrote can configure git.

The git directory is deltabox's own: it has no hooks, no remotes, no attributes, and config written
here. The system's and the user's config are off. Other repositories appear only as object stores.
"""

import os
from collections.abc import Iterable, Sequence
from contextlib import ExitStack

from deltabox.policy.host import git_program
from deltabox.text import printable
from deltabox_fs.git import Unsupported

TIMEOUT_SECONDS = 1800
_CONFIG = """\
[core]
repositoryformatversion = 1
bare = true
commitGraph = false
multiPackIndex = false
fsync = none
[pack]
useBitmaps = false
writeReverseIndex = false
[protocol]
allow = never
"""


class ScratchRepository:
    """A bare repository of deltabox's own, which borrows the objects in `stores`."""

    def __init__(
        self, project: bytes, directory: bytes, object_format: str, stores: Sequence[bytes] = ()
    ) -> None:
        self._program = git_program(project)
        self.directory = directory
        self.objects = directory + b"/objects"
        for name in b"", b"/refs", b"/objects", b"/objects/info", b"/objects/pack":
            os.mkdir(directory + name, 0o700)
        extension = "" if object_format == "sha1" else "[extensions]\nobjectformat = sha256\n"
        self.write(b"config", (_CONFIG + extension).encode())
        self.write(b"HEAD", b"ref: refs/heads/none\n")
        self.borrow(stores)

    def borrow(self, stores: Sequence[bytes]) -> None:
        """Add these object stores as alternates.

        From now on a command that writes objects may touch the times of those in `stores`.
        """
        # A line of this file cannot hold every path, but it can name a link to any.
        for number, store in enumerate(stores):
            os.symlink(store, b"%s/store%d" % (self.directory, number))
        self.write(b"objects/info/alternates", lines(b"../store%d" % n for n in range(len(stores))))

    def write(self, name: bytes, content: bytes) -> None:
        with open(self.directory + b"/" + name, "wb") as file:
            file.write(content)

    def run(
        self,
        *arguments: str | bytes,
        text: bytes = b"",
        source: bytes | None = None,
        into: bytes | None = None,
    ) -> bytes:
        """Run git in the repository.

        Returns its output, unless that goes `into` a file. It reads `text`, or `source`.
        """
        import subprocess

        environment = {
            "PATH": os.defpath,
            "GIT_DIR": ".",
            "GIT_CONFIG_NOSYSTEM": "1",
            "GIT_ATTR_NOSYSTEM": "1",
            "LC_ALL": "C",
        }
        with ExitStack() as files:
            try:
                done = subprocess.run(
                    [self._program, *arguments],
                    cwd=self.directory,
                    env=environment,
                    input=None if source else text,
                    stdin=files.enter_context(open(source, "rb")) if source else None,
                    stdout=files.enter_context(open(into, "wb")) if into else subprocess.PIPE,
                    stderr=subprocess.PIPE,
                    timeout=TIMEOUT_SECONDS,
                )
            except FileNotFoundError:
                raise Unsupported("git is not on PATH") from None
            except subprocess.TimeoutExpired:
                raise Unsupported(f"git {arguments[0]!s} took over {TIMEOUT_SECONDS} s") from None
        if done.returncode:
            complaint = printable(done.stderr.strip().rpartition(b"\n")[2][:300])
            raise Unsupported(f"git {arguments[0]!s} failed: {complaint}")
        return done.stdout or b""

    def types(self, ids: Iterable[bytes]) -> dict[bytes, bytes]:
        """The type of each of these objects that exists."""
        answer = self.run("cat-file", "--batch-check", "--buffer", text=lines(ids))
        rows = (line.split() for line in answer.splitlines())
        return {row[0]: row[1] for row in rows if len(row) == 3}


def lines(items: Iterable[bytes]) -> bytes:
    return b"".join(item + b"\n" for item in items)
