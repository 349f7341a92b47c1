"""Load a policy from its files and flags. Lists add up; for a single value the last source wins."""

import os
import sys
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from deltabox.errors import PolicyError, UsageError
from deltabox.policy.containers import DEFAULT_IMAGE
from deltabox.policy.host import config_home, expand_home, leads_through, read_regular, real_home
from deltabox.policy.landing import PROJECT_FILE, Defaults
from deltabox.policy.model import NETWORK_MODES, Origin, Policy, PolicyOptions
from deltabox.policy.pnpm import real_store
from deltabox.policy.profiles import NO_PROFILE, PROFILES, announcement, profile_of
from deltabox.policy.schema import KEYS, Context, one_of
from deltabox.policy.toolchains import Toolchains
from deltabox.state.layout import ProjectPaths

_FLAGS = (
    ("allow_read", "--allow-read", "filesystem.read"),
    ("allow_write", "--allow-write", "filesystem.write"),
    ("allow_sockets", "--allow-socket", "filesystem.sockets"),
    ("network", "--network", "network.mode"),
    ("allow_hosts", "--allow-host", "network.allow"),
    ("publish", "--publish", "network.publish"),
    ("secrets", "--secret", "env.secret"),
    ("browser", "--browser", "browser"),
    *(
        (name, f"--{name.replace('_', '-')}", key)
        for key in KEYS
        if (name := key.removeprefix("container.")) != key
    ),
)


class Source(NamedTuple):
    """The values of one policy file, or of the flags."""

    name: str
    origins: list[Origin]
    trusted: bool = True  # else it came with the project, and may only tighten


def standing_sources(
    project: ProjectPaths, options: PolicyOptions, environ: Mapping[str, str]
) -> list[Source]:
    """The user's and the project's policy files, except one that `--policy` names too."""
    named = _named_file(options, environ)
    own = f"{config_home(environ)}/deltabox/policy.toml"
    sources = []
    for path in (own, f"{project.root}/{PROJECT_FILE}"):
        if not os.path.lexists(path):
            continue
        if named and os.path.realpath(named) == os.path.realpath(path):
            continue
        trusted = not leads_through(path, project.root)
        sources.append(_file(path, project, environ, trusted=trusted))
    return sources


def requested_sources(
    project: ProjectPaths, options: PolicyOptions, environ: Mapping[str, str]
) -> list[Source]:
    """The `--policy` file and the flags."""
    sources = []
    if path := _named_file(options, environ):
        sources.append(_file(path, project, environ, trusted=True))
    origins = []
    for field, flag, key in _FLAGS:
        if (given := getattr(options, field)) is None or given is False:
            continue
        for item in [given] if isinstance(given, str | os.PathLike | int | float) else given:
            value = os.fspath(item) if isinstance(item, os.PathLike) else item
            try:
                checked = KEYS[key].check(value, Context(project, environ, os.getcwd()))
                if key.startswith("filesystem.") and not os.path.lexists(str(checked)):
                    raise ValueError("there is no such file or directory")
            except ValueError as error:
                shown = str(value).partition("=")[0] + "=..." if flag == "--secret" else value
                raise UsageError(f"{flag} cannot be {shown!r:.120}: {error}") from None
            origins.append(Origin(key, checked, flag))
    return [*sources, Source("flags", origins)] if origins else sources


def _named_file(options: PolicyOptions, environ: Mapping[str, str]) -> str | None:
    if options.file is None:
        return None
    return os.path.abspath(expand_home(os.fspath(options.file), environ))


def load_defaults(project: ProjectPaths) -> Defaults:
    """The defaults for landing. They are the project's as it is now, and never a session's."""
    if not os.path.lexists(path := f"{project.root}/{PROJECT_FILE}"):
        return Defaults()
    from deltabox.policy.document import parse_defaults

    data = _read(path, project, trusted=False)
    return parse_defaults(data, path, Context(project, {}, project.root))


def _file(path: str, project: ProjectPaths, environ: Mapping[str, str], *, trusted: bool) -> Source:
    from deltabox.policy.document import parse_policy

    data, context = _read(path, project, trusted=trusted), Context(project, environ, project.root)
    return Source(path, parse_policy(data, path, context, trusted=trusted), trusted)


def _read(path: str, project: ProjectPaths, *, trusted: bool) -> bytes:
    from deltabox.policy.document import MAX_FILE_BYTES

    data = None
    try:
        if trusted:  # it may be a pipe, as in `--policy <(...)`
            with open(path, "rb") as file:
                data = file.read(MAX_FILE_BYTES + 1)
        # A repository must not make deltabox quote, or wait on, some file of the host.
        elif (real := os.path.realpath(path)).startswith(f"{project.root}/"):
            data = read_regular(real, MAX_FILE_BYTES + 1)
    except OSError as error:
        raise PolicyError(
            f"cannot read the policy {path}: {error.strerror}", "Check its path and its mode."
        ) from None
    if data is None:
        raise PolicyError(
            f"the policy {path} is not a readable file inside the project",
            "Replace it with one, or remove it.",
        )
    return data


_PATTERN_FIELDS = ("deny", "read_only", "disposable")
_NO_OPTIONS = PolicyOptions()


def load_policy(
    project: ProjectPaths,
    options: PolicyOptions = _NO_OPTIONS,
    *,
    command: Sequence[str] = (),
    environ: Mapping[str, str] = os.environ,
) -> Policy:
    """The policy for a session that starts now.

    `command` chooses an agent's profile by its name. Give it only when a person typed it.
    """
    sources = standing_sources(project, options, environ)
    sources += requested_sources(project, options, environ)
    toolchains = Toolchains(project, environ)
    policy = combine(sources)._replace(
        real_home=os.path.realpath(real_home(environ)),
        toolchains=toolchains.paths,
        toolchain_env=tuple(toolchains.env.items()),
        pnpm_store=real_store(project, environ),
    )
    profiles = chosen_profiles(options, command)
    return with_profiles(policy, profiles, environ) if profiles or policy.secrets else policy


def chosen_profiles(options: PolicyOptions, command: Sequence[str]) -> list[Origin]:
    names = [options.profiles] if isinstance(options.profiles, str) else options.profiles
    chosen = []
    for name in dict.fromkeys(names):
        try:
            chosen.append(Origin("profile", one_of(name, [*PROFILES, "none"]), "--profile"))
        except ValueError as error:
            raise UsageError(f"--profile cannot be {name!r:.120}: {error}") from None
    if NO_PROFILE in chosen and len(chosen) > 1:
        raise UsageError("--profile none contradicts the other --profile", "Leave one out.")
    if not chosen and (agent := profile_of(command)):
        chosen.append(Origin("profile", agent, "the command's name"))
    return chosen


def with_profiles(policy: Policy, chosen: Sequence[Origin], environ: Mapping[str, str]) -> Policy:
    """The policy with these profiles, their API hosts and keys, in place of those that it had."""
    from deltabox.policy.logins import is_logged_in

    names = sorted({str(origin.value) for origin in chosen if origin != NO_PROFILE})
    origins = [
        origin
        for origin in policy.origins
        if origin.key != "profile" and not origin.source.startswith("profile ")
    ]
    origins += chosen
    if policy.network == "allowlist":
        for name in names:
            origins += [Origin("network.allow", h, f"profile {name}") for h in PROFILES[name].hosts]
    hosts = dict.fromkeys(str(each.value) for each in origins if each.key == "network.allow")
    said = (
        announcement(name, policy.network, logged_in=is_logged_in(PROFILES[name], environ))
        for name in names
    )
    policy = policy._replace(
        profiles=tuple(names),
        allow_hosts=tuple(hosts),
        origins=tuple(origins),
        notices=(*policy.notices, *said),
    )
    if not policy.secrets:
        return policy
    from deltabox.policy.keys import with_keys

    return with_keys(policy, environ)


def combine(sources: Sequence[Source]) -> Policy:
    """Merge sources into a policy, ignoring what an untrusted one would widen."""
    trusted = [origin for source in sources if source.trusted for origin in source.origins]
    ceiling = _network_mode(trusted)
    single: dict[str, Origin] = {}
    listed: list[Origin] = []
    fields: dict[str, Any] = {}
    notices = []
    for source in sources:
        kept = [
            origin
            for origin in source.origins
            if source.trusted or _tightens(origin, single.get(origin.key), ceiling)
        ]
        dropped = set(source.origins).difference(kept)
        if ignored := dict.fromkeys(o.key for o in source.origins if o in dropped):
            notices.append(
                f"{source.name} lies in the project, so it may only tighten the policy. "
                f"Ignored: {', '.join(ignored)}. If you trust it, name it with --policy."
            )
        single.update((origin.key, origin) for origin in kept if not KEYS[origin.key].many)
        listed += [origin for origin in kept if KEYS[origin.key].many]
        for field in _PATTERN_FIELDS:
            if lines := tuple(o.value for o in kept if KEYS[o.key].field == field):
                fields[field] = (*fields.get(field, ()), lines)

    allowed = next((origin for origin in listed if origin.key == "network.allow"), None)
    mode = single.get("network.mode")
    # A typed `--allow-host` means an allowlist, even if a file says `open`.
    typed = any(origin.source == "--allow-host" for origin in listed)
    if allowed and (not mode or (typed and mode.value == "open" and mode.source != "--network")):
        single["network.mode"] = Origin("network.mode", "allowlist", f"implied by {allowed.source}")
    for key in ("container.docker", *["browser"] * (sys.platform != "linux")):
        if (needs := single.get(key)) and needs.value:
            implied = Origin("container.image", DEFAULT_IMAGE, f"implied by {needs.source}")
            single.setdefault(implied.key, implied)
    fields.update((KEYS[key].field, origin.value) for key, origin in single.items())
    for key, spec in KEYS.items():
        if spec.many and spec.field not in _PATTERN_FIELDS:
            fields[spec.field] = tuple(dict.fromkeys(o.value for o in listed if o.key == key))
    assignments = (str(o.value).partition("=") for o in listed if o.key == "env.set")
    fields["env_set"] = tuple({name: value for name, _, value in assignments}.items())
    fields["publish"] = tuple(tuple(map(int, pair.split(":"))) for pair in fields["publish"])
    policy = Policy(**fields, origins=(*single.values(), *listed))
    return policy._replace(notices=(*notices, *_without_effect(policy)))


def _network_mode(origins: Sequence[Origin]) -> str:
    modes = [str(origin.value) for origin in origins if origin.key == "network.mode"]
    listing = any(origin.key == "network.allow" for origin in origins)
    mode = modes[-1] if modes else "open"
    return "allowlist" if listing and mode == "open" else mode


def _tightens(origin: Origin, current: Origin | None, ceiling: str) -> bool:
    """Whether a value only restricts. `ceiling` is the trusted sources' network mode."""
    if origin.key == "network.allow":
        return ceiling == "open"  # any list is less than everything
    if origin.key == "network.mode":
        before = str(current.value) if current else ceiling
        return NETWORK_MODES.index(str(origin.value)) >= NETWORK_MODES.index(before)
    if origin.key.startswith("limits.") or origin.key in ("container.cpus", "container.memory"):
        return current is None or float(origin.value) <= float(current.value)
    if origin.key == "container.read_only":
        return bool(origin.value) or not (current and current.value)
    return not KEYS[origin.key].widens


def _without_effect(policy: Policy) -> list[str]:
    """Notices about values that have no effect. A restriction that would not hold is an error."""
    notices = []
    for key, value, source in policy.origins:
        if key == "network.deny" and policy.network == "open":
            raise PolicyError(
                f"{source}: network.deny cannot be enforced on an open network",
                'Add mode = "allowlist". With allow = ["*"], every other public host stays open.',
            )
        if key.startswith("container.") and not policy.image and value:
            if source.startswith("--"):
                raise UsageError(f"{source} needs --image", "Try --image default.")
            if key in ("container.cpus", "container.memory", "container.read_only"):
                notices.append(f"{source}: {key} has no effect without --image")
        if key == "container.docker" and value and (policy.read_only_root or policy.cap_drop):
            raise PolicyError(
                f"{source}: a container with Docker inside can have no read-only root or cap_drop",
                "Leave one of them out.",
            )
        if source == "--allow-host" and policy.network != "allowlist":
            notices.append(f"--allow-host has no effect: the network is {policy.network}")
        if key == "network.publish" and policy.network == "open" and not policy.image:
            notices.append(
                f"{source} has no effect: on an open network, a session's ports are the host's"
            )
        if key == "filesystem.write" and not os.path.exists(str(value)):
            notices.append(f"{source}: {value} does not exist, so it cannot be made writable")
    return list(dict.fromkeys(notices))
