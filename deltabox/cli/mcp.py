"""Give an agent one session's tools over the Model Context Protocol, on standard input and output.

The agent can run commands and edit files, all inside the session. It cannot publish unless you
give --allow-commit, so you review with `deltabox diff` and commit yourself.

examples:
  claude mcp add deltabox -- deltabox mcp -s agent
  deltabox mcp -s agent --network none --allow-commit --gate 'make test'
"""

import signal
from argparse import ArgumentParser, Namespace
from importlib.util import find_spec

from deltabox.cli import arguments
from deltabox.cli.output import note
from deltabox.errors import UnavailableError
from deltabox.sdk import lifecycle
from deltabox.sdk.operations import Create


def configure(parser: ArgumentParser) -> None:
    arguments.add_session(parser)
    arguments.add_view(parser)
    arguments.add_flags(parser.add_argument, Create, "base")
    parser.add_argument("--allow-commit", action="store_true", help="also offer a commit tool")
    parser.add_argument("--gate", metavar="SCRIPT", help="which lands only what passes this")
    arguments.add_policy_flags(parser)


def run(args: Namespace) -> None:
    from deltabox.sdk.workflows.landing_loop import require_command

    arguments.check_needs(args, "mcp", "allow_commit", "gate")
    require_command(args.gate, "gate")
    if args.gate:
        lifecycle.require_forks(args.view, "a gate")
    if find_spec("mcp") is None:
        raise UnavailableError(
            "the MCP server needs the package 'mcp'", "Install deltabox with its 'mcp' extra."
        )
    # The library reads its input in a thread that no exception can reach. Dying is safe: commands
    # end with this process, and a commit is all or nothing.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    from deltabox.integrations.mcp import create_server

    project, name = arguments.project_of(args, actor="mcp"), arguments.session_name(args)
    policy = arguments.policy_options(args)
    session = lifecycle.start_or_join(project, name, args.view, policy, base=args.base)
    note(*session.notices)
    try:
        create_server(session, allow_commit=args.allow_commit, gate=args.gate).run()
    finally:
        lifecycle.end_if_spent(session)
