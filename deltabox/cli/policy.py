"""Show the policy that a session has or would get, widen a session's, or check a policy file.

examples:
  deltabox policy show agent
  deltabox policy allow agent --allow-host pypi.org --allow-read ~/datasets
"""

from argparse import ArgumentParser, Namespace

from deltabox.cli import arguments
from deltabox.cli.output import emit_json, note, say, say_lines, table
from deltabox.results import record_json
from deltabox.text import format_size, printable


def configure(parser: ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True, metavar="ACTION")
    show = actions.add_parser("show", help="print each value and where it came from")
    arguments.add_session(show, meaning="the session (default: a new one)")
    arguments.add_policy_flags(show)
    check = actions.add_parser("check", help="validate a policy file")
    check.add_argument("file", metavar="FILE")
    allow = actions.add_parser(
        "allow", help="widen a live session: hosts at once, paths from the next command"
    )
    arguments.add_session(allow)
    arguments.add_widening_flags(allow.add_argument)
    for action in (show, check, allow):
        arguments.add_json(action)


def run(args: Namespace) -> None:
    from deltabox.sdk.policy import check_policy, show_policy

    if args.action == "allow":
        return _allow(args)
    project = arguments.project_of(args)
    if args.action == "check":
        report = check_policy(project, args.file)
    else:
        report = show_policy(project, arguments.named_session(args), arguments.policy_options(args))
    if args.json:
        emit_json(report.to_json())
    elif args.action == "check":
        note(*report.notices)
        say(f"{printable(args.file)} is a valid policy")
    else:
        rows = [
            (key, _shown(key, value), printable(source)) for key, value, source in report.values
        ]
        say_lines(table([("KEY", "VALUE", "FROM"), *rows]))
        note(*report.notices)


def _allow(args: Namespace) -> None:
    session = arguments.session_of(args)
    result = session.allow(
        read=args.allow_read,
        write=args.allow_write,
        hosts=args.allow_host,
        sockets=args.allow_socket,
        publish=args.publish,
    )
    if args.json:
        return emit_json(record_json(result))
    for key, value, _ in result.added:
        when = "from the next command" if key.startswith("filesystem.") else "now"
        say(f"session '{session.name}' has {key} {_shown(key, value)} {when}")
    note(*result.notices)


def _shown(key: str, value: str | float) -> str:
    is_size = key.endswith("_bytes")
    return format_size(value) if is_size and isinstance(value, int) else printable(str(value))
