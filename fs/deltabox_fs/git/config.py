"""Reading a git config file as data, and setting keys in it.

A key is `section.name` or `section.subsection.name`, lower case but for the subsection. No include
is followed. dulwich's parser takes 21 ms to import, and it writes a file back without its comments.
"""

import re
from collections.abc import Mapping
from typing import NamedTuple

from deltabox_fs.git import MAX_CONFIG_BYTES, Unsupported

INCLUDE_KEY = re.compile(rb"include\.path|includeif\..*\.path", re.DOTALL)
Values = tuple[bytes, ...]

_TOKEN = re.compile(
    rb"""[ \t\r]*(?:
        \n | [#;][^\n]* | \Z
      | \[(?P<section>[A-Za-z0-9.-]+)(?:[ \t]+"(?P<subsection>(?:[^"\\\n]|\\.)*)")?\]
      | (?P<name>[A-Za-z][A-Za-z0-9-]*)[ \t\r]*
        (?:=(?P<value>(?:[^"\\\n#;]|\\\r?\n|\\.|"(?:[^"\\\n]|\\\r?\n|\\.)*")*)(?:[#;][^\n]*)?)?
        (?:\n|\Z)
    )""",
    re.VERBOSE,
)
_VALUE_PART = re.compile(rb'\\\r?\n|\\.|"|[ \t\r]+|[^\\" \t\r]+')
_UNESCAPED = {b"\\n": b"\n", b"\\t": b"\t", b"\\b": b"\b", b'\\"': b'"', b"\\\\": b"\\"}
_ESCAPED = {plain: escape for escape, plain in _UNESCAPED.items()}


class _Setting(NamedTuple):
    key: bytes
    value: bytes
    start: int
    end: int


class Config:
    """The values in one config file. Raises Unsupported if it cannot be parsed."""

    def __init__(self, content: bytes | None) -> None:
        self._content = (content or b"").removeprefix(b"\xef\xbb\xbf")
        self._section_ends: dict[bytes, int] = {}
        self._settings = self._parse()
        grouped: dict[bytes, list[bytes]] = {}
        for setting in self._settings:
            grouped.setdefault(setting.key, []).append(setting.value)
        self.values: dict[bytes, Values] = {key: tuple(found) for key, found in grouped.items()}

    def get(self, key: bytes) -> Values:
        return self.values.get(key, ())

    def last(self, key: bytes, default: bytes = b"") -> bytes:
        return self.values.get(key, (default,))[-1]

    def is_true(self, key: bytes) -> bool:
        return self.last(key).lower() in (b"true", b"yes", b"on", b"1")

    @property
    def object_format(self) -> str:
        """The hash by which the repository names objects."""
        name = self.last(b"extensions.objectformat", b"sha1").lower()
        if name not in (b"sha1", b"sha256"):
            raise Unsupported("the repository's object format is unknown")
        return name.decode()

    def with_values(self, changes: Mapping[bytes, Values]) -> bytes:
        """The file with these keys set anew, and every other line as it was."""
        added: dict[bytes, bytes] = {}
        for key, values in changes.items():
            section, _, name = key.rpartition(b".")
            lines = b"".join(b"\t%s = %s\n" % (name, _quoted(value)) for value in values)
            added[section] = added.get(section, b"") + lines
        splices = [(s.start, s.end, b"") for s in self._settings if s.key in changes]
        for section, lines in added.items():
            end = self._section_ends.get(section)
            if lines and end is not None:
                splices.append((end, end, lines))
        splices.sort()
        size = len(self._content)
        splices += [
            (size, size, _header(section) + lines)
            for section, lines in added.items()
            if lines and section not in self._section_ends
        ]
        result, at = bytearray(), 0
        for start, end, lines in splices:
            result += self._content[at:start]
            if result and not result.endswith(b"\n"):
                result += b"\n"
            result += lines
            at = end
        return bytes(result) + self._content[at:]

    def _parse(self) -> list[_Setting]:
        content = self._content
        if len(content) > MAX_CONFIG_BYTES or b"\0" in content:
            raise Unsupported("a git config file is too large, or is not text")
        settings, section, at = [], b"", 0
        while at < len(content):
            token = _TOKEN.match(content, at)
            if token is None or (token["name"] and not section):
                line = content.count(b"\n", 0, at) + 1
                raise Unsupported(f"line {line} of a git config file cannot be read")
            if token["section"]:
                section = token["section"].lower()
                if token["subsection"] is not None:
                    section += b"." + re.sub(rb"\\(.)", rb"\1", token["subsection"])
            elif token["name"]:
                value = b"true" if token["value"] is None else _unquoted(token["value"])
                key = section + b"." + token["name"].lower()
                settings.append(_Setting(key, value, at, token.end()))
                self._section_ends[section] = token.end()
            at = token.end()
        return settings


def _unquoted(raw: bytes) -> bytes:
    value, blanks, quoted = bytearray(), b"", False
    for part in _VALUE_PART.findall(raw):
        if part.isspace() and not quoted:
            blanks += b" " * len(part) if value else b""
            continue
        value += blanks
        blanks = b""
        if part == b'"':
            quoted = not quoted
        elif part in _UNESCAPED:
            value += _UNESCAPED[part]
        elif not part.startswith(b"\\"):
            value += part
        elif not part.endswith(b"\n"):
            raise Unsupported("a git config file has an escape that git does not know")
    return bytes(value)


def _quoted(value: bytes) -> bytes:
    escaped = re.sub(rb'[\n\t\x08"\\]', lambda match: _ESCAPED[match[0]], value)
    return b'"%s"' % escaped if re.search(rb"[\s#;]", value) else escaped


def _header(section: bytes) -> bytes:
    name, dot, subsection = section.partition(b".")
    if not dot:
        return b"[%s]\n" % name
    return b'[%s "%s"]\n' % (name, re.sub(rb'["\\]', rb"\\\g<0>", subsection))
