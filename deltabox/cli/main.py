"""The CLI's entry point: it runs a verb, and turns its failure into a message and a status."""

import gc
import io
import os
import sys
from collections.abc import Sequence
from contextlib import suppress

from deltabox.cli.verbs import COMMAND_RUNNERS, COMMANDS, VERBS
from deltabox.errors import DeltaboxError, UsageError

FAILED_TO_RUN = 125
INTERRUPTED = 130
PIPE_CLOSED = 141


def main(argv: Sequence[str]) -> int:
    argv = _verb_first(list(argv))
    _make_streams_forgiving()
    try:
        try:
            return _dispatch(argv)
        finally:
            sys.stdout.flush()
    except BrokenPipeError:
        _drop_output()
        return PIPE_CLOSED
    except KeyboardInterrupt:
        return _fail(DeltaboxError("interrupted; pending work is kept"), [], INTERRUPTED)
    except Exception as failure:
        from deltabox.sdk.failures import EXPLAINABLE, explained

        if not isinstance(failure, EXPLAINABLE):
            raise
        error = explained(failure)
        _drop_output()
        return _fail(error, argv, exit_status(error, argv[0] if argv else ""))


def script() -> int:
    """The entry point of the installed Python script."""
    collect_seldom()
    return main(sys.argv[1:])


def collect_seldom() -> None:
    """A verb keeps most of what it makes, modules included, so searches for garbage find little."""
    gc.set_threshold(100_000)


def exit_status(error: DeltaboxError, verb: str) -> int:
    """The status for an error. A verb that passes on a command's status leaves 1 to the command."""
    return (
        FAILED_TO_RUN if verb in COMMAND_RUNNERS and error.exit_status == 1 else error.exit_status
    )


def _dispatch(argv: list[str]) -> int:
    if argv == ["--internal-verb"]:
        from deltabox.cli import inside

        return inside.run()
    if directory := os.environ.get("DELTABOX_INSIDE_DIR"):
        os.execv(f"{directory}/deltabox", ["deltabox", *argv])
    if argv[:1] == ["help"]:
        argv = [*argv[1:], "--help"]
    if not argv or argv[0] in ("-h", "--help"):
        (sys.stdout if argv else sys.stderr).write(_overview())
        return 0 if argv else UsageError.exit_status
    if argv[0] in ("-V", "--version"):
        from deltabox._version import __version__

        sys.stdout.write(f"deltabox {__version__}\n")
        return 0
    if argv[0] not in VERBS:
        raise _unknown_verb(argv[0])

    from deltabox.cli.parsers import HelpShown, parse, verb_module
    from deltabox.progress import shown

    try:
        args = parse(argv[0], argv[1:])
    except HelpShown:
        return 0
    with shown():
        return verb_module(argv[0]).run(args) or 0


def _make_streams_forgiving() -> None:
    """Keep a closed stream, or a name that the locale cannot spell, from stopping a commit."""
    for name, mode in ("stdin", "r"), ("stdout", "w"), ("stderr", "w"):
        if getattr(sys, name) is None:  # this also takes the free descriptor out of use
            setattr(sys, name, open(os.devnull, mode))  # noqa: SIM115
            os.set_inheritable(getattr(sys, name).fileno(), True)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def _verb_first(argv: list[str]) -> list[str]:
    """Accept `--project DIR` before the verb too, where git takes its `-C`."""
    leading = 0
    if argv[:1] == ["--project"]:
        leading = 2
    elif argv and argv[0].startswith("--project="):
        leading = 1
    if not leading or len(argv) <= leading:
        return argv
    return [argv[leading], *argv[:leading], *argv[leading + 1 :]]


def _unknown_verb(word: str) -> UsageError:
    from difflib import get_close_matches

    meant = {
        **{action: f"session {action}" for action in ("start", "list", "stop", "pause", "resume")},
        "ls": "session list",
        "init": "run",
        "version": "--version",
    }
    close = [meant[word]] if word in meant else get_close_matches(word, VERBS, n=1)
    return UsageError(
        f"unknown {'option' if word.startswith('-') else 'command'} '{word}'",
        f"Did you mean '{close[0]}'?" if close else "See 'deltabox --help'.",
    )


def _overview() -> str:
    lines = [
        "usage: deltabox COMMAND [OPTIONS]",
        "",
        "Run commands confined in a copy-on-write view of a project, then review and commit.",
        "",
        "  deltabox run -- claude    nothing it does reaches the project",
        "  deltabox diff             see what it did",
        "  deltabox commit           keep it, or: deltabox abort",
    ]
    for title, group in COMMANDS.items():
        lines += ["", f"{title}:", *(f"  {verb:<12}{text}" for verb, text in group.items())]
    lines += [
        "",
        "Exit status: 0 done, 1 error, 2 usage, 3 conflict. run and exec give the command's own.",
        "See 'deltabox COMMAND --help' for more.",
    ]
    return "\n".join(lines) + "\n"


def _fail(error: DeltaboxError, argv: list[str], status: int) -> int:
    from deltabox.cli.output import emit_json, note
    from deltabox.sdk.failures import error_json

    options = argv[: argv.index("--")] if "--" in argv else argv
    try:
        if "--json" in options and argv[0] not in COMMAND_RUNNERS:
            emit_json({"error": error_json(error)})
        note(str(error))
    except OSError:
        _drop_output()
    return status


def _drop_output() -> None:
    """Drop output that cannot be written, or Python would report that again as it exits."""
    with suppress(OSError, ValueError):
        try:
            sys.stdout.flush()
        except OSError:
            nowhere = os.open(os.devnull, os.O_WRONLY)
            os.dup2(nowhere, sys.stdout.fileno())
            os.close(nowhere)
