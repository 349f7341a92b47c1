"""The configuration of a session's view: its source, target and rules."""

import os
from collections.abc import Callable
from contextlib import closing

from deltabox.client.run_directory import mountpoint
from deltabox.git.jj import frozen_parts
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
    source = target = os.fsencode(session.project.root)
    return ViewConfig(
        source=source,
        target=target,
        outside_roots=tuple(map(os.fsencode, record.outside_roots)),
        directory=os.fsencode(session.file("view")),
        publications=Log(session.project),
        rules=PathRules(policy, session.project, session),
        max_storage_bytes=policy.max_storage_bytes,
        inside_roots=inside_roots(source)
        + (frozen_parts(source) if record.backend.private else ()),
        ignored=lambda view: _ignored(view, source),
        ignored_in_source=lambda path: _is_ignored(source, path),
    )


def view_path(session: SessionPaths, record: SessionRecord, policy: Policy | None = None) -> str:
    """Where the host has a session's view. Commands see it there unless they get their own root.

    It depends only on the project, the session's name and the kind of view.
    """
    config, mount = view_config(session, record, policy), os.fsencode(mountpoint(session))
    return os.fsdecode(record.backend.trees(config, mount)[b""])


def _ignored(view: View, source: bytes) -> Callable[[bytes], bool]:
    from deltabox.git.ignore import IgnoredDirectories

    directories = IgnoredDirectories(view, source)
    return lambda directory: directories.of_directory(directory) is not None


def _is_ignored(source: bytes, path: bytes) -> bool:
    from deltabox.git.ignore import IgnoredDirectories, ProjectFiles
    from deltabox.store.tree import Tree

    with closing(Tree(os.fsdecode(source))) as tree:
        return IgnoredDirectories(ProjectFiles(tree), source).ignores(path)
