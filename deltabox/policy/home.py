"""The private HOME: one for each project and set of profiles, seeded from the real one.

A session that could write an agent's HOME could read its login or plant a program there, so
sessions share a HOME only if their profiles are the same. Download caches live in it too.
"""

import os
import zlib
from collections.abc import Mapping

from deltabox._version import __version__
from deltabox.errors import StateError
from deltabox.policy.environment import named_proxies
from deltabox.policy.host import stamp, within
from deltabox.policy.model import Policy
from deltabox.policy.profiles import PROFILES, keeps_logins_out
from deltabox.state.files import load_json, save_json
from deltabox.state.layout import ProjectPaths

# The variables that say where the real settings are.
_LOCATORS = (
    *("HOME", "XDG_CONFIG_HOME", "PIP_CONFIG_FILE", "UV_CONFIG_FILE"),
    *("NPM_CONFIG_USERCONFIG", "npm_config_userconfig", "CARGO_HOME", "JJ_CONFIG"),
    *(variable for profile in PROFILES.values() for _, variable in profile.moved_by),
    *("XDG_CACHE_HOME", "XDG_DATA_HOME", "GRADLE_USER_HOME"),
)


def home_directory(project: ProjectPaths, policy: Policy) -> str:
    """Containers have HOMEs of their own: what one installs there may not run on the host."""
    name = "+".join(sorted(policy.profiles)) or "default"
    if policy.profiles and policy.keys:  # the usual one may have a key in an agent's settings
        kept_out = ascii(sorted(key.variable for key in policy.keys))
        name += f"+secret-{zlib.crc32(kept_out.encode()):08x}"
    return project.file("home", f"{name}@container" if policy.image else name)


def home_seen_at(project: ProjectPaths, policy: Policy) -> str:
    """Where commands find it. In a container that is the real home's path, if that can be had."""
    if not policy.image:
        return home_directory(project, policy)
    home = policy.real_home or "/"
    is_taken = home in ("/", "/tmp") or within(home, project.root)
    return "/home/deltabox" if is_taken else home


def seed_home(
    project: ProjectPaths, policy: Policy, environ: Mapping[str, str] = os.environ
) -> str:
    """Bring the private HOME up to date with the real one, and return its path.

    A file is replaced only when what the real home gives for it changes, so what a command has
    written there stays. If nothing has changed this costs a stat for each file.
    """
    directory = home_directory(project, policy)
    manifest = f"{directory}.json"
    key = [__version__, *(environ.get(name) for name in _LOCATORS), _git_variables(environ)]
    key += named_proxies(environ)
    masks: dict[str, str] = {}
    if policy.profiles and policy.keys:
        from deltabox.policy import keys

        masks = keys.masks(project, policy, environ)
        key.append(zlib.crc32(ascii(masks).encode()))
    try:
        last = load_json(manifest)
    except (FileNotFoundError, StateError):
        last = {}
    if (
        last.get("key") != key
        or any(stamp(path) != seen for path, seen in last["sources"].items())
        or not all(os.path.lexists(f"{directory}/{path}") for path in last["files"])
    ):
        from deltabox.policy.dotfiles import write_dotfiles

        try:
            os.makedirs(directory, 0o700, exist_ok=True)
            written = last.get("files", {})
            seen_at = home_seen_at(project, policy)
            fresh = write_dotfiles(
                directory, project.root, policy, environ, written, seen_at, masks
            )
            save_json(manifest, {"key": key, **fresh})
        except OSError as error:
            raise StateError(
                f"cannot prepare the private HOME {directory}: {error.strerror}",
                "Free some space there, or remove that directory: it is made again when needed.",
            ) from None
    if policy.profiles and not keeps_logins_out(policy):
        from deltabox.policy.logins import share

        for name in policy.profiles:
            share(project.state, directory, PROFILES[name], environ)
    return directory


def _git_variables(environ: Mapping[str, str]) -> int:
    """A checksum of the variables that locate or hold git's config, which may have a token."""
    names = sorted(name for name in environ if name.startswith("GIT_CONFIG_"))
    return zlib.crc32(ascii([(name, environ[name]) for name in names]).encode())
