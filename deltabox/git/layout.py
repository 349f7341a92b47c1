"""What each path in a git directory is, and which repository it belongs to.

A *root* is a `.git` in the project, or what one leads to, inside the project or outside. It is the
*common* directory of one repository, and can hold those of submodules. A repository has one
*private* directory for each of its work trees: the common one itself, and each `worktrees/NAME`.
"""

import re
from enum import Enum, auto

from deltabox.git.pointers import PathMap
from deltabox.git.tree_reader import TreeReader
from deltabox_fs.git.config import Config
from deltabox_fs.git.directories import MAX_POINTER_BYTES, git_root, gitfile_target
from deltabox_fs.paths import ancestors, basename, enclosing, parent, within
from deltabox_fs.version import Kind

# While one of these is in a private directory, the operation that it names is unfinished.
OPERATIONS = {
    b"MERGE_HEAD": "merge",
    b"rebase-merge": "rebase",
    b"rebase-apply": "rebase",
    b"CHERRY_PICK_HEAD": "cherry-pick",
    b"REVERT_HEAD": "revert",
    b"sequencer": "cherry-pick",
    b"BISECT_LOG": "bisect",
}


class Role(Enum):
    """What a path in a git directory is for."""

    PASSING = auto()  # a lock, a cache or a note of the last command: dropped
    OPERATION = auto()  # the state of a merge, a rebase or the like
    HEAD = auto()
    INDEX = auto()
    LINK = auto()  # ties a linked work tree to its repository
    REF = auto()
    PACKED_REFS = auto()
    REFLOG = auto()
    REFTABLE = auto()  # refs and reflogs in that format
    OBJECT = auto()
    SHALLOW = auto()
    CONFIG = auto()
    DATA = auto()  # git only reads it as text
    ANNEXED = auto()  # git-annex's copy of a file, named by its SHA-256
    TOOL = auto()  # another program's, such as git-crypt's keys: git does not read it
    HOOK = auto()  # can make git run a program
    UNKNOWN = auto()


_PRIVATE = [
    (Role.HEAD, rb"HEAD"),
    (Role.INDEX, rb"index|sharedindex\.\w+"),
    (Role.REFLOG, rb"logs/HEAD"),
    (Role.CONFIG, rb"config\.worktree"),
    (Role.DATA, rb"info/sparse-checkout"),
    (
        Role.OPERATION,
        rb"(MERGE|CHERRY_PICK|REVERT|REBASE)_HEAD|MERGE_(MSG|MODE|RR|AUTOSTASH)|AUTO_MERGE"
        rb"|BISECT_\w+|(rebase-merge|rebase-apply|sequencer|refs/bisect|refs/rewritten)(/.*)?",
    ),
    (
        Role.PASSING,
        rb".*\.lock|(ORIG|FETCH)_HEAD|\w+_EDITMSG|SQUASH_MSG|EDIT_DESCRIPTION|index\..*"
        rb"|(.*/)?\.DS_Store|next-index-.*|fsmonitor--daemon.*",
    ),
    (Role.REFTABLE, rb"reftable/.*"),
]
_COMMON = [
    (Role.OBJECT, rb"objects/([0-9a-f]{2}/[0-9a-f]+|pack/[^/]+\.(pack|idx))"),
    (Role.OBJECT, rb"lfs/objects/[0-9a-f]{2}/[0-9a-f]{2}/[0-9a-f]{64}"),
    (Role.UNKNOWN, rb"objects/info/(http-)?alternates"),
    (Role.DATA, rb"rr-cache/[0-9a-f]+/(pre|post)image(\.\d+)?"),
    (Role.ANNEXED, rb"annex/objects/\w+/\w+/(SHA256E?-s\d+--[0-9a-f]{64}[^/]*)/\1"),
    (
        Role.PASSING,  # git-annex makes these again from its branch and the index
        rb"annex/(.*\.lck|index|sentinal(\.cache)?|(merged|ignored)refs|(smudge|restage)\.log"
        rb"|keysdb(\.cache|\.tmp)?(/.*)?|(fsck|transfer)/.*)",
    ),
    (Role.PASSING, rb"(objects|lfs|rr-cache)/.*|info/refs|gc\.(log|pid)|packed-refs\.new"),
    (Role.REF, rb"refs/.*"),
    (Role.PACKED_REFS, rb"packed-refs"),
    (Role.REFLOG, rb"logs/.*"),
    (Role.SHALLOW, rb"shallow"),
    (Role.CONFIG, rb"config"),
    (Role.DATA, rb"description|info/exclude|hooks/[^/]+\.sample"),
    (Role.HOOK, rb"hooks/.*|info/attributes"),
]
_LINKED = [
    (Role.LINK, rb"commondir|gitdir"),
    (Role.DATA, rb"locked"),
    (Role.PASSING, rb"refs/heads"),
]
# A name that no filesystem takes for one of git's own.
_TOOLS = re.compile(
    rb"(?!(objects|refs|logs|hooks|info|modules|worktrees|remotes|branches|reftable|packed-refs"
    rb"|config(\.worktree)?|commondir|gitdir|shallow|index|\w*HEAD|rebase-\w+|sequencer)(/|\Z))"
    rb"[\w.-]*[\w-](/.*)?",
    re.IGNORECASE | re.DOTALL,
)
_MODULES = re.compile(rb"(worktrees/[^/]+/)?modules/")


class Layout:
    """Finds the root, the repository and the work tree of a path in a git directory."""

    def __init__(self, path_map: PathMap, base: TreeReader, ours: TreeReader) -> None:
        self.path_map, self.base, self.ours = path_map, base, ours
        self.removed: set[bytes] = set()  # private directories that go with their work trees
        self._holders: dict[bytes, bytes] = {}  # the private directory that a submodule's is in

    def root_of(self, path: bytes) -> bytes | None:
        if path.startswith(b"/"):
            return next((root for root in self.path_map.outside if within(path, root)), None)
        return enclosing(path, self.path_map.inside) or git_root(path)

    def common_of(self, root: bytes, path: bytes) -> bytes:
        """The common directory of the repository, or submodule, that a path belongs to.

        A submodule's name can hold slashes, so its directory is known by its HEAD.
        """
        common = root
        while match := _MODULES.match(path, len(common) + 1):
            candidates = reversed([up for up in ancestors(path + b"/") if len(up) > match.end()])
            module = next((up for up in candidates if self.has_head(up)), None)
            if module is None:
                break
            self._holders[module] = parent(path[: match.end() - 1])
            common = module
        return common

    @staticmethod
    def role(common: bytes, path: bytes) -> tuple[Role, bytes | None]:
        """What the path is, and the private directory that it belongs to, if to one."""
        inner, private, rest = path[len(common) + 1 :], common, _COMMON
        if inner.startswith(b"worktrees/") and inner.count(b"/") > 1:
            _, name, inner = inner.split(b"/", 2)
            private, rest = b"%s/worktrees/%s" % (common, name), _LINKED
        for table in _PRIVATE, rest:
            for role, pattern in table:
                if re.fullmatch(pattern, inner, re.DOTALL):
                    return role, None if table is _COMMON else private
        role = Role.TOOL if _TOOLS.fullmatch(inner) else Role.UNKNOWN
        return role, None if rest is _COMMON else private

    def is_ours(self, private: bytes) -> bool:
        """Whether the work tree of this private directory lies in the project."""
        if private == self.path_map.own or self.root_of(private) == private:
            return not private.startswith(b"/") or private == self.path_map.own
        if private in self._holders:
            return self.is_ours(self._holders[private])
        sides = [side for side in (self.base, self.ours) if side.look(private + b"/gitdir")]
        return bool(sides) and all(self.gitfile_of(private, side) for side in sides)

    def top_of(self, common: bytes, private: bytes) -> bytes | None:
        """The work tree of a private directory, if that lies in the project."""
        if private == self.path_map.own:
            return b""
        if not self.is_ours(private):
            return None
        if private != common:
            gitfile = self.gitfile_of(private, self.ours)
            return gitfile and parent(gitfile)
        if git_root(private) == private:
            return parent(private)
        written = Config(self.ours.read(common + b"/config")).last(b"core.worktree")
        top = self.path_map.follow(common, written)
        return None if top is None or top.startswith(b"/") else top

    def is_foreign(self, common: bytes) -> bool:
        """Whether this is a submodule of a work tree other than the project."""
        return common in self._holders and not self.is_ours(common)

    def gitfile_of(self, private: bytes, side: TreeReader) -> bytes | None:
        """The `.git` file that a linked private directory names, if it lies in the project."""
        written = (side.read(private + b"/gitdir") or b"").rstrip(b"\n")
        path = self.path_map.follow(private, written)
        if path is None or path.startswith(b"/") or basename(path) != b".git":
            return None
        return path if git_root(path) == path else None

    def leads_to(self, gitfile: bytes, side: TreeReader) -> bytes | None:
        """Where a `.git` file in the project leads, if it is one."""
        inside = not gitfile.startswith(b"/") and git_root(gitfile) == gitfile
        version = side.look(gitfile) if inside else None
        if version is None or version.kind is not Kind.FILE or version.size > MAX_POINTER_BYTES:
            return None
        written = gitfile_target(side.read(gitfile) or b"")
        return self.path_map.follow(parent(gitfile), written) if written else None

    def is_git_directory(self, path: bytes) -> bool:
        """Whether the session has a git directory here, in which only vetted files can land."""
        root = self.root_of(path)
        if root is None or not self.ours.is_directory(root) or self.is_alias(root):
            return False
        head = path + b"/HEAD"
        role = self.role(self.common_of(root, head), head)
        return role == (Role.HEAD, path) and self.ours.look(head) is not None

    def is_alias(self, root: bytes) -> bool:
        """Whether a root's name is one, like `.GIT`, that some filesystems take for `.git`."""
        return git_root(root) == root and basename(root) != b".git"

    def has_head(self, directory: bytes) -> bool:
        return any(side.look(directory + b"/HEAD") for side in (self.ours, self.base))
