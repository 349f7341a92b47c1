"""Each verb's parser, built at first use and then kept."""

import argparse
import sys
from collections.abc import Sequence
from functools import cache
from importlib import import_module
from types import ModuleType
from typing import Any, NoReturn

from deltabox.errors import UsageError


class HelpShown(Exception):
    """`--help` was answered, and there is nothing more to do."""


class _Formatter(argparse.RawDescriptionHelpFormatter):
    def __init__(self, prog: str) -> None:
        # A fixed width spares importing shutil, and suits a parser that outlives its terminal.
        super().__init__(prog, max_help_position=28, width=98)


class Parser(argparse.ArgumentParser):
    """Raises where argparse would exit. Flags are never abbreviated, so new ones break nobody."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options, allow_abbrev=False, formatter_class=_Formatter)

    def error(self, message: str) -> NoReturn:
        raise UsageError(message, f"See '{self.prog} --help'.")

    def exit(self, status: int = 0, message: str | None = None) -> NoReturn:
        sys.stdout.flush()
        raise HelpShown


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


def _add_project(parser: argparse.ArgumentParser) -> None:
    if "--project" not in parser._option_string_actions:
        parser.add_argument(
            "--project",
            metavar="DIR",
            default=argparse.SUPPRESS,
            help="the project (default: the git top level above here, else this directory)",
        )
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for subparser in action.choices.values():
                _add_project(subparser)


def parse(verb: str, argv: Sequence[str]) -> argparse.Namespace:
    """Parse a verb's arguments. What follows the first `--` is `args.rest`, untouched.

    A verb that takes such words says so with `parser.set_defaults(rest=())`. For any other, they
    are ordinary positional arguments.
    """
    parser = parser_for(verb)
    split = argv.index("--") if "--" in argv and parser.get_default("rest") is not None else None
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
        if close := get_close_matches(flag, list(parser._option_string_actions), n=1):
            hint = f"Did you mean {close[0]}?"
        return UsageError(f"unknown option {flag}", hint)
    if parser.get_default("rest") is not None:
        hint = f"Put '--' before a command or paths. {hint}"
    return UsageError(f"unexpected argument '{word}'", hint)
