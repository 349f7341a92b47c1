"""What a live session does for agents: their arguments, their memory and their logins."""

import os
from collections.abc import Mapping
from contextlib import suppress

import trio

from deltabox.client import run_directory
from deltabox.errors import StateError
from deltabox.helper.live_session import LiveSession
from deltabox.policy.host import stamp
from deltabox.policy.profiles import PROFILES, agent_named, with_arguments, without_own_sandbox

_LOGIN_POLL_SECONDS = 0.5


class Agents:
    def __init__(self, live: LiveSession) -> None:
        self._live = live
        self._logins: dict[str, list[int] | None] | None = None  # the files, with their stamps
        self._has_begun = self.has_login = False

    def command(self, argv: list[str]) -> tuple[list[str], list[str]]:
        """The command line to run, and notices. Add to it only by `profiles.with_arguments`."""
        if (agent := agent_named(argv)) is None:
            return argv, []
        profile, variables = PROFILES[agent], dict(self._live.sandbox.variables)
        for api in profile.apis:
            if api.url_option and (url := variables.get(api.url_variable)):
                argv = with_arguments(argv, [word.format(url) for word in api.url_option])
                break
        notice = f"{agent} runs with {profile.turned_off} off: the session confines it"
        return without_own_sandbox(profile, argv), [notice] if profile.turned_off else []

    def prepare(self, program: str, environ: Mapping[str, str]) -> None:
        """Bring logins and memory up to date for a command, in a session with a profile."""
        from deltabox.policy import conversations

        self.settle_logins()
        live, root = self._live, self._live.session.project.root
        place = conversations.Place(live.moved.get(root, root), live.sandbox.own_root)
        with suppress(OSError):  # on a full disk, commands must still run
            if not self._has_begun:
                conversations.note_place(live.session, place)
            if not self._has_begun or agent_named([program]):
                conversations.bring_memory(live.session, live.policy, place, environ)
            self._has_begun = True

    def settle_logins(self) -> None:
        """If a login was refreshed, here or on the host, pass that on."""
        known, live = self._logins, self._live
        now = {path: stamp(path) for path in known or ()}
        if not live.policy.profiles or now == known:
            return
        from deltabox.policy.logins import settle

        with suppress(OSError, StateError):
            # The stamps are those from before, so that no change meanwhile is missed.
            self._logins = {
                p: now.get(p, []) for p in settle(live.session.project.state, live.home)
            }
            self.has_login = any(map(os.path.exists, self._logins))
            if self.has_login:
                run_directory.touch(run_directory.login_marker(live.session))

    async def watch_logins(self) -> None:
        while self._live.policy.profiles:
            await trio.sleep(_LOGIN_POLL_SECONDS)
            self.settle_logins()
