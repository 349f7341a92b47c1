"""Checking a request's parameters. A name has the same type in every method that takes it."""

import base64
import os
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

from deltabox.errors import UsageError
from deltabox.text import is_text


class _Type(NamedTuple):
    description: str
    accepts: Callable[[Any], bool]


def _is_list(value: Any) -> bool:
    return isinstance(value, list) and all(map(is_text, value))


def _is_map(value: Any) -> bool:
    return isinstance(value, dict) and _is_list([*value, *value.values()])


def _is_policy(value: Any) -> bool:
    from deltabox.policy.model import PolicyOptions

    defaults = PolicyOptions()._asdict()
    return is_text(value) or (
        isinstance(value, dict)
        and all(
            key in defaults and (is_text if defaults[key] is None else _is_list)(each)
            for key, each in value.items()
        )
    )


_NAMES = {
    _Type("a string", is_text): "project session name view path to source side expect message "
    "label checkpoint since until cwd stdin content old new archive command_id",
    _Type("true or false", lambda value: isinstance(value, bool)): "force recursive replace_all "
    "sync ours merge durable allow_git_hooks patch stream",
    _Type("a whole number", lambda value: type(value) is int and 0 <= value < 1 << 62): "seq after "
    "before limit max_output max_bytes rounds n mode offset length",
    _Type(
        "a number of seconds", lambda v: type(v) in (int, float) and 0 <= v < 1e12
    ): "timeout ttl",
    _Type("a list of strings", _is_list): "paths",
    _Type("a script or a list of words", lambda v: is_text(v) or _is_list(v)): "command gate "
    "on_conflict",
    _Type("an object of strings", _is_map): "env",
    _Type("a file's name, or an object of policy options", _is_policy): "policy",
}
_TYPES = {name: kind for kind, names in _NAMES.items() for name in names.split()}
_AS_BYTES = ("stdin", "content", "old", "new", "archive")
_AS_PATH = ("path", "to", "source", "cwd")


def checked(given: object, required: Collection[str], optional: Collection[str]) -> dict[str, Any]:
    """The parameters without those that are null, and with any `NAME_b64` decoded into `NAME`."""
    if not isinstance(given, dict):
        raise UsageError("params must be an object", "Parameters go by name.")
    params = {}
    for key, value in given.items():
        name = key.removesuffix("_b64") if key[:-4] in (*_AS_BYTES, *_AS_PATH) else key
        if name not in required and name not in optional:
            known = ", ".join([*required, *optional])
            raise UsageError(f"unknown parameter '{key[:80]}'", f"This method takes {known}.")
        if value is None or (name == key and given.get(f"{name}_b64") is not None):
            continue
        if not _TYPES[name].accepts(value):
            raise UsageError(f"'{key}' must be {_TYPES[name].description}")
        params[name] = value if name == key else _decoded(name, value)
    if missing := [name for name in required if name not in params]:
        raise UsageError(f"the parameter '{missing[0]}' is missing")
    return params


def _decoded(name: str, text: str) -> bytes | str:
    try:
        data = base64.b64decode(text, validate=True)
    except ValueError:
        raise UsageError(f"'{name}_b64' is not base64") from None
    return os.fsdecode(data) if name in _AS_PATH else data
