"""The public classes and functions, with types spelled alike by every version of Python."""

import ast
import enum
import inspect
import types
import typing
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import pytest

import deltabox
from deltabox import aio
from tests.support.facilities import require

PUBLIC = {name: getattr(deltabox, name) for name in deltabox.__all__}
# Every other class is only ever returned, so its constructor is not promised.
MADE_BY_CALLERS = {"Project", "PolicyOptions", "DeltaboxBackend"}


def spelled(hint):
    origin, inner = typing.get_origin(hint), typing.get_args(hint)
    if origin in (typing.Union, types.UnionType):
        return " | ".join(sorted(map(spelled, inner), key=lambda text: (text == "None", text)))
    if origin is typing.Literal:
        return " | ".join(map(repr, inner))
    if origin:
        return f"{spelled(origin)}{spelled(list(inner))}"
    if isinstance(hint, list):
        return f"[{', '.join(map(spelled, hint))}]"
    if hint in (None, types.NoneType, ...):
        return "..." if hint is ... else "None"
    if isinstance(hint, type) and issubclass(hint, enum.StrEnum):
        return " | ".join(repr(member.value) for member in hint)
    if hint.__module__ == aio.__name__:
        return f"aio.{hint.__name__}"
    leaks = hint.__module__.startswith("deltabox") and hint not in PUBLIC.values()
    assert not leaks, f"the internal {hint} is reachable from a public name"
    return hint.__name__


def hints(thing):
    own = getattr(thing, "__module__", "") == aio.__name__
    return typing.get_type_hints(thing, localns={} if own else PUBLIC)


def signature(function):
    known, words = hints(function), []
    for name, parameter in inspect.signature(function).parameters.items():
        if parameter.kind is parameter.KEYWORD_ONLY and "*" not in words:
            words.append("*")
        if name != "self":
            default = "" if parameter.default is parameter.empty else f" = {parameter.default!r}"
            words.append(f"{name}: {spelled(known[name])}{default}")
    return f"({', '.join(words)}) -> {spelled(known['return'])}"


def members(kind):
    """What a class and its bases in deltabox define, but for what every named tuple has."""
    for base in reversed(kind.__mro__):
        if base.__module__.startswith("deltabox"):
            for name, member in vars(base).items():
                special = name in ("__enter__", "__aenter__", "__bool__")
                if (special or name[0] != "_") and name not in getattr(kind, "_fields", ()):
                    yield name, member


def described(name, thing):
    if not isinstance(thing, type):
        yield f"{'async ' * inspect.iscoroutinefunction(thing)}{name}{signature(thing)}"
        return
    is_error = issubclass(thing, Exception)
    yield f"class {name}" + f"({thing.__base__.__name__})" * is_error
    if thing.__name__ in MADE_BY_CALLERS and not issubclass(thing, tuple):
        yield f"    __init__{signature(thing.__init__)}"
    for field in getattr(thing, "_fields", ()):
        given = name in MADE_BY_CALLERS and f" = {thing._field_defaults[field]!r}"
        yield f"    {field}: {spelled(hints(thing)[field])}{given or ''}"
    if is_error:
        yield f"    {', '.join(sorted(each for each in vars(thing('')) if each[0] != '_'))}"
    for title, member in sorted(dict(members(thing)).items()):
        yield f"    {described_member(title, member)}"


def described_member(name, member):
    if name[0] == "_":
        return name
    if getter := getattr(member, "fget", None) or getattr(member, "func", None):
        return f"{name}: {spelled(hints(getter)['return'])}"
    if not callable(member):
        return f"{name} = {member!r}"
    awaited = "async " * (inspect.iscoroutinefunction(member) or inspect.isasyncgenfunction(member))
    if "contextlib" in member.__code__.co_filename:
        return f"with {name}{signature(member).removesuffix(' -> Iterator[None]')}"
    if member.__code__.co_filename == aio.__file__ and hasattr(member, "__wrapped__"):
        return f"{awaited}{name}(as {member.__qualname__})"
    return f"{awaited}{name}{signature(member)}"


def listing(module):
    for name in module.__all__:
        yield from described(name, getattr(module, name))


def test_the_sdk_is_as_promised(pinned):
    pinned("sdk.txt", listing(deltabox))


def test_its_async_form_is_as_promised(pinned):
    pinned("aio.txt", listing(aio))


@pytest.mark.parametrize("extra", ["mcp", "deepagents"])
def test_an_integration_is_as_promised(pinned, extra):
    require(find_spec(extra), f"the {extra} extra")
    pinned(f"{extra}.txt", listing(import_module(f"deltabox.integrations.{extra}")))


def test_every_public_name_is_documented():
    assert [name for name, thing in PUBLIC.items() if not thing.__doc__] == []


def test_a_type_checker_sees_the_same_names():
    source = ast.parse(Path(deltabox.__file__).read_text())
    exported = {node.asname for node in ast.walk(source) if isinstance(node, ast.alias)}
    assert exported - {None} == {*PUBLIC, "__version__"}
