"""Run a command, confined, in a session's view of the project. With no CMD, run your shell.

The session is created if need be, and what the command changes stays in it until you commit.
With --commit, --auto-commit or --abort and no -s, a fresh session is used, so runs never mix.

The exit status is the command's own; else 124 for a timeout, 125 if deltabox failed, 126 or 127
if the command could not start, and 3 if the commit after it was refused.

examples:
  deltabox run -- claude
  deltabox run --auto-commit --gate 'make test' -- claude
  deltabox run -s docs --network none -- make html
  deltabox run --commit --sync -- ruff format .
  deltabox run --commit --gate 'pytest -q' --on-conflict ./resolve.sh -- ./agent.sh
  deltabox run --base origin/main --commit --branch fix -- claude
  deltabox run --abort --shell -- 'npm ci && npm test'
"""

import sys
from argparse import REMAINDER, SUPPRESS, ArgumentParser, Namespace
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext

from deltabox.cli import arguments, auto_commit, command_runner
from deltabox.cli.command_runner import Report
from deltabox.cli.commit import add_landing_flags, land, plain_commit, wants_landing
from deltabox.cli.commit_output import commit_lines, kept_line, refusal_lines, verb_line
from deltabox.cli.output import count, note
from deltabox.errors import ConflictError, DeltaboxError, UsageError
from deltabox.sdk import lifecycle
from deltabox.sdk.api import Project, Session
from deltabox.sdk.operations import Commit, Create
from deltabox.sdk.review_scope import checkpoint_before_command

_GIT_FLAGS = ("rebase", "squash", "branch")


def configure(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s [-s NAME] [--commit | --auto-commit | --abort] [OPTIONS] [-- CMD...]"
    arguments.add_session(parser, positional=False)
    arguments.add_view(parser)
    arguments.add_flags(parser.add_argument, Create, "base")
    parser.add_argument(
        "--checkpoint", action="store_true", help="take a checkpoint before the command"
    )
    command_runner.add_command_flags(parser)

    group = parser.add_argument_group("afterwards")
    ending = group.add_mutually_exclusive_group()
    ending.add_argument("--commit", action="store_true", help="commit if the command succeeds")
    ending.add_argument(
        "--auto-commit",
        action="store_true",
        help="commit after each task of claude, codex or pi, and send it back if that is refused",
    )
    ending.add_argument("--abort", action="store_true", help="discard the session's changes")
    arguments.add_flags(group.add_argument, Commit, "sync", "ours", *_GIT_FLAGS, "message")
    arguments.add_flags(group.add_argument, Create, "allow_commit")

    arguments.add_flags(group.add_argument, Commit, "default_gate", "regenerate")

    add_landing_flags(parser)
    arguments.add_policy_flags(parser)

    group = parser.add_argument_group("path claims")
    add, duration = group.add_argument, arguments.duration
    add("--lock-paths", metavar="GLOBS", help="keep other runs that claim these paths out")
    add("--lock-owner", metavar="NAME", help="whom a refused run is told of")
    add("--lock-ttl", metavar="30m", type=duration, help="let the claim lapse after this long")
    add("--lock-wait", metavar="5m", type=duration, help="wait this long for others' claims")
    parser.add_argument("words", nargs=REMAINDER, help=SUPPRESS)


def run(args: Namespace) -> int:
    return command_runner.reporting(args, _run)


def _run(args: Namespace, report: Report) -> int:
    _check(args)
    project = arguments.project_of(args)
    command = command_runner.command_of(args)
    settings = args.view, arguments.policy_options(args), command
    own = {"allow_commit": True, "gate": args.gate} if args.allow_commit else {}
    own["base"] = args.base
    fresh = (args.commit or args.auto_commit or args.abort) and arguments.named_session(
        args
    ) is None
    with _claim(project, args):  # first, so that the session starts from what the wait let land
        if fresh:
            session = lifecycle.start_fresh(project, *settings, **own)
        else:
            name = arguments.session_name(args)
            session = lifecycle.start_or_join(project, name, *settings, _note_lost_hooks, **own)
        report["session"] = session.name
        if args.gate:
            lifecycle.require_forks(session, "a gate")
        note(*session.notices)
        if args.checkpoint:
            taken = checkpoint_before_command(session, " ".join(command))
            report["checkpoint"] = taken.id
            note(f"checkpoint {taken.id}")
        try:
            if args.auto_commit:
                return auto_commit.run_agent(session, args, report, fresh=fresh)
            status = command_runner.attach(session, args, report).status
        except (DeltaboxError, KeyboardInterrupt):
            if fresh:
                lifecycle.end_if_spent(session, decided=True)
            raise
        if status == 127 and " " in command[0] and sys.stderr.isatty():
            note("to run that as a script, add --shell")
        if args.abort:
            _abort(session, throw_away=fresh and status == 0)
        elif args.commit and status == 0:
            _commit(session, args, report, fresh=fresh)
        elif args.commit:
            note(f"nothing was published, as the command failed\n{kept_line(session.name)}")
        elif sys.stderr.isatty() and lifecycle.has_pending(session):
            note(f"changes are pending: '{verb_line('diff', session.name)}', then commit or abort")
    return status


def _check(args: Namespace) -> None:
    if args.words and args.rest:
        raise UsageError(
            f"unexpected argument '{args.words[0]}'",
            f"To name the session, write -s {args.words[0]}. The command goes after '--'.",
        )
    args.rest = args.rest or tuple(args.words)
    arguments.check_needs(args, "run", "commit", "ours", *_GIT_FLAGS, "on_conflict")
    lifecycle.check_git_terms(args.squash, args.message, args.branch)
    if args.auto_commit:
        auto_commit.terms_of(args).check(command_runner.command_of(args))
    else:
        arguments.check_needs(args, "run", "commit", "sync", "message")
        gate_flags = ("rounds", "round_timeout") if args.allow_commit else ("gate",)
        arguments.check_needs(args, "run", "commit", *gate_flags)
    arguments.check_needs(args, "run", "lock_paths", "lock_owner", "lock_ttl", "lock_wait")
    command_runner.environment_of(args)
    if (args.auto_commit or wants_landing(args)) and args.gate:
        lifecycle.require_forks(args.view, "a gate")


def _claim(project: Project, args: Namespace) -> AbstractContextManager[object]:
    if args.lock_paths is None:
        return nullcontext()
    return project.claim(
        args.lock_paths,
        owner=args.lock_owner or arguments.named_session(args),
        ttl=args.lock_ttl,
        wait=args.lock_wait or 0,
        on_wait=note,
    )


def _commit(session: Session, args: Namespace, report: Report, *, fresh: bool) -> None:
    try:
        if wants_landing(args):
            result = land(session, args, env=command_runner.environment_of(args), resolver_stdout=1)
        else:
            result = plain_commit(session, args)
    except DeltaboxError as error:
        if isinstance(error, ConflictError) and error.result is not None:
            report["commit"] = error.result.to_json()
            for line in refusal_lines(error.result):
                note(line.strip())
        error.hint = "\n".join(filter(None, [error.hint, kept_line(session.name)]))
        raise
    report["commit"] = result.to_json()
    note("\n".join(line.strip() for line in commit_lines(result)))
    if fresh and result.held_back and lifecycle.has_pending(session):
        note(kept_line(session.name))


def _abort(session: Session, *, throw_away: bool) -> None:
    if throw_away and lifecycle.throw_away(session):
        return
    result = session.abort()
    if result.checkpoint:
        way_back = f"deltabox restore {session.name} {result.checkpoint}"
        note(f"discarded {count(len(result.discarded), 'path')}; to take that back: {way_back}")


def _note_lost_hooks(names: Sequence[str]) -> None:
    note(
        f"not kept, as 'default' ended with nothing else pending: git's {', '.join(names)}\n"
        "To publish these, run with -s NAME, then commit with --allow-git-hooks."
    )
