"""Show the policy that a session has or would get, or check a policy file."""

import argparse
import os
from collections.abc import Sequence
from typing import Any

from deltabox.cli.output import emit_json, note, say, table
from deltabox.policy.model import Origin, PolicyOptions, session_policy
from deltabox.state.layout import ProjectPaths
from deltabox.text import format_size, printable

_REPEATABLE = (
    ("--allow-host", "HOST", "reach HOST, *.HOST or HOST:PORT; implies --network allowlist"),
    ("--allow-read", "PATH", "read a path of the host, or see a hidden secret of the project"),
    ("--allow-write", "PATH", "write a path outside the project; this cannot be undone"),
    ("--allow-socket", "PATH", "connect to a unix socket of the host"),
    ("--publish", "HOST:GUEST", "reach the session's port GUEST at the host's port HOST"),
    ("--profile", "AGENT", "bring the login of claude, codex, gemini, pi or aider, or none"),
)


def add_policy_flags(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("policy (fixed when a session starts)")
    group.add_argument("--policy", metavar="FILE", help="a TOML file that extends the policy")
    group.add_argument("--network", metavar="MODE", help="open (the default), allowlist or none")
    for flag, metavar, text in _REPEATABLE:
        group.add_argument(flag, metavar=metavar, action="append", help=text)


def policy_options(args: argparse.Namespace) -> PolicyOptions:
    return PolicyOptions(
        file=args.policy,
        network=args.network,
        allow_hosts=tuple(args.allow_host or ()),
        allow_read=tuple(args.allow_read or ()),
        allow_write=tuple(args.allow_write or ()),
        allow_sockets=tuple(args.allow_socket or ()),
        publish=tuple(args.publish or ()),
        profiles=tuple(args.profile or ()),
    )


def configure(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True, metavar="ACTION")
    show = actions.add_parser("show", help="print each value and where it came from")
    show.add_argument("name", nargs="?", metavar="SESSION", help="default: a new session")
    show.add_argument("-s", "--session", metavar="NAME", help="the same as SESSION")
    add_policy_flags(show)
    check = actions.add_parser("check", help="validate a policy file")
    check.add_argument("file", metavar="FILE")
    for action in (show, check):
        action.add_argument("--json", action="store_true", help="print JSON")


def run(args: argparse.Namespace) -> int:
    from deltabox.session.discovery import find_root, require_directory

    root = os.path.realpath(args.project) if args.project else find_root()
    require_directory(root)
    project = ProjectPaths.of(root)
    if args.action == "check":
        _check(project, args)
    else:
        _show(project, args)
    return 0


def _check(project: ProjectPaths, args: argparse.Namespace) -> None:
    from deltabox.policy.loading import combine
    from deltabox.policy.sources import PROJECT_FILE, requested_sources

    (source,) = requested_sources(project, PolicyOptions(file=args.file), os.environ)
    policy = combine([source])
    notices = [*policy.notices, *policy.warnings()]
    if os.path.basename(source.name) == PROJECT_FILE:
        notices += combine([source._replace(trusted=False)]).notices
    notices = list(dict.fromkeys(notices))
    if args.json:
        emit_json({"file": source.name, "values": _as_json(policy.origins), "notices": notices})
        return
    for notice in notices:
        note(notice)
    say(f"{printable(args.file)} is a valid policy")


def _show(project: ProjectPaths, args: argparse.Namespace) -> None:
    from deltabox.policy.existing import reconcile
    from deltabox.policy.listing import all_values
    from deltabox.policy.loading import load_policy
    from deltabox.session.access import holding

    if name := args.session or args.name:
        with holding(session := project.session(name)) as held:
            reconcile(session, policy_options(args))
            policy, view = session_policy(session), held.record.view
    else:
        policy, view = load_policy(project, policy_options(args)), "fuse"
    values, notices = all_values(policy), [*policy.notices, *policy.warnings(view)]
    if args.json:
        emit_json({"values": _as_json(values), "notices": notices})
        return
    rows = [
        (key, printable(_shown(key, value)), printable(source)) for key, value, source in values
    ]
    for line in table([("KEY", "VALUE", "FROM"), *rows]):
        say(line)
    for notice in notices:
        note(notice)


def _shown(key: str, value: str | int) -> str:
    return format_size(value) if isinstance(value, int) and key.endswith("_bytes") else str(value)


def _as_json(values: Sequence[Origin]) -> list[dict[str, Any]]:
    return [origin._asdict() for origin in values]
