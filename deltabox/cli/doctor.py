"""Try each facility that deltabox uses on this host, and say how to get a missing one.

With --self-test, also run, diff, commit and abort in a scratch project, and check that a command
is confined. That touches none of your projects or sessions. With --image or --engine, it is done in
a container; --engine alone pulls docker.io/library/busybox.

With --report, do that and write the findings to a file that you can attach to a bug report.

With --fix, print the system file that would give this host user namespaces, such as Ubuntu's
AppArmor profile, and ask before installing it through sudo.
"""

import shlex
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence

from deltabox.cli import arguments
from deltabox.cli.output import emit_json, note, say, table
from deltabox.errors import UsageError
from deltabox.results import record_json
from deltabox.text import printable


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("--self-test", action="store_true", help="try the whole job for real")
    parser.add_argument("--fix", action="store_true", help="offer to allow user namespaces")
    parser.add_argument(
        "--report", nargs="?", const="", metavar="FILE", help="write a file for a bug report"
    )
    arguments.add_view(parser)
    parser.add_argument("--image", help="do the self-test in a container of this image")
    parser.add_argument("--engine", help="...with podman, docker or container")
    arguments.add_json(parser)


def run(args: Namespace) -> int:
    from deltabox.sdk.doctor import diagnose, self_test

    args.self_test |= args.report is not None
    if args.view and not args.self_test:
        raise UsageError("--view needs --self-test", "Only that tries a view.")
    arguments.check_needs(args, "doctor", "self_test", "image", "engine")
    if args.fix and args.json:
        raise UsageError("--fix does not go with --json", "It asks a question. Run it by itself.")
    if args.fix and not _fix():
        return 1
    diagnosis = diagnose()
    steps = self_test(args.view, args.image, args.engine) if args.self_test else []
    ok = diagnosis.usable and all(step.ok for step in steps)
    tested = [record_json(step) for step in steps] if args.self_test else None
    findings = {"ok": ok, **record_json(diagnosis), "self_test": tested}
    if args.report is not None:
        from deltabox.sdk.bug_report import write_report

        note(f"wrote {write_report(findings, args.report)}, which holds no secret")
    if args.json:
        emit_json(findings)
        return 0 if ok else 1
    say(f"deltabox {diagnosis.version}, {diagnosis.platform}")
    rows = []
    for name, available, detail, remedy in diagnosis.facilities:
        rows.append(("ok" if available else "missing", name, detail))
        rows += [("", "", remedy)] if remedy else []
    _print(rows)
    if steps:
        say("self-test")
        _print([("ok" if step.ok else "FAILED", step.id, step.detail) for step in steps])
    if not diagnosis.usable:
        say("Commands cannot run here until that is mended.")
    elif not ok:
        say("The self-test failed.")
    elif args.image or args.engine:
        say("deltabox works here, in a container.")
    else:
        say(f"deltabox works here, with the {args.view or diagnosis.view} view.")
    return 0 if ok else 1


def _fix() -> bool:
    """Offer each fix. False if one was declined."""
    from deltabox.sdk.doctor import apply_fix, diagnose, fix_commands, needed_fixes

    fixes = needed_fixes(diagnose())
    for fix in fixes:
        say(f"User namespaces are refused. {fix.cause}\nThis file allows them:\n\n{fix.content}")
        say(f"It is given to: {'; '.join(map(shlex.join, fix_commands(fix)))}")
        print("Apply it? [y/N] ", end="", flush=True)
        if sys.stdin.readline().strip().lower() not in ("y", "yes"):
            say("Nothing was changed.")
            return False
        apply_fix(fix)
        say(f"Installed {fix.path}. It holds for new sessions.")
    if not fixes:
        say("There is nothing that --fix can do here.")
    return True


def _print(rows: Sequence[tuple[str, str, str]]) -> None:
    for line in table([(state, name, printable(text)) for state, name, text in rows]):
        say(f"  {line}")
