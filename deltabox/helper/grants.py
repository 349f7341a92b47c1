"""The helper's answer to a command that asks to begin: all that the launcher needs to start it."""

import os
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from deltabox.client import wire
from deltabox.helper.enclosure import Enclosure
from deltabox.policy.environment import command_environment
from deltabox.policy.profiles import missing_login
from deltabox_isolation.gaps import Gap

# Behind a wrapper, a shell looks for the program, so that a missing one still gives 127.
_THROUGH_SHELL = ("/bin/sh", "-c", 'exec "$@"', "deltabox")


class Request(NamedTuple):
    """The fields of a "begin" message."""

    protocol: bytes
    project: bytes
    mode: bytes  # shortcut (the launcher, unaided), foreground, background or detached
    actor: bytes
    directory: bytes
    argv: bytes
    environ: bytes  # the caller's, unfiltered
    explicit: bytes  # from --env

    @property
    def program(self) -> str:
        return os.fsdecode(self.argv.partition(b"\0")[0])


class Grants:
    def __init__(self, enclosure: Enclosure) -> None:
        self._enclosure = enclosure
        self._entry = entry = enclosure.sandbox.entry
        self._unsaid = enclosure.sandbox.gaps
        self._wrapper = wire.join((*entry.wrapper, *_THROUGH_SHELL) if entry.wrapper else ())
        self._environment = lru_cache(maxsize=4)(self._filter)
        self.fds = [*entry.namespaces, *([] if entry.ruleset is None else [entry.ruleset])]
        self._fixed = (
            len(entry.namespaces),
            wire.join(str(number) for pair in entry.rlimits for number in pair),
            entry.seccomp,
            entry.stream_read,
            entry.stream_write,
            len(self.fds),
        )

    def pack(self, id: str, request: Request) -> bytes:
        """In the order of `enum grant_field` in native/launcher/entry.c."""
        notices: list[str] = []
        if request.mode in (b"shortcut", b"foreground"):
            session = self._enclosure.session
            notices += missing_login(self._enclosure.policy, session.name, [request.program])
            if self._unsaid:
                notices += _first_mention(session.project.state, self._unsaid)
                self._unsaid = ()
        directory = self._enclosure.locate(os.fsdecode(request.directory))
        environment = self._environment(request.environ, request.explicit, directory)
        argv = self._wrapper + request.argv
        return wire.pack(
            "grant", id, wire.join(notices), directory, argv, environment, *self._fixed
        )

    def _filter(self, environ: bytes, explicit: bytes, directory: str) -> bytes:
        enclosure = self._enclosure
        name, root = enclosure.session.name, enclosure.session.project.root
        environment = command_environment(
            enclosure.policy,
            wire.split_environment(environ),
            home=enclosure.home,
            tmp=enclosure.tmp,
            session=name,
            extra=wire.split_environment(explicit),
            moved=(root, enclosure.moved[root]) if root in enclosure.moved else None,
        )
        for variable, value in self._entry.env:
            if variable.endswith("_OPTIONS") and environment.get(variable):  # a list of flags
                value = f"{value} {environment[variable]}"
            environment[variable] = value
        environment.update(PWD=directory, DELTABOX_INSIDE=name)
        return wire.join_environment(environment)


def _first_mention(state: str, gaps: tuple[Gap, ...]) -> list[str]:
    """Lines about the gaps that this state directory's user has not been told of."""
    directory, new = os.path.join(state, "gaps-named"), []
    with suppress(OSError):
        os.mkdir(directory, 0o700)
    for gap in gaps:
        try:
            os.close(os.open(os.path.join(directory, gap.id), os.O_CREAT | os.O_EXCL, 0o600))
        except FileExistsError:
            continue
        except OSError:  # better twice than never
            pass
        new.append(gap)
    if not new:
        return []
    return [
        *(f"this host lacks a protection ({gap.id}): {gap.message}" for gap in new),
        "this is said once: `deltabox status` lists gaps, and `deltabox doctor` their remedies",
    ]
