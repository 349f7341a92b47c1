"""Sessions that stand on a git commit, and not on the project's checkout.

`--base` starts one, and `commit --branch` leaves one. Wherever the checkout has something else, the
commit's file is both the session's version and its base, so only the session's own work is pending.
Any move of the baseline ends that: the session has then joined the checkout.
"""

import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from typing import NamedTuple

from deltabox.changes import ledger as ledgers
from deltabox.changes.changeset import ChangeSet
from deltabox.changes.scratch import Scratch
from deltabox.changes.strategy import MAX_REF_BYTES, require_repository
from deltabox.changes.workspace import Workspace
from deltabox.errors import NotFoundError, UnavailableError
from deltabox.faults import point
from deltabox.git.branches import WorkTree
from deltabox.git.checkouts import Checkouts
from deltabox.git.host import HostGit, using_git
from deltabox.git.ignore import Files, IgnoredDirectories, ProjectFiles
from deltabox.git.pending import PendingGit
from deltabox.git.publisher import unfinished
from deltabox.git.ref_moves import log_line
from deltabox.git.rewrite import Rewrite, based_on, missing_objects
from deltabox.store.log import as_text
from deltabox.store.tree import Tree
from deltabox.text import printable
from deltabox_fs.content import copy_out, digested
from deltabox_fs.git import Unsupported, refs
from deltabox_fs.git.directories import git_dirs, inside_roots, is_git_path
from deltabox_fs.git.frozen import frozen_by
from deltabox_fs.paths import above_all, ancestors, enclosing, join, parent
from deltabox_fs.version import Hold, Stale, Version, is_directory, is_file, same
from deltabox_fs.view import Change, Edit, Isolate, Put, Revert, Settle


class Start(NamedTuple):
    """The commit that `--base` names."""

    commit: bytes
    base: ledgers.Base


def find_start(project: bytes, ref: str, *, is_private: bool) -> Start:
    """Raises NotFoundError unless the person's git takes `ref` for one commit."""
    require_repository(project, is_private, "--base")
    dirs, name = git_dirs(project), os.fsencode(ref)
    assert dirs is not None
    words: list[bytes] = []
    if name and len(name) <= MAX_REF_BYTES and name[0] not in b"-^" and b"\0" not in name:
        asked = "rev-parse", name + b"^{commit}", "--symbolic-full-name", name, "--"
        try:
            host = HostGit(project, dirs.private)
            words = host.run(*asked, work_tree=project, succeeds=(0, 128)).split()
        except Unsupported as problem:
            raise UnavailableError(f"--base needs git: {problem}", "Nothing was started.") from None
    if words[-1:] != [b"--"] or len(words) > 3 or not refs.is_id(words[0]) or b".." in name:
        raise NotFoundError(
            f"git knows no commit '{printable(ref[:200])}'",
            "Nothing was started. Check `git branch -a`, or fetch it first.",
        )
    moves = words[1].startswith((b"refs/heads/", b"refs/remotes/"))
    return Start(words[0], ledgers.Base(ref, as_text(words[1]) if moves else None))


def start_at(workspace: Workspace, project: Tree, start: Start) -> None:
    """Make a new session show a commit, clean, on a detached HEAD."""
    view = workspace.view
    git = PendingGit(view, workspace.project, (), {}, ())
    with git, Scratch(workspace.paths) as scratch, using_git("the session was not started"):
        tree = own_tree(git, project)
        checkouts = Checkouts(tree, scratch.name)
        files = checkouts.in_place_of_the_project(start.commit)
        rewrite = Rewrite(tree, scratch.name)
        # `git status` reads this line, to say where HEAD is detached.
        moving = b"checkout: moving from HEAD to " + start.commit
        log = [log_line(tree.commits[0], start.commit, moving)]
        for side in rewrite.now, rewrite.base:
            side.check_out(start.commit, start.commit, log)
            side.set_index(checkouts.index(start.commit))
            side.end_operations()
        shown = {p: v for p, v in files.items() if not workspace.rules.absent(p, False)}
        edits = [
            *placing(ProjectFiles(project), checkouts, shown),
            *rewrite.edits(running=False),
            Isolate(b""),
        ]
        if workspace.backend.copies:
            edits += missing_objects(view, tree)  # a partial clone has just fetched some
        point("base.checked_out")
        view.update(edits)
    ledgers.save(workspace.paths, ledgers.Ledger({}, view.baseline, base=start.base))


def own_tree(git: PendingGit, project: Tree) -> WorkTree:
    """The project's own work tree. Raises Unsupported if its repository cannot be read."""
    for tree in git.work_trees(project, (), with_own=True):
        if tree.top == b"" and tree.ours is not None:
            if problem := git.problem_in(tree.private):
                raise Unsupported(problem)
            if tree.repo.unfinished:
                raise unfinished(tree.repo)
            return tree
    raise Unsupported("the project's git directory cannot be read")


def placing(
    view: Files,
    checkouts: Checkouts,
    files: Mapping[bytes, Version | None],
    tokens: Mapping[bytes, int] | None = None,
) -> Iterator[Edit]:
    """The edits that give paths these versions, as their bases too. Directories come and go.

    With `tokens`, those of the touched paths, the view refuses if a command has written one since.
    """
    needed = above_all(path for path, version in files.items() if version)
    gone = {path for path, version in files.items() if version is None} - needed
    emptied = above_all(gone) - needed
    for path in sorted(emptied, reverse=True):
        if all(join(path, name) in gone for name in view.names(path)):
            gone.add(path)

    def token(path: bytes) -> int | None:
        return None if tokens is None or path not in files else tokens.get(path, 0)

    for path in sorted(gone, reverse=True):
        if not files.get(path):
            yield from based_on(path, None, None, token(path))
    for path in sorted(needed):
        if not is_directory(view.look(path)):
            directory = checkouts.directory
            yield from based_on(path, directory, directory)
    for path, version in sorted(files.items()):
        if version:
            yield from based_on(path, version, version, token(path))


@using_git()
def join_checkout(
    workspace: Workspace, project: Tree, changes: ChangeSet, scratch: Scratch
) -> set[bytes]:
    """Make the session one that began on the project's branch, when that was at its own commit.

    The sync or commit that follows does the rest. Returns the commit that the session is at.
    """
    tree = own_tree(changes.git, project)
    start, end, _ = tree.commits
    assert tree.theirs is not None
    rewrite = Rewrite(tree, scratch.name)
    if start and end:
        rewrite.now.check_out(tree.theirs, end)
        rewrite.base.check_out(tree.theirs, start)
    # To the checkout, a directory that only the commit has is as new as the session's file in it.
    view = workspace.view
    above = above_all(c.path for c in changes.changes if c.now and not c.base)
    lacking = (path for path in sorted(above) if project.look(path) is None)
    added = [edit for path in lacking for edit in based_on(path, None, view.look(path))]
    view.update([*added, *rewrite.edits(running=bool(workspace.running()))])
    point("base.joined")
    return {end} if end else set()


def reverting(workspace: Workspace, scratch: Scratch, roots: Collection[bytes]) -> list[Edit]:
    """Edits that bring back the bases at and below `roots`, where a Revert shows the checkout."""
    view, ledger = workspace.view, ledgers.load(workspace.paths)
    git_roots = view.frozen()
    bases: dict[bytes, Version | None] = {}
    settles: list[Edit] = []
    for change in view.changes():
        is_chosen = b"" in roots or enclosing(change.path, roots) is not None
        if is_chosen and _may_differ(change, git_roots):
            bases[change.path] = change.base
        if is_chosen and ledger.files_at and (record := ledger.unresolved.get(change.path)):
            bases[change.path] = record.theirs
            settles.append(Settle(change.path, record.theirs))
    tops = {b"", *workspace.outside_roots}
    needed = {up for path, base in bases.items() if base for up in ancestors(path, tops)} - tops
    bases |= {p: view.look(p, base=True) for p in needed - bases.keys() if not view.look(p)}
    copies = {path: stable_copy(base, scratch) for path, base in bases.items() if base}
    if lost := [path for path, copy in copies.items() if copy is None]:
        with _checkouts(workspace, scratch) as (checkouts, commit):
            copies |= checkouts.files(commit, lost)
    added = {path for path, base in bases.items() if base is None}
    edits: list[Edit] = [Put(path, None) for path in sorted(added) if parent(path) not in added]
    edits += [Put(path, copy) if copy else Revert(path) for path, copy in sorted(copies.items())]
    return [*edits, *settles]


def after_restore(workspace: Workspace, paths: Collection[bytes]) -> None:
    """Put the commit's files at these paths, where a view that is a copy took the checkout's."""
    view = workspace.view
    ignored, inside = IgnoredDirectories(view, workspace.source), inside_roots(workspace.source)
    paths = [p for p in paths if not is_git_path(p, inside) and not is_directory(view.look(p))]
    with Scratch(workspace.paths) as scratch, _checkouts(workspace, scratch) as (checkouts, commit):
        found = checkouts.files(commit, paths).items()
        files = {path: file for path, file in found if file or not ignored.ignores(path)}
        view.update(list(placing(view, checkouts, files)))


@contextmanager
def _checkouts(workspace: Workspace, scratch: Scratch) -> Iterator[tuple[Checkouts, bytes]]:
    """What checks out the commit that the session's files come from, and that commit."""
    files_at = ledgers.load(workspace.paths).files_at
    git = PendingGit(workspace.view, workspace.project, (), {}, ())
    with (
        using_git("the session's files could not be put back"),
        git,
        closing(Tree(workspace.project.root)) as project,
    ):
        tree = own_tree(git, project)
        if not (commit := files_at.encode() if files_at else tree.commits[0]):
            raise Unsupported("the session's base has no commit")
        yield Checkouts(tree, scratch.name), commit


def _may_differ(change: Change, git_roots: Sequence[bytes]) -> bool:
    """Whether a path may not be as its base. New git objects stay: its commit may be among them."""
    path, base, now = change[:3]
    if enclosing(path, set(git_roots)) is not None and frozen_by(path, git_roots) is None:
        return base is not None and now is None
    with suppress(Stale):
        return not same(base and digested(base), now and digested(now))
    return True


def stable_copy(version: Version, scratch: Scratch) -> Version | None:
    """A version whose bytes outlast any edit of the view. None if they are lost."""
    if not is_file(version):
        return version
    try:
        copy_out(version, copy := scratch.name())
    except Stale:
        return None
    return version._replace(source=copy, hold=Hold.STABLE, stamp=None, link=0)
