"""Translate a policy into the sandbox's `Confinement`."""

import os
from collections.abc import Mapping, Sequence
from typing import cast

from deltabox.policy.home import home_directory, home_seen_at
from deltabox.policy.host import SYSTEM, within, within_any
from deltabox.policy.model import Policy
from deltabox.state.layout import ProjectPaths, SessionPaths
from deltabox_isolation.confinement import (
    Bind,
    Confinement,
    ContainerOptions,
    FuseMount,
    Key,
    Limits,
    Network,
    NetworkMode,
    Publish,
)


def sandbox_directory(session: SessionPaths) -> str:
    return session.file("sandbox")


def container_record(project: ProjectPaths, id: str) -> str:
    return project.file("containers", f"{id}.json")


def store_binds(policy: Policy, session: SessionPaths) -> list[Bind]:
    """The private store that stands in for pnpm's, unless commands may write the real one.

    It lies beside the private HOME, where no command can put a link in its place.
    """
    store = policy.pnpm_store
    if store is None or within_any(store, policy.write):
        return []
    if within_any(store, (*policy.toolchains, *policy.read, *SYSTEM)) and not os.path.isdir(store):
        return []  # no mount point can be made there
    os.makedirs(private := f"{home_directory(session.project, policy)}.pnpm", 0o700, exist_ok=True)
    return [Bind(private, store)]


def confinement(
    policy: Policy,
    session: SessionPaths,
    *,
    id: str = "",
    trees: Mapping[str, str],
    tmp: str,
    fuse: FuseMount | None = None,
    also_read: Sequence[str] = (),
    also_bind: Sequence[Bind] = (),
) -> Confinement:
    """The confinement of a session with this policy.

    `trees` maps the project, and each git directory outside it, to where the view serves it: in
    the direct view, to itself. `tmp` becomes /tmp, and `also_read` is for object stores that
    the repository borrows. The private HOME keeps its path.
    """
    project = session.project
    read = [path for path in policy.read if not within(path, project.root)]
    closed = [project.state]
    if (home := policy.real_home) and not any(within(system, home) for system in SYSTEM):
        opened = [os.path.realpath(path) for path in (*read, *policy.write)]
        closed += [] if within_any(home, opened) else [home]
    direct = [target for target, source in trees.items() if source == target]
    views = [Bind(trees[target], target, view=True) for target in trees if target not in direct]
    own_loopback = policy.network != "open" or policy.image
    on_host = Confinement(
        directory=sandbox_directory(session),
        read=(*policy.toolchains, *read, *filter(_is_object_store, also_read)),
        write=(home_directory(project, policy), *policy.write, *direct),
        deny=tuple(closed),
        sockets=policy.sockets,
        binds=(*views, Bind(tmp, "/tmp"), *also_bind),
        fuse=fuse,
        network=Network(
            cast(NetworkMode, policy.network),
            policy.allow_hosts if policy.network == "allowlist" else (),
            policy.deny_hosts,
            tuple(Publish(*ports) for ports in policy.publish if own_loopback),
            _keys(policy, project) if policy.keys else (),
        ),
        limits=Limits(policy.max_processes, policy.max_open_files, policy.max_memory_bytes),
        require=policy.require,
    )
    return _in_container(on_host, policy, project, id) if policy.image else on_host


def _in_container(
    on_host: Confinement, policy: Policy, project: ProjectPaths, id: str
) -> Confinement:
    """The image takes the place of the host's toolchains, and the private HOME that of the home."""
    home = Bind(home_directory(project, policy), home_seen_at(project, policy))
    return on_host._replace(
        read=on_host.read[len(policy.toolchains) :],
        write=policy.write,
        deny=(project.state, home.target),
        binds=(home, *on_host.binds),
        container=ContainerOptions(
            container_record(project, id),
            home.target,
            policy.cpus,
            policy.memory,
            policy.platform,
            policy.read_only_root,
            policy.tmpfs,
            policy.cap_add,
            policy.cap_drop,
            policy.docker,
        ),
    )


def _keys(policy: Policy, project: ProjectPaths) -> tuple[Key, ...]:
    from deltabox.policy.keys import placeholder

    return tuple(k._replace(placeholder=placeholder(project, k.variable)) for k in policy.keys)


def _is_object_store(path: str) -> bool:
    """Whether a path looks like a git object store.

    Their list is a file in the project, so it must not open just any directory.
    """
    return os.path.basename(os.path.realpath(path)) == "objects" and os.path.isdir(f"{path}/pack")
