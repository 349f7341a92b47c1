"""Merging one repository: its refs, each work tree's HEAD and index, its config and plain files.

A ref moves only from the value that the session started with. A work tree *follows* the session,
in HEAD, branch and index together, or not at all: a branch that moved under an index that did not
would make the next `git commit` there revert the session's work.
"""

import os
import re
from collections.abc import Collection, Sequence
from functools import cached_property
from itertools import count

from deltabox.git.changes import REPLACEMENT, Checkout, HoldReason, RepositoryChanges
from deltabox.git.layout import OPERATIONS
from deltabox.git.merge_result import DIRECTORY, MergeResult
from deltabox.git.ref_moves import branches_in_use, work_trees_of
from deltabox.git.ref_writer import ref_writer
from deltabox.git.scratch_repository import lines
from deltabox.git.tree_reader import Refs, TreeReader
from deltabox.results import ParkedRef
from deltabox.store.log import RefMove, as_text
from deltabox.text import printable
from deltabox_fs.content import digested
from deltabox_fs.git import Unsupported, refs
from deltabox_fs.git.config import Config, Values
from deltabox_fs.git.index import Stages, meaning
from deltabox_fs.git.refs import STASH, Value
from deltabox_fs.paths import ancestors
from deltabox_fs.version import same

_MOVED = "it moved in the project too"
_USE_REBASE = " (next time, --rebase replays them on the branch)"
_CHECKED_OUT = "it is checked out in a work tree that cannot follow it"


class RefMerge:
    """Merges one repository's refs, HEADs and indexes into `out`.

    `lost` are objects that no published reflog entry may name.
    """

    def __init__(
        self, repo: RepositoryChanges, out: MergeResult, session: str, lost: set[bytes]
    ) -> None:
        self._repo, self._out, self._lost = repo, out, lost
        self._common, self._side = repo.common, out.theirs
        self._theirs = Refs(out.theirs, repo.common)
        self._writer = ref_writer(out, repo.common, repo.new_refs)
        name = os.fsencode(session)
        self._session = name if refs.is_name(b"refs/" + name) else re.sub(rb"[^\w-]", b"-", name)
        self._where = "" if repo.common == b".git" else f" in {printable(repo.common)}"
        self._updates: dict[bytes, Value] = {}
        self._refused: dict[bytes, str] = {}

    def decide(self, wanted: dict[bytes, tuple[Value, Value]]) -> set[bytes]:
        """Choose the refs that move. Returns the work trees that follow, by private directory."""
        for name, (old, new) in wanted.items():
            now = self._theirs.value(name)
            if now == old:
                self._updates[name] = new
            elif now != new:
                self._refused[name] = _MOVED
        return self._settle() if wanted or self._repo.checkouts else set()

    def merge(self, *, allow_hooks: bool, apart: Collection[bytes] = ()) -> None:
        """Write the merged state, and park the session's refs that cannot move.

        The work trees that are `apart` get none of the session's files: the caller says so.
        """
        repo = self._repo
        wanted = repo.refs | (repo.replacements if allow_hooks else {})
        for name, (_, new) in () if allow_hooks else repo.replacements.items():
            self._writer.keep(name, new)
            self._out.keeps_objects = True
            self._out.declined.add((self._common, name))
            self._out.report(self._path(name), REPLACEMENT)
        if repo.stash_changed:
            wanted.pop(STASH, None)
            self._merge_stash()
        following = self.decide(wanted)
        for name, why in self._refused.items():
            self._out.declined.add((self._common, name))
            self._park(name, wanted[name][1], why)
        for name, value in self._updates.items():
            if name.startswith(b"refs/heads/"):
                self._note_move(name, self._theirs.value(name), value)
        for private, checkout in repo.checkouts.items():
            if private in following:
                self._follow(private, checkout)
            elif checkout.old is None and self._theirs.head(private) is None:
                # A new work tree needs a HEAD even though its branch was refused.
                commit = repo.new_refs.resolve(checkout.new)
                self._follow(private, checkout._replace(new=commit or checkout.new))
            else:
                self._stay(private, checkout, gets_files=private not in apart)
        for name, value in self._updates.items():
            self._writer.set(name, value)
            if value is not None and name != STASH:
                self._extend_reflog(self._path(b"logs/" + name))
        # A sibling's snapshot shows the old version of each path that a publication wrote, and the
        # live one of any other. It must not get the old index under a HEAD that has moved since.
        for private in repo.checkouts:
            if private + b"/index" in self._out.writes:
                self._writer.rewrite_head(private)

    def _settle(self) -> set[bytes]:
        """Decide which work trees follow. Each that does not holds its branch where it is."""
        everyone = {*work_trees_of(self._side, self._common), *self._repo.checkouts}
        everyone -= self._repo.layout.removed
        if Config(self._side.read(self._common + b"/config")).is_true(b"core.bare"):
            everyone.discard(self._common)
        while True:
            following = {private for private in everyone if self._can_follow(private)}
            staying = (branches_in_use(self._side, self._theirs, p) for p in everyone - following)
            pinned = {name for names in staying for name in names}
            blocked = dict.fromkeys(pinned & self._updates.keys(), _CHECKED_OUT) or self._clashes()
            if not blocked:
                break
            self._refused |= blocked
            self._updates = {n: value for n, value in self._updates.items() if n not in blocked}
        for private in everyone:
            head = self._theirs.head(private)
            if private in self._repo.checkouts or refs.target(head) in self._updates:
                self._writer.lock_head(private)
        return following

    def _can_follow(self, private: bytes) -> bool:
        repo = self._repo
        if not repo.layout.is_ours(private):
            return False
        old, new, now = (
            (side.head(private), side.resolve(side.head(private)))
            for side in (repo.old_refs, repo.new_refs, self._theirs)
        )
        return (
            now in (old, new)
            and self._theirs.resolve(new[0], self._updates) == new[1]
            and operations(self._side, self._theirs, private)
            in ({}, operations(repo.base, repo.old_refs, private))
        )

    def _clashes(self) -> dict[bytes, str]:
        created = [n for n, new in self._updates.items() if new and not self._theirs.value(n)]
        why = "its name clashes with another ref in the project"
        return {name: why for name in created if not self._has_room(name)}

    @cached_property
    def _packed_directories(self) -> dict[bytes, list[bytes]]:
        below: dict[bytes, list[bytes]] = {}
        for name in self._theirs.packed:
            for above in ancestors(name):
                below.setdefault(above, []).append(name)
        return below

    def _has_room(self, name: bytes) -> bool:
        """Whether no other ref will be a directory of this one, or lie in it."""
        loose = (p[len(self._common) + 1 :] for p in self._side.below(self._path(name)))
        near = [*ancestors(name), *loose, *self._packed_directories.get(name, ())]
        return not any(self._final(other) for other in near)

    def _final(self, name: bytes) -> Value:
        return self._updates[name] if name in self._updates else self._theirs.value(name)

    def _park(self, name: bytes, value: Value, why: str) -> None:
        shown = printable(name) + self._where
        if name.startswith(b"refs/remotes/"):
            return  # the next fetch says where it is
        if value is None or not refs.is_id(value):
            self._out.notes.append(f"{shown} was left as it is: {why}")
            return
        short = name.removeprefix(b"refs/heads/").removeprefix(b"refs/")
        folder = b"refs/deltabox/%s/" % self._session
        for number in count(1):
            kept_as = folder + (short if number == 1 else b"%s-%d" % (short, number))
            if self._final(kept_as) in (None, value) and self._has_room(kept_as):
                break
            if any(self._final(above) for above in ancestors(kept_as)):
                short = short.replace(b"/", b"-")
                if any(self._final(above) for above in ancestors(folder)):
                    folder = b"refs/deltabox-%d/%s/" % (number, self._session)
        if self._final(kept_as) is None:
            self._updates[kept_as] = value
        self._out.parked.append(ParkedRef(*map(os.fsdecode, (self._common, name, kept_as, value))))
        self._out.notes.append(
            f"{shown} was not moved, because {why}; "
            f"the session's commits are kept as {printable(kept_as)}"
            + (_USE_REBASE if why == _MOVED and not name.startswith(b"refs/tags/") else "")
        )

    def _stay(self, private: bytes, checkout: Checkout, *, gets_files: bool) -> None:
        self._out.declined |= {(private, b"HEAD"), (private, b"index")}
        branch, repo = refs.target(checkout.new), self._repo
        is_shared = branch and self._theirs.head(private) == checkout.new
        if branch and is_shared and self._refused.get(branch) == _MOVED and not repo.is_submodule:
            self._out.outrun.append(branch)
        if checkout.new != checkout.old and refs.is_id(checkout.new):
            self._park(b"HEAD", checkout.new, _MOVED)
        if gets_files:
            self._out.notes.append(
                f"the project's HEAD and index{self._where} stay as they are, and the session "
                "adopts them: its files are uncommitted changes there"
            )

    def _follow(self, private: bytes, checkout: Checkout) -> None:
        assert checkout.new is not None
        self._writer.set_head(private, checkout.new)
        for head in checkout.old, checkout.new:
            if branch := refs.target(head):
                self._writer.lock(branch)
        self._extend_reflog(private + b"/logs/HEAD")
        for name in checkout.finished:
            top = name.partition(b"/")[0]
            self._writer.remove_state(private, top if top in OPERATIONS else name)
        staged = self._merge_index(private, checkout) if checkout.staged else []
        now, branch = self._theirs.head(private), refs.target(checkout.new)
        if branch and now == checkout.new and branch in self._updates:
            self._note_move(
                branch, self._theirs.value(branch), self._updates[branch], private, staged
            )
        elif now != checkout.new and refs.is_id(now) and not branch:
            self._note_move(b"HEAD", now, checkout.new, private, staged)

    def _note_move(
        self,
        name: bytes,
        old: Value,
        new: Value,
        private: bytes | None = None,
        staged: Sequence[tuple[str, str, str]] = (),
    ) -> None:
        before, after, work_tree = (as_text(each) if each else None for each in (old, new, private))
        move = RefMove(as_text(self._common), as_text(name), before, after, work_tree, staged)
        self._out.moves[private if private and name == b"HEAD" else self._common, name] = move

    def _merge_index(self, private: bytes, checkout: Checkout) -> list[tuple[str, str, str]]:
        """Returns what it has staged, as a `RefMove` holds that."""
        index = self._side.index(private, self._repo.object_format)
        staged: dict[bytes, Stages] = {}
        contested = []
        for path, (old, new) in checkout.staged.items():
            now = meaning(index.entries.get(path, ()))
            if now == meaning(old):
                staged[path] = new
            elif now != meaning(new):
                contested.append(path)
        for path in index.clashes(staged):
            contested.append(path)
            del staged[path]
        if staged:
            self._out.write(private + b"/index", index.with_staged(staged), lock=True)
        if contested:
            names = ", ".join(map(printable, sorted(contested)))
            self._out.notes.append(
                f"the index{self._where} keeps what was staged there for {names}"
            )
        return [
            (as_text(path), _in_hex(index.entries.get(path, ())), _in_hex(new))
            for path, new in staged.items()
        ]

    def _merge_stash(self) -> None:
        """Merge the stash's reflog, a list that both sides may push to and drop from."""
        path = self._path(b"logs/" + STASH)
        old, now = self._repo.old_refs.log(path), self._theirs.log(path)
        dropped = refs.entries_not_in(old, self._repo.new_refs.log(path))
        merged = refs.entries_not_in(now, dropped) + self._additions(path, now)
        self._writer.replace_log(path, merged)
        self._updates[STASH] = refs.logged_ids(merged[-1])[1] if merged else None

    def _additions(self, path: bytes, now: list[bytes]) -> list[bytes]:
        added = refs.entries_not_in(self._repo.new_reflog(path), now)
        return [line for line in added if self._lost.isdisjoint(refs.logged_ids(line))]

    def _extend_reflog(self, path: bytes) -> None:
        if added := self._additions(path, self._theirs.log(path)):
            self._writer.extend_log(path, added)

    def _path(self, name: bytes) -> bytes:
        return self._common + b"/" + name


def _in_hex(stages: Stages) -> str:
    return " ".join(raw.hex() for raw in stages)


def operations(side: TreeReader, named: Refs, private: bytes) -> dict[bytes, bytes | None]:
    """The state of whatever merge, rebase or the like is unfinished in a work tree."""
    files = {n: side.read(private + b"/" + n) for n in side.names(private) if n in OPERATIONS}
    return files | {n: value for n, value in named.state(private).items() if n in OPERATIONS}


_SKELETON = (b"", b"/objects", b"/objects/info", b"/objects/pack", b"/refs")
_CONTESTED = "it changed in the project too"


def merge_files(
    repo: RepositoryChanges, out: MergeResult, cut_at: set[bytes], *, allow_hooks: bool
) -> None:
    """Merge one repository's config and plain files into `out`. The project wins a conflict.

    `cut_at` are the commits at which the session's history may newly be cut off.
    """

    def holds(hold: HoldReason | None) -> HoldReason | None:
        return None if hold and hold.allowable and allow_hooks else hold

    if repo.is_new:
        for name in _SKELETON:
            out.write(repo.common + name, DIRECTORY)
    for path, content in repo.links.items():
        if out.theirs.read(path) not in (content, repo.base.read(path)):
            raise Unsupported(f"{printable(path)} cannot be published: {_CONTESTED}")
        out.write(path, content)
    for change, hold in repo.files:
        now = out.theirs.look(change.path)
        now = now and digested(now)
        if same(now, change.now):
            continue
        contested = not same(now, change.base)
        is_data = hold is not None and hold.is_data
        hold = holds(hold) or (HoldReason("git_file", _CONTESTED) if contested else None)
        plain = change.now and change.now._replace(mode=change.now.mode & 0o777, link=0, xattrs=())
        if hold is None:
            out.write(change.path, plain)
            continue
        out.report(change.path, hold)
        out.declined.add((repo.common, change.path[len(repo.common) + 1 :]))
        out.keeps_objects |= is_data
        if is_data or hold.detail != _CONTESTED:
            out.kept[change.path] = plain
            if contested:
                out.kept_bases[change.path] = change.base
    for path, settings in repo.settings.items():
        config = Config(out.theirs.read(path))
        published: dict[bytes, Values] = {}
        kept: dict[bytes, Values] = {}
        for key, (old, new, hold) in settings.items():
            if config.get(key) == new:
                continue
            if config.get(key) != old or holds(hold):
                out.declined.add((repo.common, key))
            if config.get(key) != old:
                out.notes.append(f"{printable(key)} in {printable(path)} stays: {_CONTESTED}")
            elif hold := holds(hold):
                kept[key] = new
                out.report(path, hold, f"{printable(key)}: ")
            else:
                published[key] = new
        if published:
            out.write(path, config.with_values(published), lock=True)
        if kept:
            out.kept[path] = config.with_values(published | kept)
    old_cuts, new_cuts = repo.shallow
    if old_cuts != new_cuts:
        path = repo.common + b"/shallow"
        cuts = set((out.theirs.read(path) or b"").split()) - (old_cuts - new_cuts) | cut_at
        out.write(path, lines(sorted(cuts)) or None, lock=True)
