"""Rewriting files that name the view's path, where that is not the project's own.

A venv's scripts, an editable install and an absolute symlink would all point into a session that
is about to go away. Text and links are rewritten; what cannot be is held back.
"""

import os
import re
from collections.abc import Sequence
from io import BytesIO

from deltabox.changes.scratch import Scratch
from deltabox.changes.survey import Surveyor
from deltabox.results import HeldBack
from deltabox.store.log import Step
from deltabox.store.stage import Staging
from deltabox_fs.content import CHUNK
from deltabox_fs.version import Kind, Version, open_version

MAX_REWRITE_BYTES = 32 << 20


class NotRewritable(Exception):
    """A file cannot be rewritten. The argument says why, as a phrase."""


def relocate_steps(
    steps: dict[bytes, Step], surveyor: Surveyor, staging: Staging
) -> list[HeldBack]:
    """Rewrite the steps that name a view's path. Removes and returns those that cannot be."""
    relocator = Relocator(surveyor.workspace.aliases, surveyor.scratch)
    held_back = []
    for path, step in list(steps.items()):
        try:
            if step.after and (after := relocator.relocate(step.after)):
                steps[path] = step._replace(after=staging.add(after))
        except NotRewritable as why:
            del steps[path]
            detail = f"it holds the session's own path, and {why}"
            held_back.append(HeldBack(os.fsdecode(path), "view_path", detail))
    return held_back


class Relocator:
    """Replaces each alias with its real path, in files and symlinks."""

    def __init__(self, aliases: Sequence[tuple[bytes, bytes]], scratch: Scratch) -> None:
        self._real = dict(aliases)
        self._scratch = scratch
        longest_first = sorted(self._real, key=len, reverse=True)
        self._overlap = len(longest_first[0])
        # `/view/0` is not a mention of the view in `/view/01` or `/view/0.bak`.
        self._mention = re.compile(
            b"(?:%s)(?![\\w-]|\\.\\w)" % b"|".join(map(re.escape, longest_first))
        )

    def relocate(self, version: Version) -> Version | None:
        """The version with real paths in it, or None if it names no view. Raises NotRewritable."""
        if version.target is not None:
            target = self._substitute(version.target)
            return None if target == version.target else version._replace(target=target)
        if version.kind is not Kind.FILE or not self._may_mention(version):
            return None
        if version.size > MAX_REWRITE_BYTES:
            raise NotRewritable(f"is over {MAX_REWRITE_BYTES >> 20} MiB")
        output = self._scratch.name()
        changed = False
        with open(output, "xb") as file, open_version(version) as source:
            for number, line in enumerate(BytesIO(source.read())):
                if b"\0" in line:
                    raise NotRewritable("is binary")
                rewritten = self._substitute(line)
                if number == 0 and line[:2] == b"#!" and len(rewritten.split()) > len(line.split()):
                    raise NotRewritable("starts with a #! line, which cannot hold a space")
                changed |= rewritten != line
                file.write(rewritten)
        if not changed:
            return None
        return self._scratch.version(output, like=version)._replace(mtime_ns=version.mtime_ns)

    def _substitute(self, text: bytes) -> bytes:
        return self._mention.sub(lambda match: self._real[match[0]], text)

    def _may_mention(self, version: Version) -> bool:
        tail = b""
        with open_version(version) as file:
            while chunk := file.read(CHUNK // 8):
                window = tail + chunk
                if any(alias in window for alias in self._real):
                    return True
                tail = window[-self._overlap :]
        return False
