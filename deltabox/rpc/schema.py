"""The JSON Schema of the RPC, made from the operations' fields and the results' types."""

import inspect
from collections.abc import Iterable, Mapping
from enum import StrEnum
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NotRequired, Union, get_args, get_origin, get_type_hints

import deltabox
from deltabox.results import JsonForm, is_exact
from deltabox.rpc.methods import METHODS, NOTIFICATIONS, PROTOCOL, SENT_AS, Method
from deltabox.rpc.protocol import CODES, wire_type
from deltabox.sdk.failures import ErrorJson
from deltabox.sdk.operations import Operation

Schema = dict[str, Any]

_SCALARS = {
    str: "string",
    bytes: "string",
    int: "integer",
    float: "number",
    bool: "boolean",
    NoneType: "null",
}
_CLASSES = {"project": "Project", "session": "Session", "session.files": "Files"}
_NULL = {"type": "null"}
_BASE64 = {"type": "string", "contentEncoding": "base64"}
_ID = {"type": ["string", "number"], "description": "the id of a request"}


def schema() -> Schema:
    """Describes an object with `methods`, `notifications` and `errors`, each of them by name."""
    types = _Types()
    methods = {name: types.method(method) for name, method in METHODS.items()}
    methods["cancel"] = {
        "description": "Cancel a request. Gives whether it was running.",
        **_object({"params": _object({"id": _ID}), "result": types.of(bool)}),
    }
    notifications = {
        name: types.record(kind, id={**_ID, "type": ["string", "number", "null"]})
        for name, kind in NOTIFICATIONS.items()
    }
    errors = {kind: types.error(kind) for kind in CODES}
    parts = {"methods": methods, "notifications": notifications, "errors": errors}
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "Protocol",
        "description": f"Protocol {PROTOCOL} of 'deltabox serve'.",
        **_object({name: _object(part) for name, part in parts.items()}),
        "$defs": dict(sorted(types.named.items())),
    }


class _Types:
    """Turns Python types into schemas. Each record goes into `named`, and is referred to."""

    def __init__(self) -> None:
        self.named: dict[str, Schema] = {}
        self._public = {name: getattr(deltabox, name) for name in dir(deltabox)}

    def method(self, method: Method) -> Schema:
        hints = get_type_hints(method.call, localns=self._public, include_extras=True)
        parts = {"params": _params(method), "result": self.of(hints["return"])}
        return _summary(method.call) | _object(parts) | {"x-sdk": _in_the_sdk(method)}

    def error(self, kind: str) -> Schema:
        data = self.record(ErrorJson)
        data["properties"]["kind"] = {"const": kind}
        return _object({"code": {"const": CODES[kind]}, "message": self.of(str), "data": data})

    def record(self, kind: Any, **properties: Schema) -> Schema:
        optional = []
        for name, hint in get_type_hints(kind, include_extras=True).items():
            properties[name] = self.of(hint)
            if get_origin(hint) is NotRequired:
                optional.append(name)
            if is_exact(hint):
                properties[f"{name}_b64"] = _BASE64
                optional.append(f"{name}_b64")
        return _summary(kind) | _object(properties, optional)

    def of(self, hint: Any) -> Schema:
        origin, inner = get_origin(hint), get_args(hint)
        if origin in (Annotated, NotRequired):
            return self.of(inner[-1].shape if isinstance(inner[-1], JsonForm) else inner[0])
        if origin in (Union, UnionType):
            return {"anyOf": [self.of(each) for each in inner]}
        if origin in (tuple, list):
            return {"type": "array", "items": self.of(inner[0])}
        if origin is Mapping:
            return {"type": "object", "additionalProperties": self.of(inner[1])}
        if origin is Literal or issubclass(hint, StrEnum):
            return {"enum": list(inner or hint)}
        if hint is Any:
            return {}
        if hint in _SCALARS:
            return {"type": _SCALARS[hint]}
        hint = SENT_AS.get(hint, hint)
        name = hint.__name__
        self.named[name] = {"title": name, **self.record(hint)}
        return {"$ref": f"#/$defs/{name}"}


def _params(method: Method) -> Schema:
    """Null stands for a parameter that is left out, and `NAME_b64` may stand for `NAME`."""
    properties, required, absent = {}, [], []
    for name, field in method.fields.items():
        kind = wire_type(field)
        forms = {name: kind.schema} | ({f"{name}_b64": _BASE64} if kind.from_bytes else {})
        for key, form in forms.items():
            form = form if field.required else {"anyOf": [*form.get("anyOf", [form]), _NULL]}
            properties[key] = {**form, "description": field.help}
        if not field.required:
            properties[name]["default"] = field.default
        elif kind.from_bytes:
            absent.append({"properties": dict.fromkeys(forms, False)})
        else:
            required.append(name)
    described = _object(properties, properties.keys() - required)
    # "Not both absent". From `anyOf: required`, generators make a type that takes any key.
    return described | ({"not": {"anyOf": absent}} if absent else {})


def _in_the_sdk(method: Method) -> Schema:
    """What a generated client needs to mirror the SDK. A part is null if the SDK has none."""
    owner, _, name = method.call.__qualname__.rpartition(".")
    declared = getattr(method.call, "operation", Operation).fields
    return {
        "class": _CLASSES.get(method.subject),
        "name": name if owner else None,
        "positional": [key for key, field in declared.items() if not field.keyword_only],
    }


def _object(properties: Mapping[str, Schema], optional: Iterable[str] = ()) -> Schema:
    return {
        "type": "object",
        "properties": properties,
        "required": [name for name in properties if name not in optional],
        "additionalProperties": False,
    }


def _summary(thing: object) -> Schema:
    return {"description": (inspect.getdoc(thing) or "").partition("\n\n")[0]}
