"""The verbs and their flags, and what the two servers offer."""

import argparse
import asyncio
from importlib.util import find_spec

import deltabox
from deltabox.cli.parsers import parser_for
from deltabox.cli.verbs import VERBS
from deltabox.rpc import methods, protocol
from tests.support.facilities import require


def arguments(parser):
    yield parser.prog
    actions = [each for each in parser._actions if each.help != argparse.SUPPRESS]
    nested = [each for each in actions if isinstance(each.choices, dict)]
    for action in actions:
        if not action.option_strings and action not in nested:
            yield f"    {operand(action)}"
    if parser.get_default("rest") is not None:
        yield "    [-- ...]"
    yield from sorted(f"    {flag(each)}" for each in actions if each.option_strings)
    for action in nested:
        for name in sorted(action.choices):
            yield from arguments(action.choices[name])


def value(action):
    if action.choices:
        return "|".join(action.choices)
    return action.type.__name__.upper() if action.type else action.metavar or action.dest.upper()


def operand(action):
    return f"[{value(action)}]" if action.nargs == "?" else value(action)


def flag(action):
    words = [", ".join(sorted(action.option_strings, key=len, reverse=True))]
    if action.nargs != 0:
        words.append(value(action))
        if action.default not in (None, [], argparse.SUPPRESS):
            words.append(f"(default: {action.default})")
    words += ["(repeatable)"] * isinstance(action, argparse._AppendAction)
    return " ".join(words + ["(required)"] * action.required)


def test_the_verbs_and_flags_are_as_promised(pinned):
    pinned("cli.txt", (line for verb in sorted(VERBS) for line in arguments(parser_for(verb))))


def test_the_rpc_methods_are_as_promised(pinned):
    lines = [f"protocol {methods.PROTOCOL}"]
    parameters = set()
    for name, method in sorted(methods.METHODS.items()):
        required = {key for key, field in method.fields.items() if field.required}
        optional = optionally(method.fields.keys() - required)
        lines.append(f"method {name}({', '.join(sorted(required) + optional)})")
        parameters |= {(key, described(key, field)) for key, field in method.fields.items()}
    lines += [f"parameter {name}: {kind}" for name, kind in sorted(parameters)]
    pinned("rpc.txt", [*lines, *(f"error {code} {kind}" for kind, code in protocol.CODES.items())])


def described(name, field):
    kind = protocol.wire_type(field)
    return kind.description + f", or {name}_b64" * bool(kind.from_bytes)


def test_the_mcp_tools_are_as_promised(pinned, box):
    require(find_spec("mcp"), "the mcp extra")
    from deltabox.integrations.mcp import create_server

    session = deltabox.Project(box.project, state_dir=box.state).connect()
    lines = []
    for tool in asyncio.run(create_server(session, allow_commit=True).list_tools()):
        required = tool.input_schema.get("required", [])
        optional = optionally(tool.input_schema["properties"].keys() - required)
        lines.append(f"{tool.name}({', '.join(sorted(required) + optional)})")
    pinned("mcp-tools.txt", sorted(lines))


def optionally(names):
    return [f"[{name}]" for name in sorted(names)]
