"""Holding back jj's state, which lands whole and with git's, or not at all.

jj can merge two histories of operations, but not two states of one working copy. It would call the
project's stale, and its remedy takes the person's latest edits out of their files.
"""

import os
from collections.abc import Collection, Iterator, Sequence

from deltabox.changes.changeset import ChangeSet
from deltabox.changes.workspace import Workspace
from deltabox.git.jj import OP_HEADS, directory_of
from deltabox.git.pending import PendingGit
from deltabox.results import HeldBack
from deltabox.store.tree import Tree
from deltabox.text import printable
from deltabox_fs.content import digested
from deltabox_fs.paths import basename, join, parent
from deltabox_fs.version import is_directory, same
from deltabox_fs.view import Change

_CONFIGS = (b".jj/repo/config.toml", b".jj/workspace-config.toml")


def config_held_back(changes: Sequence[Change]) -> Iterator[HeldBack]:
    """The files that jj reads as config, which can make it run a program."""
    detail = "jj reads it as config; commit with --allow-git-hooks if you trust it"
    for change in changes:
        if change.now and change.path.endswith(_CONFIGS) and directory_of(change.path):
            yield HeldBack(os.fsdecode(change.path), "git_config", detail)


def if_overtaken(workspace: Workspace, tree: Tree, changes: Sequence[Change]) -> list[HeldBack]:
    """What is held back because the project's jj has run since the session's first did."""
    ours = [change for change in changes if directory_of(change.path)]
    for jj in _directories(ours):
        heads = jj + OP_HEADS + b"/heads"
        names = set(workspace.view.names(heads) if workspace.view.look(heads) else ())
        for change in ours:
            if parent(change.path) == heads:
                (names.add if change.base else names.discard)(basename(change.path))
        theirs = set(tree.names(heads) if is_directory(tree.look(heads)) else ())
        if (names ^ theirs) - {b"lock"}:
            return _held(workspace, ours, "jj has run in the project too")
    if not all(_is_uncontested(tree, change) for change in ours):
        return _held(workspace, ours, "the project has changed it too")
    return []


def if_git_cannot_follow(
    workspace: Workspace, tree: Tree, changes: ChangeSet, git: PendingGit, held: Collection[bytes]
) -> list[HeldBack]:
    """What is held back because only part of jj's and git's work would land.

    `git` covers the whole session, and `held` are the paths that wait already.
    """
    ours = [change for change in git.files if directory_of(change.path)]
    if not ours:
        return []
    roots = {join(parent(jj), b".git") for jj in _directories(ours)} & set(git.directories())
    if not changes.whole:
        left = [change for change in changes.others if directory_of(change.path)]
        chosen = roots.intersection(changes.git.directories())
        if len(left) == len(ours) and not chosen:
            return []
        if left or chosen != roots:
            return _held(workspace, ours, "only part of it was asked for")
    if not roots.isdisjoint({*held, *changes.git.stuck()}):
        return _held(workspace, ours, "git's work cannot land")
    tops = set(map(parent, _directories(ours)))
    if any(each.top in tops and each.has_moved for each in git.work_trees(tree, (), with_own=True)):
        return _held(workspace, ours, "git has moved in the project")
    return []


def _directories(changes: Sequence[Change]) -> list[bytes]:
    return sorted({jj for change in changes if (jj := directory_of(change.path))})


def _is_uncontested(tree: Tree, change: Change) -> bool:
    theirs = tree.look(change.path, digest=True)
    return same(theirs, change.base) or same(theirs, change.now and digested(change.now))


def _held(workspace: Workspace, changes: Sequence[Change], why: str) -> list[HeldBack]:
    held = []
    for jj in _directories(changes):
        way_out = f"deltabox abort {workspace.paths.name} -- {printable(jj)}"
        detail = f"{why}; to publish only the git commits, run '{way_out}' and commit again"
        held.append(HeldBack(os.fsdecode(jj), "jj", detail))
        if workspace.view.look(git := join(parent(jj), b".git")):
            held.append(HeldBack(os.fsdecode(git), "jj", "git's state waits with jj's"))
    return held
