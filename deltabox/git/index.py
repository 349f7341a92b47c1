"""git's index: what it stages, how two differ, and writing a plain one."""

import hashlib
import struct
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from deltabox.git.tree_reader import Side, Unsupported
from deltabox.text import printable
from deltabox_fs.git.directories import is_dot_git
from deltabox_fs.git.index import ID_BYTES, STAGE, STAT_BYTES, is_intent_to_add, read_index
from deltabox_fs.paths import ancestors, join

_MODE = slice(24, 28)
_DIRECTORY, _GITLINK = 0o40000, 0o160000
_MODES = (0o100644, 0o100755, 0o120000, _GITLINK, _DIRECTORY)

# One path's entries, as in the file but without the name: one, or up to three if it is unmerged.
Stages = tuple[bytes, ...]


class Entry(NamedTuple):
    ctime_ns: int
    mode: int
    size: int
    id: bytes  # in hex
    stage: int
    intent_to_add: bool
    mtime_ns: int

    @staticmethod
    def of(raw: bytes, object_format: str) -> "Entry":
        words, width = struct.unpack_from(">10I", raw), ID_BYTES[object_format]
        return Entry(
            words[0] * 10**9 + words[1],
            words[6],
            words[9],
            raw[STAT_BYTES : STAT_BYTES + width].hex().encode(),
            (raw[STAT_BYTES + width] & STAGE) >> 4,
            is_intent_to_add(raw, width),
            words[2] * 10**9 + words[3],
        )

    @property
    def needs_object(self) -> bool:
        return self.mode != _GITLINK and not self.intent_to_add


class Index(NamedTuple):
    object_format: str
    entries: dict[bytes, Stages]
    cache_tree: bytes = b""
    mtime_ns: int = 0

    @staticmethod
    def read(side: Side, private: bytes, object_format: str) -> "Index":
        path = private + b"/index"
        data, version = side.read(path), side.look(path)
        if data is None or version is None:
            return Index(object_format, {})
        width = ID_BYTES[object_format]
        try:
            rows, extensions = read_index(data, width, lambda name: side.read(join(private, name)))
        except ValueError as error:
            raise Unsupported(f"{printable(path)} cannot be read: {error}") from None
        entries: dict[bytes, Stages] = {}
        for name, raw in rows:
            entries[name] = (*entries[name][-2:], raw) if name in entries else (raw,)
        return Index(object_format, entries, extensions.get(b"TREE", b""), version.mtime_ns)

    def differences(self, other: "Index") -> dict[bytes, tuple[Stages, Stages]]:
        """The paths staged differently. Cached stat data does not count."""
        paths = {path for path, _ in self.entries.items() ^ other.entries.items()}
        pairs = ((p, self.entries.get(p, ()), other.entries.get(p, ())) for p in sorted(paths))
        return {path: (old, new) for path, old, new in pairs if meaning(old) != meaning(new)}

    def with_staged(self, staged: Mapping[bytes, Stages]) -> bytes:
        """The file for this index with some paths staged anew.

        Their stat data is blanked, so git looks at those files again rather than trust a session.
        """
        # git distrusts an entry as new as its index. This file is newer, so those are blanked too.
        recent = struct.pack(">I", self.mtime_ns // 10**9 & 0xFFFFFFFF)
        rows = [
            (name, _blanked(raw) if name in staged or raw[8:12] >= recent else raw)
            for name, stages in sorted({**self.entries, **staged}.items())
            for raw in stages
        ]
        width = ID_BYTES[self.object_format]
        extended = any(len(raw) > STAT_BYTES + width + 2 for _, raw in rows)
        parts = [struct.pack(">4sII", b"DIRC", 3 if extended else 2, len(rows))]
        parts += [raw + name + bytes(8 - (len(raw) + len(name)) % 8) for name, raw in rows]
        if self.cache_tree:
            outdated = {b""}.union(*(ancestors(path + b"/") for path in staged))
            tree = b"".join(_invalidated(self.cache_tree, outdated, width))
            parts.append(struct.pack(">4sI", b"TREE", len(tree)) + tree)
        if any(name.endswith(b"/") for name, _ in rows):
            parts.append(struct.pack(">4sI", b"sdir", 0))
        body = b"".join(parts)
        return body + hashlib.new(self.object_format, body, usedforsecurity=False).digest()


def meaning(stages: Stages) -> tuple[bytes, ...]:
    return tuple(raw[_MODE] + raw[STAT_BYTES:] for raw in stages)


def check_entry(path: bytes, entry: Entry) -> None:
    """Refuse what `git add` would: an entry that a checkout could write outside the work tree."""
    parts = (path.removesuffix(b"/") if entry.mode == _DIRECTORY else path).split(b"/")
    if entry.mode not in _MODES or any(p in (b"", b".", b"..") or is_dot_git(p) for p in parts):
        raise Unsupported(f"the index has an entry that git would refuse: {printable(path)}")


def same_tree(a: bytes, b: bytes, object_format: str) -> bool:
    """Whether two index files agree, if that shows without parsing them. False if in doubt.

    A refresh rewrites stat data in place and leaves the cached tree valid, as nothing else does.
    """
    if a == b:
        return True
    width = ID_BYTES[object_format]
    start = a.rfind(b"TREE")
    root_size = a[start + 9 : start + 30].partition(b" ")[0]
    return (
        start > 0
        and a[:12] == b[:12]
        and a[start:-width] == b[start:-width]
        and root_size == b"%d" % int.from_bytes(a[8:12])
        and start + 8 + int.from_bytes(a[start + 4 : start + 8]) == len(a) - width
    )


def _blanked(raw: bytes) -> bytes:
    return bytes(_MODE.start) + raw[_MODE] + bytes(STAT_BYTES - _MODE.stop) + raw[STAT_BYTES:]


def _invalidated(tree: bytes, outdated: set[bytes], width: int) -> Iterator[bytes]:
    """The records of a cached tree, with the named directories marked as unknown."""
    at = 0
    prefixes = [b""]  # one for each record still expected
    while prefixes:
        name_end = tree.index(0, at)
        line_end = tree.index(b"\n", name_end) + 1
        name = tree[at:name_end]
        size, subtrees = map(int, tree[name_end + 1 : line_end].split())
        end = line_end + (width if size >= 0 else 0)
        path = prefixes.pop() + name
        yield b"%s\0-1 %d\n" % (name, subtrees) if path in outdated else tree[at:end]
        prefixes += [path + b"/" if path else b""] * subtrees
        at = end
