"""Refs and reflogs in git's files format."""

import re
from functools import cached_property

from deltabox.git.tree_reader import Side, Unsupported
from deltabox.text import printable

SYMBOLIC = b"ref: "
STASH = b"refs/stash"
_MAX_HOPS = 5
_OBJECT_ID = re.compile(rb"[0-9a-f]{40}|[0-9a-f]{64}")
_BAD_NAME = re.compile(rb"[\0- ~^:?*\[\\\x7f]|\.\.|@\{|//|/\.|\.lock(/|\Z)|[./]\Z")
_REFLOG_LINE = re.compile(
    rb"^[0-9a-f]{40,64} [0-9a-f]{40,64} [^\0\n>]*> \d{1,20} [-+]\d{4}[^\0\n]*\n", re.MULTILINE
)

# A ref's value is an object id in hex, or `ref: ` and the name of another ref.
Value = bytes | None


def is_name(name: bytes) -> bool:
    return name.startswith(b"refs/") and not _BAD_NAME.search(name)


def is_id(value: Value) -> bool:
    return value is not None and bool(_OBJECT_ID.fullmatch(value) and value.strip(b"0"))


def target(value: Value) -> bytes | None:
    """The ref that a symbolic value names."""
    return value[len(SYMBOLIC) :] if value and value.startswith(SYMBOLIC) else None


class Refs:
    """One side's refs in the common directory of one repository."""

    def __init__(self, side: Side, common: bytes) -> None:
        self._side, self._common = side, common

    @cached_property
    def packed(self) -> dict[bytes, bytes]:
        found = {}
        for line in (self._side.read(self._common + b"/packed-refs") or b"").splitlines():
            if not line.startswith((b"#", b"^")):
                value, _, name = line.partition(b" ")
                if not is_id(value) or not is_name(name):
                    raise Unsupported(f"{printable(self._common)}/packed-refs is damaged")
                found[name] = value
        return found

    def value(self, name: bytes) -> Value:
        return self._loose(self._common + b"/" + name) or self.packed.get(name)

    def head(self, private: bytes) -> Value:
        return self._loose(private + b"/HEAD")

    def resolve(self, value: Value, overrides: dict[bytes, Value] | None = None) -> Value:
        """The object id that a value leads to, None for an unborn branch."""
        for _ in range(_MAX_HOPS):
            name = target(value)
            if name is None:
                return value
            value = overrides[name] if overrides and name in overrides else self.value(name)
        return None

    @cached_property
    def names(self) -> set[bytes]:
        paths = self._side.below(self._common + b"/refs")
        loose = (p[len(self._common) + 1 :] for p in paths if not self._side.is_directory(p))
        return {name for name in loose if is_name(name)} | self.packed.keys()

    def tips(self) -> set[bytes]:
        """The objects that the refs name. A damaged ref is passed over."""
        values = (
            (self._side.read(self._common + b"/" + name) or self.packed.get(name, b"")).rstrip()
            for name in self.names
        )
        return {value for value in values if is_id(value)}

    def packed_without(self, names: set[bytes]) -> bytes:
        """The content of packed-refs once these refs are deleted."""
        kept, dropping = [], False
        for line in (self._side.read(self._common + b"/packed-refs") or b"").splitlines(True):
            if not line.startswith(b"^"):  # that kind of line belongs to the tag before it
                dropping = line.rstrip(b"\n").partition(b" ")[2] in names
            if not dropping:
                kept.append(line)
        return b"".join(kept)

    def _loose(self, path: bytes) -> Value:
        content = self._side.read(path)
        if content is None:
            return None
        value = content.rstrip()
        if not is_id(value) and not is_name(target(value) or b""):
            raise Unsupported(f"{printable(path)} holds neither an object id nor a ref's name")
        return value


def reflog(side: Side, path: bytes) -> list[bytes]:
    """The well-formed lines, oldest first."""
    return _REFLOG_LINE.findall(side.read(path) or b"")


def logged_ids(line: bytes) -> list[bytes]:
    """The value before an entry, and after it."""
    return line.split(b" ", 2)[:2]


def logged_time(line: bytes) -> int:
    return int(line.partition(b"> ")[2].partition(b" ")[0])


def entries_not_in(lines: list[bytes], others: list[bytes]) -> list[bytes]:
    # Dropping an entry rewrites the first field of the next one, so that field identifies nothing.
    known = {line.partition(b" ")[2] for line in others}
    return [line for line in lines if line.partition(b" ")[2] not in known]
