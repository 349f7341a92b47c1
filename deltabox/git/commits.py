"""Reading git commits, and making them: every one that deltabox makes or replays is made here."""

import hashlib
import os
import zlib
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

from deltabox.errors import DeltaboxError
from deltabox.git.host import HostGit
from deltabox.git.scratch_repository import ScratchRepository, lines
from deltabox_fs.git import Unsupported

_SIGNATURES = (b"gpgsig", b"gpgsig-sha256")
_NOBODY = b"deltabox <> 0 +0000"


class Commit(NamedTuple):
    """A git commit, parsed. An identity is `NAME <EMAIL> TIME ZONE`."""

    id: bytes
    tree: bytes
    parents: tuple[bytes, ...]
    message: bytes
    author: bytes | None = None
    committer: bytes | None = None
    encoding: bytes | None = None
    is_signed: bool = False

    @property
    def subject(self) -> bytes:
        return self.message.lstrip().partition(b"\n")[0]


def read_commits(git: ScratchRepository, ids: Sequence[bytes]) -> list[Commit]:
    answer, at, found = git.run("cat-file", "--batch", text=lines(ids)), 0, []
    for name in ids:
        end = answer.index(b"\n", at)
        _, kind, *size = answer[at:end].split()
        if kind != b"commit":
            raise Unsupported(f"the commit {name.decode()} is missing")
        at = end + 1 + int(size[0]) + 1
        head, _, message = answer[end + 1 : at - 1].partition(b"\n\n")
        rows = [line.partition(b" ")[::2] for line in head.split(b"\n")]
        fields = dict(reversed(rows))
        parents = tuple(value for key, value in rows if key == b"parent")
        author, committer, encoding = map(fields.get, (b"author", b"committer", b"encoding"))
        is_signed = any(key in fields for key in _SIGNATURES)
        tree = fields.get(b"tree", b"")
        found.append(Commit(name, tree, parents, message, author, committer, encoding, is_signed))
    return found


class Committer:
    """Makes commits in a scratch repository, with the person's identity and signature."""

    def __init__(self, git: ScratchRepository, host: HostGit, object_format: str) -> None:
        self._git, self._host, self._format = git, host, object_format

    @property
    def signs(self) -> bool:
        """Whether the person's config asks for signed commits."""
        return self.settings.get(b"commit.gpgsign", b"").lower() in (b"true", b"yes", b"on", b"1")

    def commit(
        self, tree: bytes, parents: Sequence[bytes], message: bytes, like: Commit | None = None
    ) -> bytes:
        """Make a commit. It has the author and the encoding of `like`, or else is the person's."""
        known = self.settings
        author = like.author if like else known.get(b"GIT_AUTHOR_IDENT")
        committer = known.get(b"GIT_COMMITTER_IDENT") or (like and like.committer)
        if not author or not committer:
            raise DeltaboxError(
                "deltabox has to make a git commit, and git does not know who you are",
                "Nothing was published. Set user.name and user.email with `git config`.",
            )
        encoding = like and like.encoding
        if self.signs:
            return self._signed(tree, parents, message, author, encoding or b"UTF-8")
        more = [b"encoding " + encoding] if encoding else []
        return self._write(tree, parents, message, author, committer, *more)

    def scaffold(self, tree: bytes, parents: Sequence[bytes]) -> bytes:
        """A commit that only tells git's merge what to compare, and is never published."""
        return self._write(tree, parents, b"", _NOBODY, _NOBODY)

    @cached_property
    def settings(self) -> dict[bytes, bytes]:
        """The person's config, and the identities that git makes of it. A bare key is true."""
        try:
            listing = self._host.run("var", "-l", work_tree=self._git.directory + b"/empty")
        except Unsupported as problem:
            raise _failed("git's configuration cannot be read", problem) from None
        rows = (line.partition(b"=") for line in listing.splitlines())
        found = {key: value if equals else b"true" for key, equals, value in rows}
        # Where `git commit` would refuse, this listing has a guess from the host's name.
        given = {b"user.email", b"committer.email"} & found.keys()
        if not given and not {b"EMAIL", b"GIT_COMMITTER_EMAIL"} & os.environb.keys():
            try:
                self._host.run("var", "GIT_AUTHOR_IDENT", work_tree=self._git.directory + b"/empty")
            except Unsupported:
                return {key: value for key, value in found.items() if not key.endswith(b"_IDENT")}
        return found

    def _write(
        self,
        tree: bytes,
        parents: Sequence[bytes],
        message: bytes,
        author: bytes,
        committer: bytes,
        *more: bytes,
    ) -> bytes:
        """Write the object directly: a run of git for each would be most of a replay's time."""
        head = [b"tree " + tree, *(b"parent " + parent for parent in parents)]
        body = lines([*head, b"author " + author, b"committer " + committer, *more, b""]) + message
        data = b"commit %d\0%s" % (len(body), body)
        name = hashlib.new(self._format, data, usedforsecurity=False).hexdigest().encode()
        os.makedirs(b"%s/%s" % (self._git.objects, name[:2]), exist_ok=True)
        path = b"%s/%s/%s" % (self._git.objects, name[:2], name[2:])
        with suppress(FileExistsError), open(path, "xb") as file:
            file.write(zlib.compress(data))
        return name

    def _signed(
        self, tree: bytes, parents: Sequence[bytes], message: bytes, author: bytes, encoding: bytes
    ) -> bytes:
        name, _, rest = author.partition(b"<")
        email, _, date = rest.partition(b"> ")
        try:
            return self._host.run(
                *(b"commit-tree", b"-S", tree, *(word for p in parents for word in (b"-p", p))),
                text=message,
                work_tree=self._git.directory + b"/empty",
                objects=self._git.objects,
                settings=[b"i18n.commitEncoding=" + encoding],
                variables={
                    b"GIT_AUTHOR_NAME": name.strip(),
                    b"GIT_AUTHOR_EMAIL": email,
                    b"GIT_AUTHOR_DATE": b"@" + date,
                },
            ).strip()
        except Unsupported as problem:
            raise _failed("a git commit could not be signed", problem) from None


def _failed(what: str, problem: Unsupported) -> DeltaboxError:
    return DeltaboxError(
        f"{what}: {problem}", "Nothing was published. Make `git commit` work, then try again."
    )
