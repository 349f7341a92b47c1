"""What a live session does for an agent's command: the arguments that it adds."""

from deltabox.helper.live_session import LiveSession
from deltabox.policy.profiles import PROFILES, agent_named, without_own_sandbox


class Agents:
    def __init__(self, live: LiveSession) -> None:
        self._live = live

    def command(self, argv: list[str]) -> tuple[list[str], list[str]]:
        """The command line to run, and notices. Add to it only by `profiles.with_arguments`."""
        if (agent := agent_named(argv)) is None:
            return argv, []
        profile = PROFILES[agent]
        notice = f"{agent} runs with {profile.turned_off} off: the session confines it"
        return without_own_sandbox(profile, argv), [notice] if profile.turned_off else []
