"""Show the policy that a session has or would get, or check a policy file."""

import os
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from typing import Any

from deltabox.cli import arguments
from deltabox.cli.output import emit_json, note, say, table
from deltabox.cli.policy_flags import add_policy_flags, policy_options
from deltabox.policy.model import Origin, PolicyOptions, session_policy
from deltabox.state.layout import ProjectPaths
from deltabox.text import format_size, printable


def configure(parser: ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True, metavar="ACTION")
    show = actions.add_parser("show", help="print each value and where it came from")
    arguments.add_session(show, meaning="the session (default: a new one)")
    add_policy_flags(show)
    check = actions.add_parser("check", help="validate a policy file")
    check.add_argument("file", metavar="FILE")
    for action in (show, check):
        arguments.add_json(action)


def run(args: Namespace) -> int:
    from deltabox.session.discovery import require_directory

    project = arguments.project_of(args)._paths
    require_directory(project.root)
    if args.action == "check":
        _check(project, args)
    else:
        _show(project, args)
    return 0


def _check(project: ProjectPaths, args: Namespace) -> None:
    from deltabox.policy.loader import PROJECT_FILE, combine, requested_sources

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


def _show(project: ProjectPaths, args: Namespace) -> None:
    from deltabox.policy.loader import load_policy
    from deltabox.policy.reconcile import reconcile
    from deltabox.policy.table import all_values
    from deltabox.session.access import holding

    if (name := arguments.named_session(args)) is not None:
        with holding(session := project.session(name)) as held:
            reconcile(session, policy_options(args))
            policy, view = session_policy(session), held.record.backend
    else:
        policy, view = load_policy(project, policy_options(args)), None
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
