"""Rewriting, at a commit, the session's files that name an alias, such as the view's own path.

A venv's scripts, an editable install and an absolute symlink would all point into a session that
is about to go away. They get the real path; what cannot be rewritten is held back.
"""

import mmap
import os
from collections.abc import Iterator, Mapping

from deltabox.changes.aliases import Substitution, with_escaped
from deltabox.changes.elf import library_paths
from deltabox.changes.scratch import Scratch
from deltabox.changes.survey import Surveyor
from deltabox.policy import tools
from deltabox.results import HeldBack
from deltabox.store.log import Step
from deltabox.store.stage import Staging
from deltabox.text import printable
from deltabox_fs.content import CHUNK, copy_out
from deltabox_fs.paths import ancestors, enclosing, join
from deltabox_fs.version import Kind, Version, open_version
from deltabox_fs.view import View

MAX_REWRITE_BYTES = 32 << 20  # of text


class NotRewritable(Exception):
    """A file cannot be rewritten. The argument says why, as a phrase."""


def relocate_steps(
    steps: dict[bytes, Step], surveyor: Surveyor, staging: Staging
) -> list[HeldBack]:
    """Rewrite the steps that name an alias. Removes and returns those that cannot be."""
    workspace = surveyor.workspace
    relocator = Relocator(dict(workspace.aliases), surveyor.scratch)
    view, target = workspace.view, workspace.target
    has_space = b" " in target and any(real == target for _, real in workspace.aliases)
    refused: dict[bytes, str] = {}
    rewritten: dict[bytes, Version] = {}
    for path, step in steps.items():
        try:
            if has_space and path.endswith(tools.SPLIT_AT_SPACES) and _build_of(view, path):
                raise NotRewritable("would split the project's at its space")
            if step.after and (after := relocator.relocate(step.after)):
                rewritten[path] = after
        except NotRewritable as why:
            if (build := _build_of(view, path)) is None:
                refused[path] = f"it holds the session's own path, and {why}"
            else:
                detail = f"it is one build with {printable(path)}, which holds the session's own"
                refused.setdefault(build, f"{detail} path, and {why}")
    for path in list(steps):
        if refused and enclosing(path, refused) is not None:
            del steps[path]
        elif path in rewritten:
            steps[path] = steps[path]._replace(after=staging.add(rewritten[path]))
    return [HeldBack(os.fsdecode(path), "view_path", why) for path, why in refused.items()]


def _build_of(view: View, path: bytes) -> bytes | None:
    """The directory of the build that a file is part of. One among its sources does not count."""
    for directory in filter(None, ancestors(path)):
        names = set(view.names(directory))
        if names & tools.BUILD_MARKERS and not view.look(join(directory, tools.SOURCE_MARKER)):
            return directory
    return None


class Relocator:
    """Replaces each alias with its real path, in files and symlinks."""

    def __init__(self, aliases: Mapping[bytes, bytes], scratch: Scratch) -> None:
        self._aliases, self._scratch = aliases, scratch
        self._substitute = Substitution(with_escaped(aliases))

    def relocate(self, version: Version) -> Version | None:
        """The version with real paths in it, or None if it names no view. Raises NotRewritable."""
        if version.target is not None:
            target = self._substitute(version.target)
            return None if target == version.target else version._replace(target=target)
        if version.kind is not Kind.FILE or not self._may_mention(version):
            return None
        output = self._scratch.name()
        copy_out(version, output)
        with open(output, "r+b") as file, mmap.mmap(file.fileno(), 0) as content:
            if content.find(b"\0") >= 0:
                self._patch(content)
            elif len(content) > MAX_REWRITE_BYTES:
                raise NotRewritable(f"is over {MAX_REWRITE_BYTES >> 20} MiB")
            elif (text := self._rewritten(content[:])) == content[:]:
                return None
            else:
                file.write(text)
                file.truncate()
        return self._scratch.version(output, like=version)._replace(mtime_ns=version.mtime_ns)

    def _rewritten(self, text: bytes) -> bytes:
        line = text.partition(b"\n")[0]
        if line[:2] == b"#!" and len(self._substitute(line).split()) > len(line.split()):
            raise NotRewritable("starts with a #! line, which cannot hold a space")
        return self._substitute(text)

    def _patch(self, content: mmap.mmap) -> None:
        """Put real paths into a binary. More slashes in front keep every offset as it was."""
        found = list(self._mentions(content))
        if not content[:32].startswith(tools.PATCHABLE) or any(
            len(self._aliases[alias]) > len(alias) for _, alias in found
        ):
            flags = (flag for sign, flag in tools.PATH_FLAGS if content.find(sign) >= 0)
            advice = "".join(f"; {flag} keeps that out of a program" for flag in [*flags][:1])
            raise NotRewritable(f"is binary{advice}")
        # Tools compare these, so they get no padding. Each ends where it did, since the linker
        # lets another string share its tail.
        for start, end, move in library_paths(content):
            if len(exact := self._substitute(content[start:end])) < end - start:
                content[start:end] = exact.rjust(end - start, b"\0")
                move(end - start - len(exact))
        for at, alias in list(self._mentions(content)):
            content[at : at + len(alias)] = self._aliases[alias].rjust(len(alias), b"/")

    def _mentions(self, content: mmap.mmap) -> Iterator[tuple[int, bytes]]:
        # Go and Rust end no string with a NUL, so whatever follows an alias, it counts.
        for alias in self._aliases:
            at = -1
            while (at := content.find(alias, at + 1)) >= 0:
                yield at, alias

    def _may_mention(self, version: Version) -> bool:
        tail, aliases = b"", self._substitute.replacements
        with open_version(version) as file:
            while chunk := file.read(CHUNK // 8):
                window = tail + chunk
                if any(alias in window for alias in aliases):
                    return True
                tail = window[-max(map(len, aliases)) :]
        return False
