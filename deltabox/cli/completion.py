"""Print a shell's completion script. It completes commands, options and session names.

examples:
  source <(deltabox completion bash)     in ~/.bashrc
  source <(deltabox completion zsh)      in ~/.zshrc, after compinit
  deltabox completion fish | source      in ~/.config/fish/config.fish
"""

import os
from argparse import SUPPRESS, Action, ArgumentParser, Namespace
from collections.abc import Iterable

from deltabox.cli.output import say
from deltabox.cli.parsers import Parser, parser_for
from deltabox.cli.verbs import VERBS
from deltabox.errors import DeltaboxError
from deltabox.sdk.api import Project


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("shell", choices=("bash", "zsh", "fish"))
    # The scripts call back with each word so far. If nothing is printed, they offer file names.
    parser.add_argument("--word", action="append", help=SUPPRESS)


def run(args: Namespace) -> None:
    if args.word:
        *before, current = args.word
        for candidate in _candidates(before, current):
            if candidate.startswith(current):
                say(candidate)
        return
    with open(os.path.join(os.path.dirname(__file__), "completions", args.shell)) as script:
        say(script.read().rstrip("\n"))


def _candidates(before: list[str], current: str) -> Iterable[str]:
    if not before:
        return VERBS
    if before[0] not in VERBS or "--" in before:
        return ()
    parser, operands = parser_for(before[0]), 0
    awaited: Action | None = None
    project = None
    for word in before[1:]:
        if awaited:
            project = word if awaited.dest == "project" else project
            awaited = None
        elif word.startswith("-"):
            awaited = parser.flags.get(word)
            awaited = awaited if awaited and awaited.nargs != 0 else None
        elif (operand := _operand(parser, operands)) and isinstance(operand.choices, dict):
            parser = operand.choices.get(word, parser)
        else:
            operands += 1
    if awaited is None and current.startswith("-"):
        return [flag for flag, action in parser.flags.items() if action.help != SUPPRESS]
    action = awaited or _operand(parser, operands)
    if action and action.dest in ("session", "session_flag"):
        return _session_names(project)
    return map(str, action.choices or ()) if action else ()


def _operand(parser: Parser, index: int) -> Action | None:
    operands = [action for action in parser.arguments if not action.option_strings]
    return operands[index] if index < len(operands) else None


def _session_names(directory: str | None) -> list[str]:
    try:
        return [session.name for session in Project(directory).sessions()]
    except DeltaboxError:
        return []
