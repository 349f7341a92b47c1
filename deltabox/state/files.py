"""Small state files: atomic saves, JSON loads and directory listings."""

import json
import os
from contextlib import suppress
from typing import Any

from deltabox.errors import StateError


def save(path: str, data: bytes, *, durable: bool = False) -> None:
    """Replace a file in one step: a reader or a crash finds the old bytes or the new."""
    temporary = f"{path}.{os.urandom(6).hex()}.tmp"
    try:
        with open(os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            file.write(data)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        os.rename(temporary, path)
    except BaseException:
        with suppress(FileNotFoundError):
            os.unlink(temporary)
        raise


def save_json(path: str, value: object, *, durable: bool = False) -> None:
    save(path, json.dumps(value).encode(), durable=durable)


def load_json(path: str) -> dict[str, Any]:
    """Read a JSON object. Raises FileNotFoundError if absent, StateError if damaged."""
    with open(path, "rb") as file:
        return parse_json(file.read(), path)


def parse_json(data: bytes, path: str) -> dict[str, Any]:
    try:
        value = json.loads(data)
    except ValueError as error:
        raise damaged(path, str(error)) from None
    if not isinstance(value, dict):
        raise damaged(path, "it does not hold a JSON object")
    return value


def names_in(directory: str) -> list[str]:
    """The sorted names, without the likes of `.DS_Store`: none of ours starts with a dot."""
    try:
        return sorted(name for name in os.listdir(directory) if not name.startswith("."))
    except (FileNotFoundError, NotADirectoryError):
        return []


def damaged(path: str, why: str) -> StateError:
    return StateError(
        f"the state file {path} is damaged: {why}",
        "Nothing was changed. 'deltabox repair' keeps all that is sound, and names what is lost.",
    )
