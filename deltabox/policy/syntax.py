"""A policy file's bytes as TOML, within limits, with a hint that fits each common mistake."""

import re
import tomllib
import unicodedata
from typing import Any

from deltabox.errors import PolicyError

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


def decode(data: bytes, name: str) -> str:
    if len(data) > MAX_FILE_BYTES:
        raise PolicyError(
            f"{name} is larger than {MAX_FILE_BYTES >> 10} KiB", "Shorten it with patterns."
        )
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise PolicyError(f"{name}:{line}: this is not UTF-8", "Save the file as UTF-8.") from None


def parse_toml(text: str, name: str) -> dict[str, Any]:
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
    """`bare` holds the lines without their strings and comments."""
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
    """`line` is the one at fault, without its strings and comments."""
    if "\0" in text:
        return "It holds NUL bytes, as UTF-16 does. Save the file as UTF-8."
    if re.search("\r(?!\n)", text):
        return "A line ends in a carriage return (CR) alone. Save it with LF or CRLF line ends."
    if line.lstrip().startswith(("```", "~~~")):
        return "This line is a Markdown code fence. Remove it, and its partner."
    if stray := _STRAY.search(line):
        return _about_character(stray[0])
    if "twice" in why or "overwrite" in why:
        return "Give each key and each [table] once. Several values go in one list."
    if re.search("Unescaped|hex value|Escaped character", why):
        return "A backslash in \"double quotes\" starts an escape. Use 'single quotes'."
    return 'Write key = "text" or key = ["one", "two"], with straight quotes, also around a size.'


def _about_character(character: str) -> str:
    called = unicodedata.name(character, "control character").lower()
    found = f"This line holds U+{ord(character):04X} ({called})"
    if "quotation" in called:
        return f"{found}. Use straight quotes."
    if character.isspace():
        return f"{found}. Put a plain space in its place."
    return f"{found}, which TOML allows only in quotes. Remove it."
