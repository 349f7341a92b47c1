"""Arguments that several verbs share, and what they name."""

import os
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any

from deltabox import PolicyOptions
from deltabox.cli.output import note
from deltabox.errors import DeltaboxError, NotFoundError, UsageError
from deltabox.sdk.api import Project, Session
from deltabox.sdk.handle import DEFAULT, NoSessionError
from deltabox.sdk.operations import Create, Operation
from deltabox.text import parse_duration


def add_session(
    parser: ArgumentParser,
    *,
    positional: bool = True,
    meaning: str = "the session (default: $DELTABOX_SESSION, else 'default')",
) -> None:
    parser.set_defaults(session=None)
    if positional:
        parser.add_argument("session", nargs="?", metavar="SESSION", help=meaning)
        meaning = "the same as SESSION"
    parser.add_argument("-s", "--session", dest="session_flag", metavar="NAME", help=meaning)


def add_session_and(parser: ArgumentParser, what: str, meaning: str) -> None:
    """Add the arguments of `VERB [SESSION] WHAT`, which `take_operand` reads."""
    add_session(parser)
    parser.add_argument("operand", nargs="?", metavar=what, help=meaning)
    parser.set_defaults(rest=(), operand_name=what)


def take_operand(args: Namespace) -> str:
    words = [word for word in (args.session, args.operand, *args.rest) if word is not None]
    if not 1 <= len(words) <= 2:
        raise UsageError(f"expected [SESSION] {args.operand_name}", "See --help.")
    args.session = words[0] if len(words) == 2 else None
    return str(words[-1])


def add_json(parser: ArgumentParser, meaning: str = "print the result as JSON") -> None:
    parser.add_argument("--json", action="store_true", help=meaning)


def add_view(parser: ArgumentParser) -> None:
    add_flags(parser.add_argument, Create, "view")


def add_flags(add: Callable[..., object], operation: type[Operation], *names: str) -> None:
    """Add a flag for each named field of an operation, or else for all that are keyword-only.

    `add` is the `add_argument` of a parser or a group. `flag_values` reads the flags.
    """
    fields = operation.fields
    for name in names or [name for name, field in fields.items() if field.keyword_only]:
        field, word = fields[name], name.replace("_", "-")
        flags = (field.flags or f"--{'no-' * (field.default is True)}{word}").split()
        if field.default is True:
            add(*flags, dest=name, action="store_false", help=f"do not {field.help}")
        elif field.allows(bool):
            add(*flags, dest=name, action="store_true", default=field.default, help=field.help)
            if field.default is None:
                why = "do not, whatever the project's default"
                add(f"--no-{word}", dest=name, action="store_false", default=None, help=why)
        elif field.allows(Iterable) and not field.allows(str):
            add(*flags, dest=name, action="append", metavar=field.metavar, help=field.help)
        else:
            parse = whole_number if field.allows(int) else duration if field.allows(float) else None
            add(
                *flags,
                dest=name,
                type=parse,
                choices=field.choices or None,
                default=None if field.required else field.default,
                required=field.required,
                metavar=field.metavar,
                help=field.help,
            )


def flag_values(args: Namespace, operation: type[Operation]) -> dict[str, Any]:
    """The operation's keyword-only arguments for which the verb has a flag with a value."""
    names = (name for name, field in operation.fields.items() if field.keyword_only)
    return {name: value for name in names if (value := getattr(args, name, None)) is not None}


def check_needs(args: Namespace, verb: str, needed: str, *flags: str) -> None:
    """Refuse any of the flags unless `needed` was given too."""
    given = {name for name, value in vars(args).items() if value is not None and value is not False}
    if needed not in given and (flag := next((f for f in flags if f in given), None)):
        message = f"--{flag} needs --{needed}".replace("_", "-")
        raise UsageError(message, f"See 'deltabox {verb} --help'.")


def duration(text: str) -> float:
    try:
        return parse_duration(text)
    except ValueError as error:
        raise ArgumentTypeError(str(error)) from None


def whole_number(text: str) -> int:
    if not (text.isascii() and text.isdigit() and len(text) < 19):
        raise ArgumentTypeError(f"'{text}' is not a whole number")
    return int(text)


def project_of(args: Namespace, *, actor: str = "cli") -> Project:
    if isinstance(args.project, Project):  # inside a session, it is chosen already
        return args.project
    return Project(args.project, actor=os.environ.get("DELTABOX_ACTOR") or actor)


def named_session(args: Namespace) -> str | None:
    """The session that the command line itself names."""
    given = {name for name in (args.session, args.session_flag) if name is not None}
    if len(given) > 1:
        raise UsageError(
            f"two sessions are named: '{args.session}' and '{args.session_flag}'",
            "Name one. Put '--' before a command or paths.",
        )
    return given.pop() if given else None


def session_name(args: Namespace) -> str:
    name = named_session(args)
    return name if name is not None else os.environ.get("DELTABOX_SESSION") or DEFAULT


def session_of(args: Namespace) -> Session:
    name = session_name(args)
    try:
        return project_of(args).connect(name)
    except NoSessionError as error:
        if args.session is not None and ("/" in name or "." in name or os.path.lexists(name)):
            takes_paths = getattr(args, "rest", None) is not None
            hint = f"Put '--' before it: -- {name}" if takes_paths else error.hint
            raise NotFoundError(f"{error.message}; that looks like a path", hint) from None
        raise


def note_other_sessions(session: Session) -> None:
    """Name the other sessions after a verb found nothing in `default`: the work may be there."""
    if session.name != DEFAULT:
        return
    with suppress(DeltaboxError):
        if others := [each.name for each in session.project.sessions() if each.name != DEFAULT]:
            note(f"that was session '{DEFAULT}'; the others are: {', '.join(others)}")
    note_sessions_left_behind(session.project)


def note_sessions_left_behind(project: Project) -> None:
    if moved := project.sessions_left_behind():
        note(moved)


def caller_directory(project: Project) -> str:
    """Where the caller is, or the project's top if that is outside it."""
    with suppress(FileNotFoundError):  # the current directory was removed
        if os.path.commonpath([here := os.getcwd(), project.root]) == project.root:
            return here
    return project.root


def path_of(project: Project, given: str) -> str:
    """A PATH argument, which is relative to the caller."""
    return given and os.path.join(caller_directory(project), given)


def paths_of(project: Project, given: Sequence[str]) -> list[str] | None:
    """The PATH arguments, or None for the whole project if there are none."""
    return [path_of(project, path) for path in given] or None


_POLICY_LISTS = (
    ("--allow-host", "HOST", "reach HOST, *.HOST or HOST:PORT; implies --network allowlist"),
    ("--allow-read", "PATH", "read a path of the host, or see a hidden secret of the project"),
    ("--allow-write", "PATH", "write a path outside the project; this cannot be undone"),
    ("--allow-socket", "PATH", "connect to a unix socket of the host"),
    ("--publish", "HOST:GUEST", "reach the session's port GUEST at the host's port HOST"),
)


_CONTAINER_FLAGS: dict[str, dict[str, Any]] = {
    "image": {"help": "run in a container of this image, Containerfile or devcontainer.json"},
    "engine": {"help": "podman, docker or container (default: the one that is found)"},
    "cpus": {"metavar": "N", "help": "use at most this many CPUs"},
    "memory": {"metavar": "2G", "help": "use at most this much memory in all"},
    "platform": {"metavar": "OS/ARCH", "help": "the image's platform, such as linux/amd64"},
    "read_only": {"action": "store_true", "help": "make the container's root read-only"},
    "tmpfs": {"metavar": "PATH", "action": "append", "help": "mount an empty, writable directory"},
    "cap_add": {"metavar": "CAP", "action": "append", "help": "add a capability"},
    "cap_drop": {"metavar": "CAP", "action": "append", "help": "drop a capability, or ALL"},
    "docker": {"action": "store_true", "help": "run a Docker engine of the session's own"},
    "browser": {
        "nargs": "?",
        "const": True,
        "metavar": "PORT",
        "help": "run Chromium on a virtual display, which you watch at this port",
    },
}


def add_policy_flags(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("policy (set when a session starts)")
    group.add_argument("--policy", metavar="FILE", help="a TOML file that extends the policy")
    group.add_argument("--network", metavar="MODE", help="open (the default), allowlist or none")
    add_widening_flags(group.add_argument)
    agents = "bring the login of claude, codex, gemini, pi, opencode or aider, or none"
    group.add_argument("--profile", metavar="AGENT", action="append", help=agents)
    secret = "keep VAR outside, and add it to requests for HOST; 'profile': the agent's API keys"
    group.add_argument("--secret", metavar="VAR=HOST", action="append", help=secret)
    group = parser.add_argument_group("container and browser (fixed when a session starts)")
    for name, options in _CONTAINER_FLAGS.items():
        group.add_argument(f"--{name.replace('_', '-')}", **options)


def add_widening_flags(add: Callable[..., object]) -> None:
    for flag, metavar, text in _POLICY_LISTS:
        add(flag, metavar=metavar, action="append", help=text)


def policy_options(args: Namespace) -> PolicyOptions:
    return PolicyOptions(
        file=args.policy,
        network=args.network,
        allow_hosts=tuple(args.allow_host or ()),
        allow_read=tuple(args.allow_read or ()),
        allow_write=tuple(args.allow_write or ()),
        allow_sockets=tuple(args.allow_socket or ()),
        publish=tuple(args.publish or ()),
        profiles=tuple(args.profile or ()),
        secrets=tuple(args.secret or ()),
        **{name: value for name in _CONTAINER_FLAGS if (value := getattr(args, name)) is not None},
    )
