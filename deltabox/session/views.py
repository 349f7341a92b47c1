"""From a session's record to its view."""

import os
from collections.abc import Callable

from deltabox.client.run_directory import load_facts
from deltabox.policy.model import Policy, session_policy
from deltabox.policy.rules import PathRules
from deltabox.state.layout import SessionPaths
from deltabox.state.record import SessionRecord
from deltabox.store.log import Log
from deltabox_fs.git.directories import inside_roots
from deltabox_fs.view import View, ViewConfig


def view_config(
    session: SessionPaths, record: SessionRecord, policy: Policy | None = None
) -> ViewConfig:
    policy = policy or session_policy(session)
    return ViewConfig(
        project=os.fsencode(session.project.root),
        outside_roots=tuple(map(os.fsencode, record.outside_roots)),
        directory=os.fsencode(session.file("view")),
        publications=Log(session.project),
        rules=PathRules(policy, session.project, session),
        max_storage_bytes=policy.max_storage_bytes,
        inside_roots=inside_roots(os.fsencode(session.project.root)),
        ignored=lambda view: _ignored(view, os.fsencode(session.project.root)),
    )


def _ignored(view: View, project: bytes) -> Callable[[bytes], bool]:
    from deltabox.git.ignore import IgnoredDirectories

    directories = IgnoredDirectories(view, project)
    return lambda directory: directories.of_directory(directory) is not None


def create_view(
    session: SessionPaths,
    record: SessionRecord,
    baseline: int,
    policy: Policy | None = None,
    progress: Callable[[int], None] | None = None,
) -> None:
    """`progress` hears from the views that copy the project."""
    config = view_config(session, record, policy)
    if record.view == "fuse":
        from deltabox_fs import fuse

        fuse.create(config, baseline)
    elif record.view == "clone":
        from deltabox_fs import clone

        clone.create(config, baseline, progress)
    else:
        from deltabox_fs import direct

        direct.create(config, baseline, progress)


def open_view(session: SessionPaths, record: SessionRecord, policy: Policy | None = None) -> View:
    config = view_config(session, record, policy)
    if record.view == "fuse":
        from deltabox_fs import fuse

        return fuse.open_view(config)
    if record.view == "clone":
        from deltabox_fs import clone

        return clone.open_view(config)
    from deltabox_fs import direct

    return direct.open_view(config)


def view_trees(session: SessionPaths, record: SessionRecord) -> dict[str, str]:
    """Where commands have seen each root that they did not see at its own path.

    The project's key is "", and an outside root's is its path.
    """
    return {} if record.view == "direct" else load_facts(session).moved
