"""The policy's flags, which every verb that starts a session takes."""

from argparse import ArgumentParser, Namespace

from deltabox import PolicyOptions

_REPEATABLE = (
    ("--allow-host", "HOST", "reach HOST, *.HOST or HOST:PORT; implies --network allowlist"),
    ("--allow-read", "PATH", "read a path of the host, or see a hidden secret of the project"),
    ("--allow-write", "PATH", "write a path outside the project; this cannot be undone"),
    ("--allow-socket", "PATH", "connect to a unix socket of the host"),
    ("--publish", "HOST:GUEST", "reach the session's port GUEST at the host's port HOST"),
    ("--profile", "AGENT", "bring the login of claude, codex, gemini, pi or aider, or none"),
)


def add_policy_flags(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("policy (fixed when a session starts)")
    group.add_argument("--policy", metavar="FILE", help="a TOML file that extends the policy")
    group.add_argument("--network", metavar="MODE", help="open (the default), allowlist or none")
    for flag, metavar, text in _REPEATABLE:
        group.add_argument(flag, metavar=metavar, action="append", help=text)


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
    )
