"""The command line inside a session. The helper runs it on the host, with untrusted words.

It takes the usual parsers, and refuses every verb and option that `OFFERED` does not list.
"""

import json
import os
import sys
from argparse import Namespace
from typing import NamedTuple

from deltabox._version import __version__
from deltabox.cli import arguments
from deltabox.cli.commit import land
from deltabox.cli.commit_output import commit_lines, report
from deltabox.cli.output import emit_json, say
from deltabox.cli.parsers import HelpShown, parse, parser_for, verb_module
from deltabox.cli.verbs import VERBS
from deltabox.errors import BusyError, PolicyError, UsageError
from deltabox.sdk.api import Session
from deltabox.sdk.failures import EXPLAINABLE, error_json, explained
from deltabox.sdk.lifecycle import ProjectFromInside
from deltabox.sdk.workflows.project_defaults import defaults_of

_DIFF_FORMS = "stat name_status patch fold color no_pager"
OFFERED = {
    "status": "",
    "diff": f"rest since until {_DIFF_FORMS}",
    "checkpoint": "label list",
    "sync": "merge",
    "resolve": "rest side",
    "commit": "rest message sync merge expect",
}
_FOR_ALL = "json session session_flag"
MAX_CHECKPOINTS = 1000


class Call(NamedTuple):
    """What the helper sends. Only `words` and `directory` come from the command."""

    words: list[str]
    directory: str
    project: str
    session: str
    top: str  # where commands see the project
    allow_commit: bool
    gate: str | None
    env: dict[str, str]  # the owner's `--env`, for the gate
    round_timeout: float | None = None
    actor: str = "inside"


def run() -> int:
    call = Call(**json.load(sys.stdin))
    try:
        return _run(call, checked(call))
    except HelpShown:
        return 0
    except EXPLAINABLE as failure:
        if "--json" in call.words:
            emit_json({"error": error_json(explained(failure))})
        raise


def _run(call: Call, args: Namespace) -> int:
    verb = call.words[0]
    args.project = ProjectFromInside(call.project, actor=call.actor)
    if verb == "checkpoint" and not args.list:
        _require_room(arguments.session_of(args), args.label)
    if verb == "commit" and (call.gate is not None or defaults_of(call.project).gate):
        if args.rest:
            raise UsageError(
                "this session commits through a gate, which takes no PATHs",
                "It syncs the whole session, and lands what the gate saw.",
            )
        session = arguments.session_of(args)
        args.gate, args.round_timeout = call.gate, call.round_timeout
        return report(lambda: land(session, args, 2, call.env), commit_lines, as_json=args.json)
    return verb_module(verb).run(args) or 0


def checked(call: Call) -> Namespace:
    """Parse the words, with paths as the host names them, or refuse what is not offered."""
    verb, *words = call.words or ["help"]
    if verb in ("help", "-h", "--help"):
        if not words:
            say(_overview(call))
            raise HelpShown
        verb, words = words[0], ["--help"]
    if verb in ("-V", "--version"):
        say(f"deltabox {__version__}")
        raise HelpShown
    if verb not in OFFERED:
        raise UsageError(
            f"'{verb[:40]}' is not available inside the session '{call.session}'",
            f"These are: {', '.join(_verbs(call))}. The session's owner has the rest, outside it.",
        )
    if verb not in _verbs(call):
        raise PolicyError(
            f"the session '{call.session}' cannot commit itself: it lacks --allow-commit",
            "Your work stays pending. Its owner reviews and commits it from outside.",
        )
    args, parser = parse(verb, words), parser_for(verb)
    offered = f"{_FOR_ALL} {OFFERED[verb]}".split()
    for flag, action in parser.flags.items():
        given = getattr(args, action.dest, None)
        if action.dest not in offered and given is not None and given is not action.default:
            raise UsageError(f"{flag} is not available inside a session", "Leave it out.")
    if arguments.named_session(args) not in (None, call.session):
        raise UsageError(
            f"inside the session '{call.session}', no other can be named",
            "Leave the name out, and put '--' before any paths.",
        )
    args.session = call.session
    args.rest = [_host_path(call, path) for path in getattr(args, "rest", ())]
    return args


def _host_path(call: Call, given: str) -> str:
    """Go by the name alone: a look at the host would tell the command what is there."""
    full = os.path.normpath(os.path.join(call.directory, given)) + "/"
    for top in call.top, call.project:
        if given and full.startswith(top + "/"):
            return call.project + full[len(top) : -1]
    raise UsageError(f"'{given[:200]}' is not a path in the project", "Name a path inside it.")


def _require_room(session: Session, label: str | None) -> None:
    taken = session.checkpoints()
    if sum(each.reason in ("manual", "abort") for each in taken) >= MAX_CHECKPOINTS:
        raise BusyError(
            f"with {MAX_CHECKPOINTS:,} checkpoints, a session can take no more of its own",
            "Its owner can drop some, or run 'deltabox gc'.",
        )
    # A label names its latest checkpoint, so a second would change what the owner restores.
    if label is not None and any(each.label == label for each in taken):
        raise UsageError(f"there is already a checkpoint '{label}'", "Choose another label.")


def _verbs(call: Call) -> list[str]:
    return [verb for verb in OFFERED if verb != "commit" or call.allow_commit]


def _overview(call: Call) -> str:
    return "\n".join(
        [
            "usage: deltabox COMMAND [OPTIONS]",
            "",
            f"This is the inside of the session '{call.session}'. These commands act on it:",
            *(f"  {verb:<12}{VERBS[verb]}" for verb in _verbs(call)),
            "",
            "See 'deltabox COMMAND --help' for more.",
        ]
    )
