"""The inside directory, which a session's commands can read: `deltabox`, its socket and its key.

Without namespaces, an older Landlock lets a command connect to any socket by its path, a sibling's
included. It cannot read a sibling's files, so each request must bring the key.
"""

import os
import shutil
from contextlib import suppress

from deltabox.client.launcher import LAUNCHER
from deltabox.policy.host import within_any
from deltabox.policy.model import Policy
from deltabox.policy.profiles import agent_named, with_arguments
from deltabox.state.layout import SessionPaths
from deltabox_isolation.confinement import Bind

USUAL_PLACE = "/run/deltabox/session"


class InsideDirectory:
    def __init__(self, session: SessionPaths, policy: Policy) -> None:
        self.path = session.file("run", "inside")
        self._has_claude, self._installed = "claude" in policy.profiles, set[str]()
        self.key = os.urandom(16).hex().encode()
        # No mount point can be made where the host's own /run shows.
        is_taken = within_any(USUAL_PLACE, map(os.path.realpath, (*policy.read, *policy.write)))
        self.bind = Bind(self.path, self.path if is_taken else USUAL_PLACE, False, sockets=True)
        os.makedirs(self.path, 0o700, exist_ok=True)
        with suppress(OSError):  # on a full disk, commands must still run
            # In place, since ext4 flushes a file that is replaced.
            with open(os.open(self.file("key"), os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
                file.write(self.key)
            self._install_launcher(os.path.join(session.project.state, "launcher"))

    def file(self, name: str) -> str:
        return os.path.join(self.path, name)

    def hooked(
        self, id: str, argv: list[str], seen_at: str, rounds: int
    ) -> tuple[list[str], dict[str, str]]:
        """A command's arguments and further variables, with which an agent reports its steps."""
        named = agent_named(argv)
        if named is None and not self._has_claude:
            return argv, {}
        from deltabox.inside import hooks

        if (agent := named or "claude") not in hooks.AGENTS:
            return argv, {}
        if agent not in self._installed:
            try:
                hooks.install(agent, self.path)
            except OSError:  # on a full disk, commands must still run
                return argv, {}
            self._installed.add(agent)
        variables = {"DELTABOX_AGENT_ID": id}
        if named is None:  # a script that may start it
            return argv, variables | {"CLAUDE_CODE_PLUGIN_DIRS": hooks.plugin(seen_at)}
        if agent == "claude" and rounds >= hooks.CLAUDE_ROUNDS:
            variables["CLAUDE_CODE_STOP_HOOK_BLOCK_CAP"] = str(rounds + 1)
        return with_arguments(argv, hooks.arguments(agent, argv, seen_at)), variables

    def _install_launcher(self, shared: str) -> None:
        """Link to the state's copy, which spares each session a megabyte.

        Never to the installed one: a `chmod -R` of the state would reach it.
        """
        own, wanted = self.file("deltabox"), _stamp(LAUNCHER)
        if _stamp(own) == wanted:
            return
        if _stamp(shared) != wanted:
            os.rename(shutil.copy2(LAUNCHER, self.file("new")), shared)
        with suppress(FileNotFoundError):
            os.unlink(own)
        try:
            os.link(shared, own)
        except OSError:  # a filesystem without hard links
            shutil.copy2(shared, own)


def _stamp(path: str) -> tuple[int, int, int] | None:
    with suppress(FileNotFoundError):
        status = os.stat(path)
        return status.st_size, status.st_mtime_ns, status.st_mode
    return None
