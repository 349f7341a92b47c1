"""A request to run a command, and the directory, environment and notices that it gets."""

import json
import os
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from deltabox.client import wire
from deltabox.helper.agents import Agents
from deltabox.helper.live_session import LiveSession
from deltabox.policy.environment import command_environment
from deltabox.policy.home import home_seen_at
from deltabox.policy.pnpm import write_settings
from deltabox.policy.profiles import missing_login
from deltabox.policy.trust import Trust
from deltabox_isolation.gaps import Gap
from deltabox_isolation.network.proxy_settings import proxy_variables
from deltabox_isolation.process import Command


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
    auto_commit: bytes = b""  # its terms, as JSON

    @property
    def program(self) -> str:
        return os.fsdecode(self.argv.partition(b"\0")[0])


class CommandBuilder:
    """Applies a live session's policy to each request."""

    def __init__(self, live: LiveSession) -> None:
        self._live = live
        self.agents = Agents(live)
        root = live.session.project.root
        self._trust = Trust(live.home, root, live.locate(root))
        self._split = lru_cache(maxsize=4)(wire.split_environment)
        if live.store:
            write_settings(live.home, live.store)
        self._unsaid = live.sandbox.gaps
        self._environment = lru_cache(maxsize=4)(self._filter)
        self._proxy_variables = lru_cache(maxsize=4)(_proxy_variables)
        self._caller: dict[str, str] = {}

    async def prepare(self, request: Request, *, alone: bool) -> None:
        """Give the sandbox the caller's proxy and keys. Unless `alone`, it keeps earlier ones."""
        policy = self._live.policy
        if policy.profiles:
            self.agents.prepare(request.program, wire.split_environment(request.environ))
        caller = self._proxy_variables(request.environ)
        if policy.keys:
            from deltabox.policy.keys import key_values

            self._environment.cache_clear()  # a key may have changed in an agent's file
            caller = caller | key_values(policy, _given(request.environ, request.explicit))
        self._caller = caller if alone else self._caller | caller
        await self._live.sandbox.prepare(self._caller)

    def build(self, id: str, request: Request) -> Command:
        argv, said = self.agents.command(wire.split(request.argv))
        self._trust.refresh(self._split(request.environ))
        notices: list[str] = []
        if image := self._live.sandbox.image_environment:
            host_shell = wire.split_environment(request.environ).get("SHELL")
            argv = [image.get("SHELL") or "/bin/sh"] if argv == [host_shell] else argv
        if request.mode in (b"shortcut", b"foreground"):
            session = self._live.session
            notices += said + missing_login(self._live.policy, session.name, [request.program])
            notices += self._live.take_notices()
            if self._unsaid:
                notices += _first_mention(session.project.state, self._unsaid)
                self._unsaid = ()
        directory = self._live.locate(os.fsdecode(request.directory))
        added = self._live.sandbox.variables
        environment = self._environment(request.environ, request.explicit, directory, added)
        if b"\0DELTABOX_STEPS=0\0" not in b"\0" + request.environ or request.auto_commit:
            rounds = json.loads(request.auto_commit)["rounds"] if request.auto_commit else 0
            argv, variables = self._live.inside.hooked(id, argv, self._live.inside_seen_at, rounds)
            environment = _with_variables(environment, variables)
        return Command(id, wire.join(notices), directory, wire.join(argv), environment)

    def plain_environment(self) -> bytes:
        """That of a program which no caller started."""
        return self._filter(b"", b"", "/", None)

    def _filter(self, environ: bytes, explicit: bytes, directory: str, _added: object) -> bytes:
        """The environment. The sandbox's own variables are passed to be part of the cache's key."""
        live = self._live
        name, root = live.session.name, live.session.project.root
        environment = command_environment(
            live.policy,
            wire.split_environment(environ),
            home=home_seen_at(live.session.project, live.policy),
            tmp=live.tmp,
            session=name,
            extra=wire.split_environment(explicit),
            moved=(root, live.moved[root]) if root in live.moved else None,
            image=live.sandbox.image_environment,
            store=live.store,
        )
        environment = live.sandbox.environment(environment)
        environment.update(live.service_variables)
        inside = live.inside_seen_at
        environment.update(PWD=directory, DELTABOX_INSIDE=name, DELTABOX_INSIDE_DIR=inside)
        environment["PATH"] = environment["DELTABOX_PATH"] = f"{inside}:{environment['PATH']}"
        if not live.policy.keys:
            return wire.join_environment(environment)
        from deltabox.policy.keys import masked, masks

        given = _given(environ, explicit)
        for key in live.sandbox.confinement.network.keys:
            if given.get(key.variable, "").strip():
                environment[key.variable] = key.placeholder
        hidden = masks(live.session.project, live.policy, given)
        return masked(wire.join_environment(environment), hidden)


def _given(environ: bytes, explicit: bytes) -> dict[str, str]:
    return wire.split_environment(environ) | wire.split_environment(explicit)


def _proxy_variables(environ: bytes) -> dict[str, str]:
    return proxy_variables(wire.split_environment(environ))


def _with_variables(environment: bytes, more: dict[str, str]) -> bytes:
    return (
        wire.join_environment(more | wire.split_environment(environment)) if more else environment
    )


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
