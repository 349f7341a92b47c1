"""What an agent's hooks cost, and what its steps cost the verbs afterwards."""

import json
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from bench.measure import SUBJECT, Result, Target, check, compare
from bench.site import Site
from bench.workloads.publishing import after_one_edit

FEW = "no steps"
# In Claude Code's place: run a tool N times, call the hook through a shell as it does, and time it.
AGENT = """#!/usr/bin/env bash
input='{"tool_name": "Bash", "tool_input": {"command": "make"}, "tool_response": "'$(printf %4000s)'"}'
for n in $(seq "$2"); do
    eval "$3"
    start=${EPOCHREALTIME/[.,]}
    sh -c '"$DELTABOX_INSIDE_DIR/deltabox" --internal-hook claude PostToolUse' <<< "$input" > /dev/null || exit
    echo $((${EPOCHREALTIME/[.,]} - start))
done
"""  # noqa: E501
EDIT = "echo $n $RANDOM >> steps-$((n % 10)).txt"


def _steps(site: Site, project: Path, session: str, count: int, tool: str) -> list[float]:
    timed = site.deltabox(project, "exec", session, "--", "./claude", str(count), tool)[1]
    last = json.loads(site.deltabox(project, "history", session, "-n", "2", "--json")[1])["events"][
        0
    ]
    check(last["kind"] == "agent.tool" and bool(last["paths"]) == (tool == EDIT), "a step")
    return [int(microseconds) / 1000 for microseconds in timed.split()]


def steps(site: Site) -> Iterator[Result]:
    with ExitStack() as stack:
        sides = {}
        for name in (FEW, SUBJECT):
            project = stack.enter_context(site.copy_of(site.django))
            (project / "claude").write_text(AGENT)
            (project / "claude").chmod(0o755)
            sides[name] = project, stack.enter_context(site.session(project))
        for work, count, tool in ("changed a file", 1000, EDIT), ("changed nothing", 100, ":"):
            hook = {SUBJECT: partial(_steps, site, *sides[SUBJECT], count, tool)}
            targets = Target(None, 15), Target(None, 15, tail=True)
            yield compare(f"a hook, after a step that {work}", hook, 1, *targets, warm=False)
        site.deltabox(sides[SUBJECT][0], "abort", sides[SUBJECT][1])

        def plain(verb: str, project: Path, session: str) -> float:
            site.inside(project, session, f"echo {site.name()} > README.rst")
            return site.deltabox(project, verb, session, *["--", "true"] * (verb == "exec"))[0]

        def restore(_: str, project: Path, session: str) -> float:
            id = site.deltabox(project, "checkpoint", session)[1].strip()
            site.inside(project, session, f"echo {site.name()} > README.rst")
            return site.deltabox(project, "restore", session, id)[0]

        def edited(verb: str, project: Path, session: str) -> float:
            return after_one_edit(site, project, session, verb)

        verbs = dict.fromkeys(("exec", "status", "sync"), plain)
        verbs |= dict.fromkeys(("diff", "commit", "abort"), edited)
        for verb, step in (verbs | {"checkpoint": plain, "restore": restore}).items():
            contenders = {name: partial(step, verb, *side) for name, side in sides.items()}
            yield compare(
                f"{verb}, after 1,000 steps", contenders, site.rounds(30), Target(FEW, 1.2)
            )
