"""What git needs of a session's policy to behave as outside, and what to say where it cannot."""

import os
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from deltabox.errors import StateError
from deltabox.policy.host import SYSTEM, within_any
from deltabox.policy.model import Policy
from deltabox.state.files import load_json
from deltabox.state.layout import ProjectPaths
from deltabox.text import printable


class GitNeeds(NamedTuple):
    """What a private HOME alone cannot give git."""

    read: Sequence[str]  # files that its config names by absolute path
    overrides: Mapping[str, str]
    overrides_if_moved: Mapping[str, str]
    signs: bool
    hooks: str | None  # the hooks directory, if it lies outside the project
    withheld: Sequence[str]  # included files that are not made readable


def with_git_needs(project: ProjectPaths, policy: Policy, home: str) -> Policy:
    """The policy with what the last seeding of its private HOME found."""
    try:
        needs = GitNeeds(**load_json(f"{home}.json")["git"])
    except (FileNotFoundError, StateError, KeyError, TypeError):
        return policy
    readable = [*policy.toolchains, *map(os.path.realpath, (*policy.read, *policy.write))]

    def is_readable(path: str) -> bool:
        real = os.path.realpath(path)
        is_system = within_any(real, SYSTEM) and not within_any(real, [policy.real_home or "/-"])
        return is_system or within_any(real, readable)

    overrides, notices = dict(needs.overrides), []
    if needs.signs:
        notices.append(
            "git's signing key stays outside, so commits and tags made in a session are unsigned; "
            "'deltabox commit --rebase' signs the commits as they land"
        )
    if needs.hooks and is_readable(needs.hooks):
        overrides["core.hookspath"] = os.path.realpath(needs.hooks)
    elif needs.hooks:
        shown = printable(needs.hooks)
        notices.append(
            f"git's hooks in {shown} (core.hooksPath) do not run in a session; "
            f"start it with --allow-read {shown} to run them, confined"
        )
    notices += [
        f"the repository's git config includes {shown}, which may hold a credential, so a session "
        f"gets a copy of its harmless settings; if git needs the file, add --allow-read {shown}"
        for shown in (printable(file) for file in needs.withheld if not is_readable(file))
    ]
    return policy._replace(
        toolchains=(*policy.toolchains, *needs.read),
        git_config=tuple(overrides.items()),
        git_config_if_moved=tuple(needs.overrides_if_moved.items()),
        notices=(*policy.notices, *_unsaid(project, notices)),
    )


def _unsaid(project: ProjectPaths, notices: list[str]) -> Iterator[str]:
    """The notices that no session of this project has given."""
    for notice in notices:
        mark = project.file("home", f"said-{zlib.crc32(notice.encode()):08x}")
        if not os.path.exists(mark):
            with suppress(OSError):  # better twice than never
                os.close(os.open(mark, os.O_CREAT, 0o600))
            yield f"{notice} (said once)"
