"""Each verb's parser, built at first use and then kept."""

import argparse
import re
import sys
from collections.abc import Sequence
from functools import cache, partial
from importlib import import_module
from types import ModuleType
from typing import Any, NoReturn

from deltabox.errors import UsageError


class HelpShown(Exception):
    """`--help` was answered, and there is nothing more to do."""


# A fixed width spares importing shutil, and suits a parser that outlives its terminal.
_FORMATTER = partial(argparse.RawDescriptionHelpFormatter, max_help_position=28, width=98)


class Parser(argparse.ArgumentParser):
    """A parser that lists its `arguments`, and raises where argparse would exit.

    Flags are never abbreviated, so new ones break nobody.
    """

    def __init__(self, **options: Any) -> None:
        self.arguments: list[argparse.Action] = []  # argparse keeps its own list private
        self._list_additions(self)
        super().__init__(**options, allow_abbrev=False, formatter_class=_FORMATTER)

    @property
    def flags(self) -> dict[str, argparse.Action]:
        return {flag: action for action in self.arguments for flag in action.option_strings}

    def _list_additions(self, container: Any) -> None:
        """Wrap the public methods by which a parser, or a group of it, gains an argument."""
        for method, then in (
            ("add_argument", self.arguments.append),
            ("add_subparsers", self.arguments.append),
            ("add_argument_group", self._list_additions),
            ("add_mutually_exclusive_group", self._list_additions),
        ):
            if original := getattr(container, method, None):
                setattr(container, method, partial(_call_then, original, then))

    def error(self, message: str) -> NoReturn:
        raise UsageError(message, f"See '{self.prog} --help'.")

    def exit(self, status: int = 0, message: str | None = None) -> NoReturn:
        sys.stdout.flush()
        raise HelpShown


def _call_then(add: Any, then: Any, /, *args: Any, **options: Any) -> Any:
    then(added := add(*args, **options))
    return added


def verb_module(verb: str) -> ModuleType:
    return import_module(f"deltabox.cli.{verb}")


@cache
def parser_for(verb: str) -> Parser:
    module = verb_module(verb)
    parser = Parser(prog=f"deltabox {verb}", description=module.__doc__)
    parser.set_defaults(project=None)
    module.configure(parser)
    _add_project(parser)
    return parser


def _add_project(parser: Parser) -> None:
    parser.add_argument(
        "--project",
        metavar="DIR",
        default=argparse.SUPPRESS,
        help="the project (default: the git top level above here, else this directory)",
    )
    for action in parser.arguments:
        for subparser in action.choices.values() if isinstance(action.choices, dict) else ():
            _add_project(subparser)


def parse(verb: str, argv: Sequence[str]) -> argparse.Namespace:
    """Parse a verb's arguments. What follows the first `--` is `args.rest`, untouched.

    A verb that takes such words says so with `parser.set_defaults(rest=())`. For any other, they
    are ordinary positional arguments.
    """
    parser = parser_for(verb)
    split = argv.index("--") if "--" in argv and parser.get_default("rest") is not None else None
    for word in argv[:split]:  # Python 3.11 would make an empty list of that value
        if re.fullmatch(r"(--[\w-]+=|-\w+=?)--", word):
            raise UsageError(f"{word}: a value cannot be '--'", f"See '{parser.prog} --help'.")
    args, unknown = parser.parse_known_args(argv[:split])
    if unknown:
        raise _unexpected(parser, unknown[0])
    if split is not None:
        args.rest = tuple(argv[split + 1 :])
    return args


def _unexpected(parser: Parser, word: str) -> UsageError:
    hint = f"See '{parser.prog} --help'."
    if word.startswith("-"):
        from difflib import get_close_matches

        flag = word.partition("=")[0]
        if close := get_close_matches(flag, parser.flags, n=1):
            hint = f"Did you mean {close[0]}?"
        return UsageError(f"unknown option {flag}", hint)
    if parser.get_default("rest") is not None:
        hint = f"Put '--' before a command or paths. {hint}"
    return UsageError(f"unexpected argument '{word}'", hint)
