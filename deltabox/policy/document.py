"""The parser of policy files: checked values with their lines, and hints for common mistakes."""

import os
import re
import tomllib
import unicodedata
from collections.abc import Iterator
from typing import Any

from deltabox.errors import PolicyError
from deltabox.policy import landing
from deltabox.policy.landing import PROJECT_FILE
from deltabox.policy.model import Origin
from deltabox.policy.schema import KEYS, Context, nearest

MAX_FILE_BYTES = 64 << 10
MAX_DEPTH = 8  # of a dotted key, and of brackets; tomllib's time grows with the square of a key's
MAX_WORD_LENGTH = 256  # outside quotes; Python refuses to print a number of thousands of digits

# No branch can fail once it has begun, so one pass takes linear time on any text.
_STRING_OR_COMMENT = re.compile(
    r'''"""(?:[^"\\]|\\.|"(?!""))*+"{0,5}|"(?:[^"\\\n]|\\[^\n])*+"?'''
    r"""|'''(?:[^']|'(?!''))*+'{0,5}|'[^'\n]*+'?|#[^\n]*+""",
    re.DOTALL,
)
_STRAY = re.compile(r"[^\t\r -~]")


def _parse_toml(text: str, name: str) -> dict[str, Any]:
    bare = _STRING_OR_COMMENT.sub(lambda match: '"' + "\n" * match[0].count("\n"), text).split("\n")
    _check_limits(bare, name)
    try:
        return tomllib.loads(text)
    except ValueError as error:
        place = re.search(r" \(at line (\d+), column \d+\)", str(error))
        where = f"{name}:{place[1]}" if place else name
        why = str(error).replace(place[0], "") if place else str(error)
        hint = _hint(text, bare[int(place[1]) - 1 if place else -1], why)
        raise PolicyError(f"{where}: this is not TOML: {why}", hint) from None


def _check_limits(bare: list[str], name: str) -> None:
    """Refuse deep nesting and long words. `bare` has the lines without strings and comments."""
    depth = 0
    for number, line in enumerate(bare, 1):
        for word in re.findall(r"[][{}]|[^][{}=,\r]+", line):
            depth = max(0, depth + (word in "[{") - (word in "]}"))
            if depth > MAX_DEPTH or word.count(".") >= MAX_DEPTH:
                raise PolicyError(
                    f"{name}:{number}: keys and brackets may nest at most {MAX_DEPTH} deep",
                    "A key looks like network.allow, and its value is text in quotes, or one list.",
                )
            if any(len(part) > MAX_WORD_LENGTH for part in word.split()):
                raise PolicyError(
                    f"{name}:{number}: a key or a number has over {MAX_WORD_LENGTH} characters",
                    "If it is text, put it in quotes.",
                )


def _hint(text: str, line: str, why: str) -> str:
    """A likely remedy for a TOML error in `line`, given without its strings and comments."""
    if "\0" in text:
        return "It holds NUL bytes, as UTF-16 does. Save the file as UTF-8."
    if re.search("\r(?!\n)", text):
        return "A line ends in a carriage return (CR) alone. Save it with LF or CRLF line ends."
    if line.lstrip().startswith(("```", "~~~")):
        return "This line is a Markdown code fence. Remove it, and its partner."
    if stray := _STRAY.search(line):
        called = unicodedata.name(stray[0], "control character").lower()
        found = f"This line holds U+{ord(stray[0]):04X} ({called})"
        if "quotation" in called:
            return f"{found}. Use straight quotes."
        if stray[0].isspace():
            return f"{found}. Put a plain space in its place."
        return f"{found}, which TOML allows only in quotes. Remove it."
    if "twice" in why or "overwrite" in why:
        return "Give each key and each [table] once. Several values go in one list."
    if re.search("Unescaped|hex value|Escaped character", why):
        return "A backslash in \"double quotes\" starts an escape. Use 'single quotes'."
    return 'Write key = "text" or key = ["one", "two"], with straight quotes, also around a size.'


_TABLES = tuple(dict.fromkeys(key.partition(".")[0] for key in KEYS if "." in key))
_HEADER = re.compile(r"\s*\[+([\w\s.\"'-]+)\]+\s*(#.*)?$")
_ASSIGNMENT = re.compile(r"([\w\s.\"'-]+)=")


def parse_policy(data: bytes, name: str, context: Context, *, trusted: bool = True) -> list[Origin]:
    """A file's values in order. If it is not trusted, a key that widens is left unchecked."""
    document, lines = _document(data, name)
    if any(table in document for table in landing.TABLES):
        _defaults(document, lines, name, context)
        if os.path.basename(name) != PROJECT_FILE:
            raise PolicyError(
                f"{name}: [commit] and [regenerate] have no effect in this file",
                f"Move them to the project's {PROJECT_FILE}.",
            )
    origins = []
    for key, value in _keys(document, name, lines):
        line = lines.of_key(key)
        for item in _items(key, value, f"{name}:{line}"):
            line = lines.of_item(item.partition("=")[0] if isinstance(item, str) else "", line)
            source = f"{name}:{line}"
            try:
                ignored = KEYS[key].widens and not trusted
                checked = str(item) if ignored else KEYS[key].check(item, context)
            except ValueError as error:
                shown = str(item).partition("=")[0] if key == "env.set" else item
                raise PolicyError(f"{source}: {key} cannot be {shown!r:.120}: {error}") from None
            origins.append(Origin(key, checked, source))
    return origins


def parse_defaults(data: bytes, name: str, context: Context) -> landing.Defaults:
    """What the project's file says of landing. Its policy's values are not checked."""
    return _defaults(*_document(data, name), name, context)


def _defaults(
    document: dict[str, Any], lines: "_Lines", name: str, context: Context
) -> landing.Defaults:
    list(_keys(document, name, lines))  # a misplaced gate must not go unnoticed
    return landing.checked(document, context, lambda key: f"{name}:{lines.of_key(key)}")


def _document(data: bytes, name: str) -> tuple[dict[str, Any], "_Lines"]:
    if len(data) > MAX_FILE_BYTES:
        raise PolicyError(
            f"{name} is larger than {MAX_FILE_BYTES >> 10} KiB", "Shorten it with patterns."
        )
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise PolicyError(f"{name}:{line}: this is not UTF-8", "Save the file as UTF-8.") from None
    return _parse_toml(text, name), _Lines(text)


def _keys(document: dict[str, Any], name: str, lines: "_Lines") -> Iterator[tuple[str, Any]]:
    for table, content in document.items():
        if table in landing.TABLES:
            continue
        if table not in _TABLES:
            pairs = [(table, content)]
        elif isinstance(content, dict):
            pairs = [(f"{table}.{key}", value) for key, value in content.items()]
        else:
            example = next(key for key in KEYS if key.startswith(table)).partition(".")[2]
            raise PolicyError(
                f"{name}:{lines.of_key(table)}: {table} must be a table",
                f"Write [{table}] on a line of its own, and keys such as '{example}' below it.",
            )
        for key, value in pairs:
            if key not in KEYS:
                where = f"{name}:{lines.of_key(key)}"
                raise PolicyError(f"{where}: unknown key '{key:.120}'", _suggestion(key))
            yield key, value


def _suggestion(key: str) -> str:
    table, _, last = key.rpartition(".")
    beside = [known.partition(".")[2] for known in KEYS if known.startswith(f"{table}.")]
    if last in KEYS:
        return f"Did you mean '{last}'? It goes at the top of the file, before any [table]."
    elsewhere = [key for key in (*KEYS, "commit.gate", "commit.rebase") if key.endswith(f".{last}")]
    if elsewhere:
        return f"Did you mean '{elsewhere[0]}'? It goes under [{elsewhere[0].partition('.')[0]}]."
    choices = beside or [*_TABLES, *landing.TABLES, "require"]
    if close := nearest(last, choices):
        return f"Did you mean '{table}{'.' if beside else ''}{close}'?"
    return f"The keys here are: {', '.join(choices)}."


def _items(key: str, value: Any, source: str) -> list[Any]:
    if key != "env.set":
        return value if KEYS[key].many and isinstance(value, list) else [value]
    if not isinstance(value, dict) or any(
        "=" in name or not isinstance(text, str | int) for name, text in value.items()
    ):
        raise PolicyError(
            f"{source}: env.set must be a table of variables",
            'Write set = { NAME = "value" } under [env].',
        )
    return [
        f"{name}={str(text).lower() if isinstance(text, bool) else text}"
        for name, text in value.items()
    ]


class _Lines:
    """The line numbers of keys and items, for messages. tomllib keeps no positions."""

    def __init__(self, text: str) -> None:
        lines = text.split("\n")
        self._words = [_words(line.strip()) for line in lines]
        self._keys: dict[str, int] = {}
        table: list[str] = []
        for number, line in enumerate(lines, 1):
            if header := _HEADER.match(line):
                parts = table = _dotted(header[1])
            elif assignment := _ASSIGNMENT.match(line):
                parts = table + _dotted(assignment[1])
            else:
                continue
            for depth in range(1, min(len(parts), 2) + 1):
                self._keys.setdefault(".".join(parts[:depth]), number)

    def of_key(self, key: str) -> int:
        return self._keys.get(key) or self._keys.get(key.partition(".")[0], 1)

    def of_item(self, text: str, start: int) -> int:
        """The line of a list's item: it is not far below that of the item before."""
        below = enumerate(self._words[start - 1 : start + 20], start)
        return next((number for number, words in below if text and text in words), start)


def _words(line: str) -> set[str]:
    """What a line has in quotes, and the key that it assigns."""
    if line.startswith("#"):
        return set()
    key = _dotted(line.partition("=")[0])
    return {*line.split('"')[1:-1], *line.split("'")[1:-1], *(key if len(key) == 1 else ())}


def _dotted(key: str) -> list[str]:
    return [part.strip().strip("\"'") for part in key.split(".")]
