"""Parse durations and sizes, and make users' text safe for terminals and JSON."""

import re

# C0 and C1 controls, bidirectional overrides, line separators, and bytes that were not UTF-8.
_UNSAFE = re.compile("[\0-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_ESCAPES = {"\n": "\\n", "\r": "\\r", "\t": "\\t"}
_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
_NUMBER = r"([0-9]{1,18}(?:\.[0-9]+)?|\.[0-9]+)"


def printable(text: str | bytes, *, keep: str = "") -> str:
    """The text with all that could act on a terminal escaped, except the characters in `keep`."""

    def spell(match: re.Match[str]) -> str:
        char = match[0]
        code = ord(char)
        if char in keep:
            return char
        if 0xDC80 <= code <= 0xDCFF:
            return f"\\x{code - 0xDC00:02x}"
        return _ESCAPES.get(char) or (f"\\x{code:02x}" if code < 0x80 else f"\\u{code:04x}")

    if isinstance(text, bytes):
        text = text.decode("utf-8", "surrogateescape")
    return _UNSAFE.sub(spell, text)


def encoded(text: str | bytes) -> bytes:
    """The text as UTF-8, with each lone surrogate turned back into the byte that it stands for."""
    return text.encode(errors="surrogateescape") if isinstance(text, str) else text


def is_text(value: object) -> bool:
    """Whether a value from JSON is a string that `encoded` takes."""
    try:
        return isinstance(value, str) and encoded(value) is not None
    except UnicodeError:
        return False


def parse_duration(text: str) -> float:
    """Seconds in `30`, `1.5s`, `200ms` or `1h30m`. Raises ValueError."""
    compact = "".join(text.lower().split())
    part = _NUMBER + "(ms|s|m|h|d)"
    if re.fullmatch(_NUMBER, compact):
        return float(compact)
    if re.fullmatch(f"(?:{part})+", compact):
        return sum(float(number) * _SECONDS[unit] for number, unit in re.findall(part, compact))
    raise ValueError(
        f"'{printable(text)}' is not a duration. Write it like 30s, 5m, 1h30m or 200ms."
    )


def parse_size(text: str) -> int:
    """Bytes in `4096`, `2 GiB`, `2G` (both binary) or `500 MB` (decimal). Raises ValueError."""
    match = re.fullmatch(_NUMBER + r"\s*(?:([kmgt])(ib?|b)?|b)?", text.strip().lower())
    if not match:
        raise ValueError('write a size like 4096, "500 MB" or "2 GiB"')
    number, prefix, suffix = match.groups()
    scale: int = (1000 if suffix == "b" else 1024) ** ("kmgt".index(prefix) + 1 if prefix else 0)
    return int(number) * scale if number.isdigit() else int(float(number) * scale)


def format_size(size: float) -> str:
    for unit in ("B", "KiB", "MiB", "GiB"):
        if size < 1024:
            return f"{size:.0f} B" if unit == "B" else f"{size:.1f} {unit}"
        size /= 1024
    return f"{size:.1f} TiB"
