"""Aliases: the paths at which a session's commands see things that really lie elsewhere."""

import os
import re
from collections.abc import Mapping
from typing import NamedTuple

from deltabox.errors import StateError
from deltabox.policy import tools
from deltabox.state.files import load_json, save_json
from deltabox.state.layout import SessionPaths

_RECORD = "relocated.json"
# What may come before a whole path: nothing of another, a compiler's flag, or a URL's scheme.
_STARTS_A_PATH = re.compile(rb"(?:^|[^\w./-]|(?<![\w.])-[A-Za-z]+|://|:-)\Z")


class Record(NamedTuple):
    """A session's aliases and relocated files. It only grows, so it holds for checkpoints too."""

    # The real path of each alias that its files may name: its own, those of the session that it
    # is a fork of, and those that it had before the host or the state directory changed.
    aliases: dict[str, str]
    # For each relocated file, the digest of each original by its mode, size and mtime, since the
    # project may lose the bytes. For each link, the original of each target.
    originals: dict[str, dict[str, str]]

    def save(self, session: SessionPaths) -> None:
        save_json(session.file(_RECORD), self._asdict())


def load_record(session: SessionPaths) -> Record:
    try:
        return Record(**load_json(session.file(_RECORD)))
    except (FileNotFoundError, StateError, TypeError):  # relocation finds its files again
        return Record({}, {})


def remember(session: SessionPaths, aliases: Mapping[str, str], origin: SessionPaths) -> Record:
    """Give a session the record of `origin`, which may be itself, with these aliases added."""
    known = load_record(origin)
    record = known._replace(aliases={**known.aliases, **aliases})
    if record.aliases and (record != known or origin != session):
        record.save(session)
    return record


def due_marker(session: SessionPaths) -> str:
    """It exists if the view has been updated since it was last relocated."""
    return session.file("relocated.due")


def as_bytes(aliases: Mapping[str, str]) -> dict[bytes, bytes]:
    return {os.fsencode(alias): os.fsencode(real) for alias, real in aliases.items()}


def with_escaped(aliases: Mapping[bytes, bytes]) -> dict[bytes, bytes]:
    """Adds a spelling of each alias for each way of escaping a space, if its real path has one."""
    escaped = {
        (b"/." * n + b"/").join(alias.rsplit(b"/", 1)): real.replace(b" ", space)
        for alias, real in aliases.items()
        for n, space in enumerate(tools.ESCAPED_SPACES, 1)
        if b" " in real
    }
    return {**escaped, **aliases}


class Substitution:
    """Replaces paths in text. With `whole`, not where one is the tail of a longer path."""

    def __init__(self, replacements: Mapping[bytes, bytes], *, whole: bool = False) -> None:
        self.replacements, self._whole = replacements, whole
        either = b"|".join(map(re.escape, sorted(replacements, key=len, reverse=True)))
        # `/view/0` is not a mention of the view in `/view/01` or `/view/0.bak`.
        self._mention = re.compile(b"(?:%s)(?![\\w\x80-\xff-]|\\.\\w)" % (either or b"(?!)"))

    def __call__(self, text: bytes) -> bytes:
        return self._mention.sub(self._replace, text)

    def _replace(self, match: re.Match[bytes]) -> bytes:
        before = match.string[max(match.start() - 20, 0) : match.start()]
        is_tail = self._whole and not _STARTS_A_PATH.search(before)
        return match[0] if is_tail else self.replacements[match[0]]
