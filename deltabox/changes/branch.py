"""`commit --branch`: publishing a session's work to a branch, and to no checkout.

The session's own git gets all of the work first. What is published is then one ref, so after a
kill at any point the same command finishes the job.
"""

import os
from collections.abc import Callable, Iterator

from deltabox.changes import ledger as ledgers
from deltabox.changes.approval import Approval
from deltabox.changes.base import own_tree, stable_copy
from deltabox.changes.branch_sync import BranchSync
from deltabox.changes.changeset import ChangeSet, touched
from deltabox.changes.strategy import Replayed, Strategy
from deltabox.changes.survey import Surveyor
from deltabox.errors import ConflictError, UsageError
from deltabox.faults import point
from deltabox.git.branches import WorkTree
from deltabox.git.host import using_git
from deltabox.git.merge_result import MergeResult
from deltabox.git.plan import GitPlan
from deltabox.git.ref_moves import plan_of, users_of, write_move
from deltabox.git.rewrite import Rewrite
from deltabox.git.trees import Trees
from deltabox.results import CommitResult
from deltabox.store.log import RefMove, as_bytes, as_text
from deltabox.store.stage import Staging
from deltabox.text import printable
from deltabox_fs.casefold import fold
from deltabox_fs.git import refs
from deltabox_fs.paths import within
from deltabox_fs.version import Stale, is_file
from deltabox_fs.view import Edit, Settle


def sync_with_branch(surveyor: Surveyor, changes: ChangeSet, strategy: Strategy) -> CommitResult:
    """Sync with `strategy.branch`, or else with the ref that the session's commit came from."""
    with using_git():
        tree = own_tree(changes.git, surveyor.tree)
        if strategy.branch:
            onto = _onto(surveyor, tree, strategy.branch, strategy)
        else:
            onto, (start, end, _) = _upstream(surveyor, tree), tree.commits
            if onto != _stands_on(surveyor, tree) and end != start and not strategy.rebase:
                note = "its base has moved: `sync --rebase` replays the session's commits there"
                return CommitResult(notes=(note,))
        return BranchSync(surveyor, tree, onto, strategy).run(changes)


def sync_apart(surveyor: Surveyor, changes: ChangeSet, strategy: Strategy) -> Replayed | None:
    """Replay the session's commits on its own branch, if the project is on another."""
    with using_git():
        trees = changes.git.work_trees(surveyor.tree, (), with_own=strategy.squash is not None)
        tree = next((each for each in trees if each.top == b"" and each.differs), None)
        if tree is None:
            return None
        if not (branch := refs.target(tree.ours)):
            if strategy.squash is None:
                return None
            raise UsageError("the session's HEAD is detached", "Name a branch with --branch NAME.")
        old, new = tree.repo.refs.get(branch, (None, None))
        has_moved = new and tree.project_refs.value(branch) not in (None, old, new)
        if not has_moved and strategy.squash is None:
            return None
        onto = _onto(surveyor, tree, branch, strategy)
        sync = BranchSync(surveyor, tree, onto, strategy)
        result = sync.run(changes)
        tips = None if result.conflicts else {sync.tip} if sync.tip else set()
        return Replayed(result, tips, sync.edits, is_apart=True)


def publish_to_branch(
    surveyor: Surveyor,
    changes: ChangeSet,
    strategy: Strategy,
    approval: Approval,
    staging: Staging,
    publish: Callable[[GitPlan], int],
    message: str,
) -> CommitResult:
    """Under the publish lock. A conflict is in the result, and `publish` makes the transaction."""
    workspace, branch = surveyor.workspace, strategy.branch
    assert branch is not None
    base = surveyor.ledger.base or ledgers.Base()
    with using_git():
        tree = own_tree(changes.git, surveyor.tree)
        old, start = tree.project_refs.value(branch), tree.commits[0]
        sync = BranchSync(surveyor, tree, _onto(surveyor, tree, branch, strategy), strategy)
        approval.check(changes)
        message = message.strip() or f"Work of session {workspace.paths.name}"
        result = sync.run(changes, message, approval)
        result = result._replace(held_back=tuple(sync.held_back), running=(*workspace.running(),))
        has_work = sync.tip != start or base.is_published
        if result.conflicts or sync.tip is None or not has_work:
            return result
        with touched(workspace, seal=True) as git:
            before, tree = tree, own_tree(git, surveyor.tree)
            if tree.commits[1] != sync.tip:
                raise Stale(tree.private)
            if old != sync.tip:
                plan = _plan(before, tree, branch, sync.tip, staging)
                result = result._replace(committed=True, seq=publish(plan), git=plan.published)
            point("branch.published")
            base = base._replace(upstream=as_text(branch), is_published=True)
            ledger = ledgers.load(workspace.paths)  # a conflict with the checkout no longer matters
            ledgers.forget(workspace.paths, ledger._replace(base=base), ledger.unresolved)
            point("branch.noted")
            try:
                workspace.view.update(list(_settling(surveyor, tree, sync, branch)))
            except Stale:  # it has landed, so this must not start the commit over
                note = "git was in use in the session, so the published work still shows as pending"
                result = result._replace(notes=(*result.notes, note))
    return result


def _stands_on(surveyor: Surveyor, tree: WorkTree) -> bytes | None:
    files_at = surveyor.ledger.files_at
    return files_at.encode() if files_at else tree.commits[0]


def _upstream(surveyor: Surveyor, tree: WorkTree) -> bytes | None:
    """The commit to sync with: that of the session's ref, if it lacks that."""
    base, end = surveyor.ledger.base, tree.commits[1]
    named = refs.SYMBOLIC + as_bytes(base.upstream) if base and base.upstream else None
    tip = tree.project_refs.resolve(named)
    if (
        tip
        and tip != tree.commits[0]
        and not (end and _trees(surveyor, tree).is_ancestor(tip, end))
    ):
        return tip
    return _stands_on(surveyor, tree)


def _onto(surveyor: Surveyor, tree: WorkTree, branch: bytes, strategy: Strategy) -> bytes | None:
    """The commit that the session's work must follow to go on the branch. Refuses if it cannot."""
    _require_free(tree, branch)
    tip, (start, end, _) = tree.project_refs.value(branch), tree.commits
    base, own = surveyor.ledger.base, start if strategy.squash is not None else end
    # The session may rewrite what it has published or started from, if nobody has moved it.
    is_leased = base is not None and base.upstream == as_text(branch) and tip == start
    if tip is None or is_leased or (own and _trees(surveyor, tree).is_ancestor(tip, own)):
        return _stands_on(surveyor, tree)
    if strategy.rebase:
        return tip
    raise ConflictError(
        f"nothing was published: the branch {_short(branch)} has commits that the session lacks",
        "Add --rebase to replay the session's work on them, or name another branch.",
        CommitResult(),
    )


def _require_free(tree: WorkTree, branch: bytes) -> None:
    named, name = tree.project_refs, _short(branch)
    for private in users_of(tree.project, tree.repo.common, branch):
        if private == tree.private:
            where, way = "the project", "Leave out --branch to land on it (with --rebase)"
        else:
            top = os.path.dirname((tree.project.read(private + b"/gitdir") or b"").strip())
            where = printable(top) or "the repository's main work tree"
            way = "Switch that work tree to another branch"
        raise UsageError(
            f"the branch {name} is checked out in {where}, whose files would not follow it",
            f"Nothing was published. {way}, or name another.",
        )
    if refs.target(named.value(branch)):
        raise UsageError(f"the branch {name} is an alias of another", "Name that one.")
    for other in () if branch in named.names else named.names:
        if within(fold(other), fold(branch)) or within(fold(branch), fold(other)):
            raise UsageError(
                f"git cannot have a branch {name} beside {_short(other)}",
                "Nothing was published. Choose another name.",
            )


def _plan(seen: WorkTree, tree: WorkTree, branch: bytes, tip: bytes, staging: Staging) -> GitPlan:
    """The plan that moves a branch, unless the project's refs are no longer as they were `seen`."""
    old = seen.project_refs.value(branch)
    before = as_text(old) if old else None
    move = RefMove(as_text(tree.repo.common), as_text(branch), before, as_text(tip))
    tree.objects.stage(staging, seen.project, only=tip)
    out = MergeResult(tree.repo.common, seen.project)
    out.objects = tree.objects.staged
    write_move(out, move, b"commit --branch")
    return plan_of([out], [move], staging)


def _settling(
    surveyor: Surveyor, tree: WorkTree, sync: BranchSync, branch: bytes
) -> Iterator[Edit]:
    """The edits that make the published commit the one that the session stands on."""
    yield from ledgers.remove_sidecars(surveyor.workspace.view, surveyor.ledger.unresolved)
    for path, _, now, _, _ in sync.committed:
        if (copy := now and stable_copy(now, surveyor.scratch)) or not is_file(now):
            yield Settle(path, copy)
    tip, repo, trees = sync.tip, tree.repo, _trees(surveyor, tree)
    assert tree.ours is not None and tip is not None
    rewrite = Rewrite(tree, surveyor.scratch.name)
    for name, (_, new) in repo.refs.items():
        is_fetched = name.startswith(b"refs/remotes/")
        is_branch = name.startswith(b"refs/heads/") and new and refs.is_id(new)
        if is_fetched or (is_branch and new and trees.is_ancestor(new, tip)):
            rewrite.base.set(name, new)
    if branch not in repo.refs and not any(
        within(n, branch) or within(branch, n) for n in repo.refs
    ):
        for side in rewrite.now, rewrite.base:
            side.set(branch, tip)
    rewrite.base.check_out(tree.ours, tip)
    rewrite.base.set_index(repo.ours.read(tree.private + b"/index") or tree.index.with_staged({}))
    yield from rewrite.edits(running=bool(surveyor.workspace.running()))


def _trees(surveyor: Surveyor, tree: WorkTree) -> Trees:
    return Trees(tree, surveyor.scratch.name)


def _short(name: bytes) -> str:
    return printable(name.removeprefix(b"refs/heads/"))
