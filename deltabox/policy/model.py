"""The data of a policy, and its stored form."""

import os
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

from deltabox.state.files import damaged, load_json, save_json
from deltabox.state.layout import SessionPaths
from deltabox_fs.kinds import Backend
from deltabox_isolation.confinement import Key

NETWORK_MODES = ("open", "allowlist", "none")  # from the widest to the tightest

ALLOWED_LATER = "policy allow"  # the source of what a live session was given

# One list for each source. A `!` takes back patterns of its own list only, so that no source
# can undo what another asked for.
PatternLists = tuple[tuple[str, ...], ...]


class Origin(NamedTuple):
    """One value of a policy, or one item of a list, with where it came from."""

    key: str  # as a policy file spells it, such as "network.allow"
    value: str | int | float
    source: str  # "FILE:LINE", a flag, "profile NAME", ...


class PolicyOptions(NamedTuple):
    """The policy flags of a new session. Relative paths start at the current directory.

    One value may stand in for a list of one.
    """

    file: str | os.PathLike[str] | None = None
    network: str | None = None
    allow_hosts: Sequence[str] = ()
    allow_read: Sequence[str | os.PathLike[str]] = ()
    allow_write: Sequence[str | os.PathLike[str]] = ()
    allow_sockets: Sequence[str | os.PathLike[str]] = ()
    publish: Sequence[str] = ()  # "HOST:GUEST" ports
    profiles: Sequence[str] = ()  # "none" keeps the command's name from choosing one
    image: str | os.PathLike[str] | None = None  # or a Containerfile or devcontainer.json
    engine: str | None = None
    cpus: float | str | None = None
    memory: int | str | None = None  # bytes, or a size such as "2G"
    platform: str | None = None
    read_only: bool = False  # the container's root
    tmpfs: Sequence[str] = ()
    cap_add: Sequence[str] = ()
    cap_drop: Sequence[str] = ()
    docker: bool = False
    browser: bool | int = False  # or the host's port to watch it at
    secrets: Sequence[str] = ()  # "VAR=HOST", or "profile" for the agent's own API keys


class Policy(NamedTuple):
    """A session's policy, beyond the defaults. `Policy()` is the defaults with no toolchains."""

    read: tuple[str, ...] = ()  # absolute; one inside the project shows a hidden secret
    write: tuple[str, ...] = ()  # absolute, outside the project: these writes cannot be undone
    sockets: tuple[str, ...] = ()
    deny: PatternLists = ()
    read_only: PatternLists = ()
    disposable: PatternLists = ()
    network: str = "open"
    allow_hosts: tuple[str, ...] = ()
    deny_hosts: tuple[str, ...] = ()
    publish: tuple[tuple[int, int], ...] = ()  # (the host's port, the session's port)
    env_pass: tuple[str, ...] = ()
    env_set: tuple[tuple[str, str], ...] = ()
    max_storage_bytes: int | None = None
    max_processes: int | None = None
    max_open_files: int | None = None
    max_memory_bytes: int | None = None
    require: tuple[str, ...] = ()
    profiles: tuple[str, ...] = ()
    real_home: str | None = None  # unreadable even where it lies in a system directory
    toolchains: tuple[str, ...] = ()  # readable paths that the caller's environment led to
    toolchain_env: tuple[tuple[str, str], ...] = ()  # how tools find those from another HOME
    git_config: tuple[tuple[str, str], ...] = ()  # overrides what git reads in its files
    git_config_if_moved: tuple[tuple[str, str], ...] = ()  # these name the project's own path
    secrets: tuple[str, ...] = ()  # as they were given
    keys: tuple[Key, ...] = ()  # what those come to, without their placeholders
    pnpm_store: str | None = None  # the real one, at whose path commands get a private one
    origins: tuple[Origin, ...] = ()
    notices: tuple[str, ...] = ()  # to be said once, when the session starts
    image: str | None = None  # a name, or the absolute path of a file; the rest need it
    engine: str | None = None
    cpus: float | None = None
    memory: int | None = None
    platform: str | None = None
    read_only_root: bool = False
    tmpfs: tuple[str, ...] = ()
    cap_add: tuple[str, ...] = ()
    cap_drop: tuple[str, ...] = ()
    docker: bool = False
    browser: int = False  # True, or the port; on Linux it needs no image

    def has(self, key: str, value: str | float) -> bool:
        """Whether some source gave this value, and it takes effect."""
        is_ignored = key == "network.allow" and self.network == "none"
        return not is_ignored and any(origin[:2] == (key, value) for origin in self.origins)

    def warnings(self, view: Backend | None = None) -> list[str]:
        """What `status` says of this policy in a session with that view."""
        lasting = [f"writes to {path} go to the host and cannot be undone" for path in self.write]
        return lasting + self.unenforced(view) if view else lasting

    def unenforced(self, view: Backend) -> list[str]:
        """Warnings about the keys of this policy that a view cannot enforce."""
        lacking = []
        if not view.limits_storage and self.max_storage_bytes is not None:
            lacking.append("limits.max_storage_bytes")
        if not view.enforces_rules:
            lacking += [f"filesystem.{key}" for key in ("deny", "read_only") if getattr(self, key)]
        return [f"{key} is not enforced in the {view.kind} view" for key in lacking]


class RunConfined(Protocol):
    def __call__(
        self, argv: Sequence[str], cwd: str, streams: tuple[int, int, int], timeout: float
    ) -> int:
        """Run a command in the session, though its locks are held, and return its status.

        Raises DeltaboxError if it cannot start.
        """


def save_policy(session: SessionPaths, policy: Policy) -> None:
    save_json(session.file("policy.json"), policy._asdict())


def session_policy(session: SessionPaths) -> Policy:
    path = session.file("policy.json")
    try:
        return from_stored(load_json(path))
    except FileNotFoundError:
        if not os.path.isdir(session.directory):
            raise
        raise damaged(path, "it is missing") from None
    except TypeError as error:  # an unknown key, which cannot be enforced
        raise damaged(path, str(error)) from None


def from_stored(data: dict[str, Any]) -> Policy:
    policy = Policy(**{key: _frozen(value) for key, value in data.items()})
    origins = tuple(Origin(*origin) for origin in policy.origins)
    return policy._replace(origins=origins, keys=tuple(Key(*key) for key in policy.keys))


def _frozen(value: Any) -> Any:
    return tuple(map(_frozen, value)) if isinstance(value, list | tuple) else value
