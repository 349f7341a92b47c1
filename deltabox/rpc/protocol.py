"""The protocol's error codes, and the types that a request's parameters can have."""

import base64
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from deltabox import PolicyOptions
from deltabox.errors import DeltaboxError, UsageError
from deltabox.sdk.failures import error_json
from deltabox.sdk.operations import Field
from deltabox.text import is_text

CODES = {
    "parse": -32700,
    "invalid_request": -32600,
    "no_method": -32601,
    "usage": -32602,
    "internal": -32603,
    "cancelled": -32800,
    "error": 1,
    "not_found": 2,
    "conflict": 3,
    "gate": 4,
    "policy": 5,
    "busy": 6,
    "unavailable": 7,
    "state": 8,
    "too_large": 9,
}


class ProtocolError(DeltaboxError):
    """An error of any kind in `CODES`, raised by the server itself."""

    def __init__(self, kind: str, message: str, hint: str | None = None) -> None:
        super().__init__(message, hint)
        self.kind = kind


def error_reply(id: object, error: DeltaboxError) -> dict[str, Any]:
    described = {"code": CODES[error.kind], "message": error.message, "data": error_json(error)}
    return {"jsonrpc": "2.0", "id": id, "error": described}


class WireType(NamedTuple):
    """How a parameter is written in a request."""

    description: str
    accepts: Callable[[Any], bool]
    schema: dict[str, Any]
    from_bytes: Callable[[bytes], object] | None = None  # if it may come as `NAME_b64`


def _is_list(value: Any) -> bool:
    return isinstance(value, list) and all(map(is_text, value))


def _is_map(value: Any) -> bool:
    return isinstance(value, dict) and _is_list([*value, *value.values()])


def _is_policy(value: Any) -> bool:
    return is_text(value) or (
        isinstance(value, dict)
        and all(key in _POLICY and _POLICY[key].accepts(each) for key, each in value.items())
    )


_TEXT = WireType("a string", is_text, {"type": "string"})
_LIST = WireType("a list of strings", _is_list, {"type": "array", "items": _TEXT.schema})
_FLAG = WireType("true or false", lambda value: isinstance(value, bool), {"type": "boolean"})
_AMOUNT = WireType(
    "a number or a string",
    lambda value: is_text(value) or type(value) in (int, float),
    {"anyOf": [{"type": "number"}, _TEXT.schema]},
)
_FLAG_OR_PORT = WireType(
    "true, false or a port",
    lambda value: isinstance(value, int),
    {"anyOf": [_FLAG.schema, {"type": "integer"}]},
)
_POLICY = {
    key: _TEXT if it is None else _FLAG if it is False else _LIST
    for key, it in PolicyOptions()._asdict().items()
} | {"cpus": _AMOUNT, "memory": _AMOUNT, "browser": _FLAG_OR_PORT}
_POLICY_SCHEMA = {
    "type": "object",
    "properties": {key: kind.schema for key, kind in _POLICY.items()},
    "additionalProperties": False,
}

# A parameter has the first of these that its Python type allows.
_WIRE_TYPES: dict[object, WireType] = {
    PolicyOptions: WireType(
        "a file's name, or an object of policy options",
        _is_policy,
        {"anyOf": [_TEXT.schema, _POLICY_SCHEMA]},
    ),
    Iterable: _LIST,
    Sequence: WireType(
        "a script or a list of words",
        lambda value: is_text(value) or _is_list(value),
        {"anyOf": [_TEXT.schema, _LIST.schema]},
    ),
    Mapping: WireType(
        "an object of strings", _is_map, {"type": "object", "additionalProperties": _TEXT.schema}
    ),
    bytes: _TEXT._replace(from_bytes=bytes),
    os.PathLike: _TEXT._replace(from_bytes=os.fsdecode),
    str: _TEXT,
    bool: _FLAG,
    int: WireType(
        "a whole number",
        lambda value: type(value) is int and 0 <= value < 1 << 62,
        {"type": "integer", "minimum": 0, "exclusiveMaximum": 1 << 62},
    ),
    float: WireType(
        "a number of seconds",
        lambda value: type(value) in (int, float) and 0 <= value < 1e12,
        {"type": "number", "minimum": 0, "exclusiveMaximum": 1e12},
    ),
}


def wire_type(field: Field) -> WireType:
    if field.choices:  # the SDK refuses any other, and says more
        return _TEXT._replace(schema={"enum": list(field.choices)})
    return next(kind for allowed, kind in _WIRE_TYPES.items() if field.allows(allowed))


def checked(given: object, fields: Mapping[str, Field]) -> dict[str, Any]:
    """The parameters without those that are null, and with any `NAME_b64` decoded into `NAME`."""
    if not isinstance(given, dict):
        raise UsageError("params must be an object", "Parameters go by name.")
    params = {}
    for key, value in given.items():
        name = key.removesuffix("_b64")
        kind = wire_type(fields[name]) if name in fields else None
        if kind is None or (name != key and not kind.from_bytes):
            known = ", ".join(fields)
            raise UsageError(f"unknown parameter '{key[:80]}'", f"This method takes {known}.")
        if value is None or (name == key and given.get(f"{name}_b64") is not None):
            continue
        if not kind.accepts(value):
            raise UsageError(f"'{key}' must be {kind.description}")
        if name != key and kind.from_bytes:
            value = kind.from_bytes(_decoded(key, value))
        is_policy = isinstance(value, dict) and fields[name].allows(PolicyOptions)
        params[name] = PolicyOptions(**value) if is_policy else value
    for name, field in fields.items():
        if field.required and name not in params:
            raise UsageError(f"the parameter '{name}' is missing")
    return params


def _decoded(key: str, text: str) -> bytes:
    try:
        return base64.b64decode(text, validate=True)
    except ValueError:
        raise UsageError(f"'{key}' is not base64") from None
