"""What a session changed in one repository: its refs, index, config and other files.

Values are compared, not files: packing refs, refreshing the index and repacking objects change many
files and no value.
"""

import hashlib
import os
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from deltabox.git.harmless_config import is_harmless
from deltabox.git.layout import OPERATIONS, Layout, Role
from deltabox.git.tree_reader import Refs
from deltabox.text import printable
from deltabox_fs.blobs import chunks
from deltabox_fs.content import digested
from deltabox_fs.git import Unsupported, refs
from deltabox_fs.git.config import Config, Values
from deltabox_fs.git.index import Entry, Stages, same_tree
from deltabox_fs.git.refs import Value
from deltabox_fs.version import Kind, Version, same
from deltabox_fs.view import Change


class HoldReason(NamedTuple):
    """Why a change in a git directory is held back."""

    reason: str  # for programs
    detail: str | None  # for people; None if the change is deltabox's own, and is not reported
    allowable: bool = False  # whether --allow-git-hooks lets it through
    is_data: bool = False  # the session may have the only copy, and so lives on


_ALLOW = "; commit with --allow-git-hooks if you trust it"
HOOK = HoldReason("git_hook", "it can make git run a program" + _ALLOW, True)
RISKY_CONFIG = HoldReason("git_config", "this setting may make git run a program" + _ALLOW, True)
REPLACEMENT = HoldReason(
    "git_hook", "it makes git show one object in place of another" + _ALLOW, True
)
FIXED_CONFIG = HoldReason("git_config", "it would change where or how git stores the repository")
TOOL = HoldReason(
    "git_file", "it is another program's data, and stays in the session" + _ALLOW, True, True
)
UNKNOWN = HoldReason("git_file", "deltabox does not know what git makes of this file", is_data=True)
ELSEWHERE = HoldReason("git_file", "it belongs to a work tree outside the project", is_data=True)
QUIET = HoldReason("git_file", None)
_REFTABLE = b"extensions.refstorage", (b"reftable",)


class Setting(NamedTuple):
    """A config key's values before and after the session changed it."""

    old: Values
    new: Values
    hold: HoldReason | None


class Checkout(NamedTuple):
    """The session's changes to one work tree's HEAD and index."""

    old: Value
    new: Value
    staged: dict[bytes, tuple[Stages, Stages]]
    finished: list[bytes]  # the parts of an operation that the project began and the session ended


class RepositoryChanges:
    """The session's changes to one repository, parsed.

    Raises Unsupported if the repository is not in a form that deltabox knows.
    """

    def __init__(self, layout: Layout, common: bytes, changes: Sequence[Change]) -> None:
        self.layout, self.common = layout, common
        self.base, self.ours = layout.base, layout.ours
        self.old_refs, self.new_refs = Refs(self.base, common), Refs(self.ours, common)
        self.is_new = self.base.look(common + b"/HEAD") is None
        self.refs: dict[bytes, tuple[Value, Value]] = {}
        self.replacements: dict[bytes, tuple[Value, Value]] = {}  # refs/replace
        self.checkouts: dict[bytes, Checkout] = {}
        self.settings: dict[bytes, dict[bytes, Setting]] = {}  # by file, then by key
        self.files: list[tuple[Change, HoldReason | None]] = []
        self.links: dict[bytes, bytes] = {}
        self.objects: list[Change] = []
        self.large_files: list[Change] = []  # those of `objects` that are new to Git LFS
        self.stash_changed = False
        self.unfinished: str | None = None
        self._read(changes)

    @property
    def pending(self) -> bool:
        """Whether a plain commit has anything to publish."""
        settings = (setting for file in self.settings.values() for setting in file.values())
        return (
            bool(self.refs or self.checkouts or self.links or self.stash_changed or self.unfinished)
            or bool(self.large_files)
            or any(setting.hold is None for setting in settings)
            or any(hold is None for _, hold in self.files)
            or self.shallow[0] > self.shallow[1]
        )

    @property
    def holds_data(self) -> bool:
        """Whether a plain commit holds back something other than hooks, config and removals."""
        return any(hold and hold.is_data and change.now for change, hold in self.files)

    @property
    def is_submodule(self) -> bool:
        return self.layout.root_of(self.common + b"/HEAD") != self.common

    @cached_property
    def object_format(self) -> str:
        side = self.ours if self.is_new else self.base
        return Config(side.read(self.common + b"/config")).object_format

    def new_reflog(self, path: bytes) -> list[bytes]:
        return refs.entries_not_in(self.new_refs.log(path), self.old_refs.log(path))

    def staged_entries(self) -> list[Entry]:
        return [
            Entry.of(raw, self.object_format)
            for checkout in self.checkouts.values()
            for _, stages in checkout.staged.values()
            for raw in stages
        ]

    def _read(self, changes: Sequence[Change]) -> None:
        shared: defaultdict[Role, list[Change]] = defaultdict(list)
        private: defaultdict[bytes, defaultdict[Role, list[Change]]]
        private = defaultdict(lambda: defaultdict(list))
        for change in changes:
            if not any(v and v.kind is not Kind.DIRECTORY for v in (change.base, change.now)):
                continue
            role, owner = self.layout.role(self.common, change.path)
            (private[owner] if owner else shared)[role].append(change)
        self.objects = [change for change in shared[Role.OBJECT] if change.now]
        self.large_files = [
            change
            for change in self.objects
            if change.base is None and change.path.startswith(self.common + b"/lfs/")
        ]
        is_reftable = self.new_refs.is_reftable
        if not self.is_new and is_reftable != self.old_refs.is_reftable:
            raise Unsupported("a change to or from reftable is not published: migrate it outside")
        if not is_reftable and any(roles[Role.REFTABLE] for roles in private.values()):
            raise Unsupported("it has reftable files, but its config names another format")
        self._read_refs(
            shared, self.common in private and bool(private[self.common][Role.REFTABLE])
        )
        self.shallow: tuple[frozenset[bytes], ...] = (frozenset(), frozenset())
        if shared[Role.SHALLOW]:
            texts = (side.read(self.common + b"/shallow") or b"" for side in (self.base, self.ours))
            self.shallow = tuple(frozenset(filter(refs.is_id, text.split())) for text in texts)
        self._read_files(shared)
        for directory, roles in private.items():
            if self.layout.is_ours(directory):
                self._read_checkout(directory, roles)
                self._read_files(roles)
            else:
                self._read_foreign(directory, roles)

    def _read_refs(self, roles: dict[Role, list[Change]], has_new_tables: bool) -> None:
        names = set()
        for change in roles[Role.REF]:
            name = change.path[len(self.common) + 1 :]
            if refs.is_name(name):
                names.add(name)
            else:
                roles[Role.UNKNOWN].append(change)
        if roles[Role.PACKED_REFS] or has_new_tables:
            names |= {n for n, _ in self.old_refs.packed.items() ^ self.new_refs.packed.items()}
        for name in sorted(names):
            old, new = self.old_refs.value(name), self.new_refs.value(name)
            if old != new:
                replaces = name.lower().startswith(b"refs/replace/")
                (self.replacements if replaces else self.refs)[name] = old, new
        path = self.common + b"/logs/" + refs.STASH
        if has_new_tables or any(change.path == path for change in roles[Role.REFLOG]):
            old_log, new_log = self.old_refs.log(path), self.new_refs.log(path)
            self.stash_changed = len(old_log) != len(new_log) or bool(self.new_reflog(path))

    def _read_checkout(self, private: bytes, roles: dict[Role, list[Change]]) -> None:
        old, new = self.old_refs.head(private), self.new_refs.head(private)
        if new is None:
            raise Unsupported(f"{printable(private)}/HEAD was removed")
        staged = self._staged(private) if roles[Role.INDEX] else {}
        # Whether the session still has each part of an operation's state that it has changed.
        parts = {c.path[len(private) + 1 :]: bool(c.now) for c in roles[Role.OPERATION]}
        state = self.new_refs.state(private)
        for name, _ in self.old_refs.state(private).items() ^ state.items():
            if self.layout.role(self.common, private + b"/" + name)[0] is Role.OPERATION:
                parts[name] = name in state
        moved = old != new or refs.target(new) in self.refs
        if moved or staged or any(name.partition(b"/")[0] in OPERATIONS for name in parts):
            finished = [name for name, is_left in parts.items() if not is_left]
            self.checkouts[private] = Checkout(old, new, staged, finished)
            for name in (*self.ours.names(private), *state):
                self.unfinished = OPERATIONS.get(name, self.unfinished)
        if private != self.common and (roles[Role.LINK] or old is None):
            self._read_links(private)

    def _staged(self, private: bytes) -> dict[bytes, tuple[Stages, Stages]]:
        old, new = (side.read(private + b"/index") or b"" for side in (self.base, self.ours))
        if same_tree(old, new, self.object_format):
            return {}
        before, after = (s.index(private, self.object_format) for s in (self.base, self.ours))
        staged = before.differences(after)
        for path, (_, stages) in staged.items():
            for raw in stages:
                entry = Entry.of(raw, self.object_format)
                if not (entry.is_valid_at(path) and Entry.is_sound(raw, path, self.object_format)):
                    shown = printable(path)
                    raise Unsupported(f"the index has an entry that git would refuse: {shown}")
                if entry.stage:
                    self.unfinished = self.unfinished or "conflict resolution"
        return staged

    def _read_links(self, private: bytes) -> None:
        path_map = self.layout.path_map
        gitfile = self.layout.gitfile_of(private, self.ours)
        shared = (self.ours.read(private + b"/commondir") or b"").rstrip(b"\n")
        if gitfile is None or path_map.follow(private, shared) != self.common:
            raise Unsupported(
                f"{printable(private)} no longer ties its work tree to its repository"
            )
        if gitfile != self.layout.gitfile_of(private, self.base):
            self.links[private + b"/commondir"] = b"../..\n"
            self.links[private + b"/gitdir"] = path_map.absolute(gitfile) + b"\n"

    def _read_foreign(self, private: bytes, roles: dict[Role, list[Change]]) -> None:
        """Hold back changes to a work tree outside the project.

        git in a session cannot see other work trees, and may prune them: that is dropped.
        """
        is_new = self.base.look(private + b"/HEAD") is None
        for role, changes in roles.items():
            for change in changes:
                if change.now and role is Role.HEAD:
                    self._add_file(change, ELSEWHERE)
                elif change.now and is_new:
                    self._add_file(change, QUIET)

    def _read_files(self, roles: dict[Role, list[Change]]) -> None:
        for change in roles[Role.CONFIG]:
            self._read_config(change.path)
        for change in roles[Role.DATA]:
            plain = change.now is None or change.now.kind is Kind.FILE
            self._add_file(change, None if plain else UNKNOWN)
        for change in roles[Role.ANNEXED]:
            self._add_file(change, None if _is_new_annexed(change) else TOOL)
        for change in roles[Role.TOOL]:
            plain = change.now is None or change.now.kind is Kind.FILE
            self._add_file(change, TOOL if plain else UNKNOWN)
        for change in roles[Role.HOOK]:
            special = change.now and change.now.kind not in (Kind.FILE, Kind.SYMLINK)
            self._add_file(change, UNKNOWN if special else HOOK)
        for change in roles[Role.UNKNOWN]:
            self._add_file(change, UNKNOWN)

    def _add_file(self, change: Change, hold: HoldReason | None) -> None:
        if change.now and change.now.kind in (Kind.SOCKET, Kind.DEVICE):
            return
        base, now = (version and digested(version) for version in (change.base, change.now))
        if not same(base, now):
            self.files.append((change._replace(base=base, now=now), hold))

    def _read_config(self, path: bytes) -> None:
        old, new = Config(self.base.read(path)), Config(self.ours.read(path))
        keys = [key for key in old.values | new.values if old.get(key) != new.get(key)]
        if keys:
            self.settings[path] = {key: self._setting(key, old, new) for key in keys}

    def _setting(self, key: bytes, before: Config, after: Config) -> Setting:
        path_map, old, new = self.layout.path_map, before.get(key), after.get(key)
        hold = None if is_harmless(key, before, after, path_map.out_of_reach) else RISKY_CONFIG
        if key == b"core.worktree":
            tops, were = ([path_map.follow(self.common, v) for v in each] for each in (new, old))
            ties = (top and self.layout.leads_to(top + b"/.git", self.ours) for top in tops)
            if tops == were and None not in tops:
                hold = QUIET  # only its spelling changed, as `redirect` changes it
            elif self.common != path_map.own and all(tie == self.common for tie in ties):
                hold, new = None, tuple(map(path_map.on_host, new))
            else:
                hold = FIXED_CONFIG
        elif key == b"core.bare":
            hold = None if new == (b"false",) and self.is_new else FIXED_CONFIG
        elif key == b"core.repositoryformatversion":
            hold = None if new == (b"1",) or (new == (b"0",) and self.is_new) else FIXED_CONFIG
        elif key.startswith(b"extensions.") and hold:
            is_format = key == b"extensions.objectformat" or (key, new) == _REFTABLE
            hold = None if is_format and self.is_new else FIXED_CONFIG
        return Setting(old, new, hold)


def _is_new_annexed(change: Change) -> bool:
    """Whether this adds a file that holds what its name says."""
    if change.base or not change.now or change.now.kind is not Kind.FILE:
        return False
    return os.path.basename(change.path).partition(b"--")[2][:64] == sha256_of(change.now)


def sha256_of(version: Version) -> bytes:
    digest = hashlib.sha256()
    for chunk in chunks(version):
        digest.update(chunk)
    return digest.hexdigest().encode()
