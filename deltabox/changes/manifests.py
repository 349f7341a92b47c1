"""Merging manifests by their entries, where a merge by lines gives up.

Two dependencies that are added to one list lie on adjacent lines, which git calls a conflict.
"""

import json
import re
from collections.abc import Callable, Mapping, MutableMapping, Sequence
from typing import Any

from deltabox.changes.merge import Unmergeable

_ABSENT = object()


def merge_entries(
    name: bytes, base: bytes, ours: bytes, theirs: bytes, *, prefer_ours: bool
) -> bytes:
    """`theirs`, in its own layout, with the entries that `ours` changed. Raises Unmergeable."""
    merge = _FORMATS.get(name.rpartition(b".")[2])
    if merge is None:
        raise Unmergeable("its format is not known")
    try:
        texts = [side.decode("utf-8-sig") for side in (base, ours, theirs)]
        merged = merge(texts[0], texts[1], texts[2], _Entries(prefer_ours))
    except (ValueError, RecursionError) as error:
        raise Unmergeable(f"one side cannot be read: {error}") from None
    return re.sub(r"\r?\n", "\r\n" if "\r\n" in texts[2] else "\n", merged).encode()


class _Entries:
    def __init__(self, prefer_ours: bool) -> None:
        self._prefer_ours = prefer_ours

    def merge(self, base: Any, ours: Any, theirs: Any) -> Any:
        """The merged value. A table or a list of `theirs` is changed in place, to keep its look."""
        if ours in (base, theirs):
            return theirs
        if isinstance(ours, Mapping) and isinstance(theirs, MutableMapping):
            return self._table(base if isinstance(base, Mapping) else {}, ours, theirs)
        if theirs == base:
            return ours
        was = [] if base is _ABSENT else base
        if all(isinstance(side, list) for side in (was, ours, theirs)):
            return self._list(was, ours, theirs)
        return self._contested(ours)

    def _contested(self, ours: Any) -> Any:
        if not self._prefer_ours:
            raise Unmergeable("both sides changed the same entry")
        return ours

    def _table(self, base: Mapping[str, Any], ours: Mapping[str, Any], theirs: Any) -> Any:
        was_sorted = type(theirs) is dict and all([*s] == sorted(s) for s in (ours, theirs))
        for key in [*ours, *(key for key in base if key not in ours)]:
            sides = [side.get(key, _ABSENT) for side in (base, ours, theirs)]
            if (merged := self.merge(*sides)) is _ABSENT:
                theirs.pop(key, None)
            elif merged is not sides[2]:
                theirs[key] = merged
        return dict(sorted(theirs.items())) if was_sorted else theirs

    def _list(self, base: Sequence[Any], ours: Sequence[Any], theirs: Any) -> Any:
        """Merge lists of requirements, such as "six>=1.16", by the names that they begin with."""
        sides = [{_name_of(item): item for item in side} for side in (base, ours, theirs)]
        if [*map(len, sides)] != [len(base), len(ours), len(theirs)] or any(
            None in s for s in sides
        ):
            return self._contested(ours)
        merged = self._table(sides[0], sides[1], dict(sides[2]))
        for at, name in reversed(list(enumerate(sides[2]))):
            if name not in merged:
                del theirs[at]
            elif merged[name] != theirs[at]:
                theirs[at] = merged[name]
        for at, item in enumerate(merged.values()):
            if item not in theirs:
                theirs.insert(at, item)
        return theirs


def _name_of(item: object) -> Any:
    if not isinstance(item, str):
        return None
    return re.split(r"[\s<>=!~;@\[]", item)[0].lower() + item.partition(";")[2]


def _json(base: str, ours: str, theirs: str, entries: _Entries) -> str:
    merged = entries.merge(json.loads(base or "{}"), json.loads(ours), json.loads(theirs))
    indent = re.search(r"\n([ \t]+)", theirs)
    ending = theirs[len(theirs.rstrip()) :]
    return json.dumps(merged, indent=indent[1] if indent else None, ensure_ascii=False) + ending


def _toml(base: str, ours: str, theirs: str, entries: _Entries) -> str:
    import tomlkit

    return tomlkit.dumps(entries.merge(*map(tomlkit.parse, (base, ours, theirs))))


def _go_mod(base: str, ours: str, theirs: str, entries: _Entries) -> str:
    """Merge the requirements, and each other line as a whole. `go mod tidy` lays them out again."""
    merged = entries.merge(*map(_go_entries, (base, ours, theirs)))
    lines = sorted(merged.values(), key=lambda line: line.split()[0] not in ("module", "//"))
    return "".join(f"{line}\n" for line in lines)


def _go_entries(text: str) -> dict[str, str]:
    entries, block = {}, ""
    for line in filter(None, map(str.strip, text.splitlines())):
        if line.endswith("(") or line == ")":
            block = line[:-1].strip()
            continue
        line = line if line.startswith("//") else f"{block} {line}".strip()
        verb, *words = line.split()
        once = {"module": 0, "go": 0, "toolchain": 0, "require": 1}.get(verb)
        entries[line if once is None else " ".join([verb, *words[:once]])] = line
    return entries


_FORMATS: dict[bytes, Callable[[str, str, str, _Entries], str]] = {
    b"json": _json,
    b"toml": _toml,
    b"mod": _go_mod,
}
