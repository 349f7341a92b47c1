"""The pyfuse3 handlers. None of them waits, so each request is one turn on the delta."""

import errno
import mmap
import os
import stat
import traceback
from bisect import bisect_right
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

import pyfuse3
from pyfuse3 import EntryAttributes, FUSEError, RequestContext, SetattrFields

from deltabox_fs.delta.tables import Inode
from deltabox_fs.delta.tree import Item, failure
from deltabox_fs.fuse.access import Access
from deltabox_fs.fuse.attributes import Attributes
from deltabox_fs.fuse.bindings import Bound
from deltabox_fs.fuse.events import POKE_NS
from deltabox_fs.fuse.mount import Mount
from deltabox_fs.fuse.nodes import MOUNT_ROOT
from deltabox_fs.git import frozen
from deltabox_fs.paths import NAME_MAX, join, parent

# A file handle is a node id and two flags. The fast path sets the first from each write's own
# flags. pyfuse3 hides those, so without it a mapping's pages are told apart only by their offset.
_APPENDING, _MAPPABLE = 1 << 62, 1 << 61
_NODE = _MAPPABLE - 1
_LISTINGS = 8
_XATTR_BYTES = 1 << 16  # of one file, names included
_TIME_RANGE = (-(1 << 63), (1 << 63) - 1)


def cookie(name: bytes) -> int:
    """A name's place in a listing, whatever else comes or goes. The fast path has the same."""
    return int.from_bytes(name) % 0xE3779B97F4A7E5 + 3


class Handlers:
    """What each request does to the delta, by pyfuse3's names. Errors are OSErrors.

    A handler can return a function for slow work that need not hold the fast path still.
    """

    def __init__(self, mount: Mount, *, real_owners: bool) -> None:
        self._delta = delta = mount.delta
        self._tree, self._editor, self._contents = delta.tree, delta.editor, delta.contents
        self._mount = mount
        self._bindings = mount.bindings
        self._nodes = mount.bindings.nodes
        self._leases = mount.leases
        self._access = Access(delta)
        folds = bool(delta.snapshot.host.folding)
        self._attributes = Attributes(delta.store.data, real_owners=real_owners, folds=folds)
        self._real_owners = real_owners
        self._roots = {name: root for root, name in delta.config.root_names.items()}
        self._listings: dict[int, list[tuple[int, bytes]]] = {}
        self._rewinds = 0
        self._resized: set[int] = set()  # nodes whose size the kernel may have wrong

    def lookup(self, directory: int, name: bytes, ctx: RequestContext) -> EntryAttributes:
        if directory == MOUNT_ROOT and name not in self._roots:
            return self._attributes.absent()
        path = self._path(directory, name)
        item = self._tree.find(path)
        if item is not None:
            return self._entry(path, item)
        if path not in self._delta.store.tables.entries and self._tree.snapshot.hides(path):
            self._delta.config.rules.asked_for(path)
            return self._attributes.absent(0)
        self._gone(path)
        is_git = frozen.git_directory(path, self._delta.config.git_roots) == parent(path)
        return self._attributes.absent(0) if is_git else self._attributes.absent()

    def forget(self, forgotten: Sequence[tuple[int, int]]) -> None:
        for node_id, lookups in forgotten:
            self._nodes.forget(node_id, lookups)
            if node_id in self._resized and self._nodes.get(node_id) is None:
                self._resized.remove(node_id)
        self._bindings.release_orphans(node_id for node_id, _ in forgotten)

    def getattr(self, node_id: int, ctx: RequestContext | None = None) -> EntryAttributes:
        if node_id == MOUNT_ROOT:
            tree = self._tree
            inode = Inode(stat.S_IFDIR | 0o555, 1, 0, 0, 0, 0, tree.uid, tree.gid)
            return self._attributes.of(MOUNT_ROOT, 1, Item(0, inode, 2))
        return self._shown(self._bindings.resolve(node_id))

    def setattr(
        self, node_id: int, new: EntryAttributes, asked: SetattrFields, fh: int, ctx: RequestContext
    ) -> EntryAttributes:
        if asked.update_mtime and new.st_mtime_ns == POKE_NS:
            return self.getattr(node_id)
        if asked.update_size:
            self._contents.truncate(self._writable(node_id, ctx.uid), new.st_size)
        _, path, item, _ = self._bindings.resolve(node_id)
        self._access.check_file(path, item)
        mode, fields = item.inode.mode, {}
        if asked.update_uid or asked.update_gid:
            mode = mode if item.is_dir else _without_privileges(mode)
            if self._real_owners:
                fields["uid"] = new.st_uid if asked.update_uid else item.inode.uid
                fields["gid"] = new.st_gid if asked.update_gid else item.inode.gid
        if asked.update_mode:
            mode = stat.S_IFMT(mode) | stat.S_IMODE(new.st_mode)
        if asked.update_atime:
            fields["atime_ns"] = _clamped(new.st_atime_ns)
        if asked.update_mtime:
            fields["mtime_ns"] = _clamped(new.st_mtime_ns)
        self._editor.amend(path or b"", item, mode=mode, **fields)
        return self.getattr(node_id)

    def readlink(self, node_id: int, ctx: RequestContext) -> bytes:
        return self._bindings.resolve(node_id).item.inode.target or b""

    def mknod(
        self, directory: int, name: bytes, mode: int, rdev: int, ctx: RequestContext
    ) -> EntryAttributes:
        if (stat.S_ISCHR(mode) or stat.S_ISBLK(mode)) and not self._real_owners:
            raise failure(errno.EPERM)
        return self._create(directory, name, mode, ctx, rdev=rdev)

    def mkdir(self, directory: int, name: bytes, mode: int, ctx: RequestContext) -> EntryAttributes:
        return self._create(directory, name, mode, ctx)

    def symlink(
        self, directory: int, name: bytes, target: bytes, ctx: RequestContext
    ) -> EntryAttributes:
        return self._create(directory, name, stat.S_IFLNK | 0o777, ctx, target=target)

    def link(
        self, node_id: int, directory: int, name: bytes, ctx: RequestContext
    ) -> EntryAttributes:
        _, path, item, _ = self._bindings.resolve(node_id)
        if path is None:
            raise failure(errno.ENOENT)
        new = self._free_path(directory, name, False)
        self._access.check_file(path, item)
        self._editor.link(path, item, new)
        return self._entry(new, self._tree.require(new))

    def unlink(self, directory: int, name: bytes, ctx: RequestContext) -> None:
        self._remove(self._path(directory, name), False)

    def rmdir(self, directory: int, name: bytes, ctx: RequestContext) -> None:
        self._remove(self._path(directory, name), True)

    def rename(
        self, old_dir: int, old_name: bytes, new_dir: int, new_name: bytes, flags: int, ctx: Any
    ) -> None:
        if flags & ~(pyfuse3.RENAME_EXCHANGE | pyfuse3.RENAME_NOREPLACE):
            raise failure(errno.EINVAL)
        exchange = bool(flags & pyfuse3.RENAME_EXCHANGE)
        old, new = self._path(old_dir, old_name), self._path(new_dir, new_name)
        item = self._tree.require(old)
        target = self._tree.require(new) if exchange else self._tree.find(new)
        if target is not None and flags & pyfuse3.RENAME_NOREPLACE:
            raise failure(errno.EEXIST)
        if target is not None and not exchange and target.is_dir != item.is_dir:
            raise failure(errno.EISDIR if target.is_dir else errno.ENOTDIR)
        self._access.check_move(old, new, item.is_dir)
        if target is not None and exchange:
            self._access.check_move(new, old, target.is_dir)
        self._editor.rename(old, new, exchange=exchange)
        if target is not None and not exchange:
            self._bindings.unnamed(new, target.inode, target.inode_id)
        self._bindings.renamed(old, new, exchange=exchange)
        if not exchange:
            self._gone(old)

    def open(self, node_id: int, flags: int, ctx: RequestContext) -> pyfuse3.FileInfo:
        if flags & os.O_TRUNC:
            self._contents.truncate(self._writable(node_id, ctx.uid), 0)
        handle = node_id | (_APPENDING if flags & os.O_APPEND else 0)
        handle |= _MAPPABLE if flags & os.O_RDWR else 0
        return pyfuse3.FileInfo(fh=pyfuse3.FileHandleT(handle), keep_cache=True)

    def read(self, handle: int, offset: int, size: int) -> bytes:
        bound = self._bindings.resolve(handle & _NODE)
        self._hand_over(bound)
        if bound.item.seen is not None and bound.path is not None:
            self._tree.snapshot.seen_versions.note(bound.path, bound.item.inode.ctime_ns)
        return self._contents.read(bound.item, offset, size)

    def write(self, handle: int, offset: int, data: bytes) -> int:
        node_id = handle & _NODE
        may_be_page = handle & _MAPPABLE and offset % mmap.PAGESIZE == 0
        is_append = handle & _APPENDING and not may_be_page
        # The kernel appends at the last size that it saw, and no notification makes it ask again.
        is_borrowed = is_append and self._bindings.resolve(node_id).item.inode.origin is not None
        inode_id = self._writable(node_id, None)
        if is_borrowed or (is_append and node_id in self._resized):
            end = self._contents.end(inode_id)
            if offset != end:
                offset = end
                self._resized.add(node_id)
                self._bindings.notifications.drop_inode(node_id)
        written = self._contents.write(inode_id, offset, data)
        if self._leases is not None:
            self._contents.finish_writes()
            self._hand_over(self._bindings.resolve(node_id))
        return written

    def fsync(self, handle: int, data_only: bool) -> Callable[[], None]:
        blob, store = self._bindings.resolve(handle & _NODE).item.inode.blob, self._delta.store
        self._contents.finish_writes()

        def sync() -> None:
            if blob:
                os.fsync(store.data.open(blob))
            store.journal.sync()

        return sync

    def fsyncdir(self, node_id: int, data_only: bool) -> Callable[[], None]:
        return self._delta.store.journal.sync

    def opendir(self, node_id: int, ctx: RequestContext) -> int:
        return node_id

    def readdir(self, node_id: int, after: int, token: Any) -> None:
        node = self._nodes.get(node_id)
        if node is None or node.path is None:
            return
        if self._leases is not None and self._leases.rewinds != self._rewinds:
            self._rewinds = self._leases.rewinds
            self._listings.clear()
        if not after or node_id not in self._listings:
            self._list(node_id, node.path)
        if not after and self._leases is not None:
            self._leases.lease(node_id, node.path)  # afresh, which drops marks that are outdated
        listing = self._listings[node_id]
        # The kernel takes nothing from these two but their type, and counts no lookup for them.
        for place, name in ((1, b"."), (2, b".."))[after:]:
            above = name == b".." and node.path not in self._roots.values()
            shown = self._nodes.get(self._nodes.find(parent(node.path))) if above else node
            dots = self._attributes.of(0, (shown or node).shown_ino, _A_DIRECTORY)
            pyfuse3.readdir_reply(token, pyfuse3.FileNameT(name), dots, place)
        for index in range(bisect_right(listing, after, key=lambda pair: pair[0]), len(listing)):
            place, name = listing[index]
            path = join(node.path, name)
            if (item := self._tree.find(path)) is not None:
                bound = self._held(path, item)
                if not pyfuse3.readdir_reply(
                    token, pyfuse3.FileNameT(name), self._shown(bound), place
                ):
                    self._nodes.forget(bound.node_id, 1)
                    return

    def statfs(self, ctx: RequestContext) -> pyfuse3.StatvfsData:
        host, answer = os.statvfs(self._delta.config.directory), pyfuse3.StatvfsData()
        for field in ("bsize", "frsize", "blocks", "bfree", "bavail", "files", "ffree", "favail"):
            setattr(answer, "f_" + field, getattr(host, "f_" + field))
        answer.f_namemax = NAME_MAX
        if (room := self._contents.room) is not None:
            answer.f_bfree = answer.f_bavail = min(host.f_bavail, room // host.f_frsize)
        return answer

    def getxattr(self, node_id: int, name: bytes, ctx: RequestContext) -> bytes:
        value = self._xattrs(node_id).get(name) if name.startswith(b"user.") else None
        if value is None:
            raise failure(errno.ENODATA)
        return value

    def listxattr(self, node_id: int, ctx: RequestContext) -> list[bytes]:
        return [name for name in self._xattrs(node_id) if name.startswith(b"user.")]

    def setxattr(self, node_id: int, name: bytes, value: bytes, ctx: RequestContext) -> None:
        if not name.startswith(b"user."):
            raise failure(errno.EOPNOTSUPP)
        xattrs = self._xattrs(node_id) | {name: value}
        if sum(len(key) + len(data) for key, data in xattrs.items()) > _XATTR_BYTES:
            raise failure(errno.E2BIG)
        self._set_xattrs(node_id, xattrs)

    def removexattr(self, node_id: int, name: bytes, ctx: RequestContext) -> None:
        self.getxattr(node_id, name, ctx)
        self._set_xattrs(node_id, {k: v for k, v in self._xattrs(node_id).items() if k != name})

    def _xattrs(self, node_id: int) -> dict[bytes, bytes]:
        if node_id == MOUNT_ROOT:
            return {}
        _, path, item, _ = self._bindings.resolve(node_id)
        is_own = item.inode_id or path is None
        return dict(item.inode.xattrs if is_own else self._tree.snapshot.xattrs(path or b""))

    def _set_xattrs(self, node_id: int, xattrs: dict[bytes, bytes]) -> None:
        _, path, item, _ = self._bindings.resolve(node_id)
        self._access.check_file(path, item)
        self._editor.amend(path or b"", item, xattrs=tuple(sorted(xattrs.items())))

    def _path(self, directory: int, name: bytes) -> bytes:
        if len(name) > NAME_MAX:
            raise failure(errno.ENAMETOOLONG)
        if directory == MOUNT_ROOT and name in self._roots:
            return self._roots[name]
        above = self._bindings.directory(directory)
        if (folding := self._tree.snapshot.host.folding) and not self._tree.find(join(above, name)):
            key = folding.key(name)  # the view takes for one name what the project's disk does
            name = min((n for n in self._tree.names(above) if folding.key(n) == key), default=name)
        return join(above, name)

    def _free_path(self, directory: int, name: bytes, is_dir: bool) -> bytes:
        path = self._path(directory, name)
        if self._tree.find(path) is not None:
            self._bindings.recheck([path])
            raise failure(errno.EEXIST)
        self._access.check_name(path, is_dir)
        return path

    def _create(
        self, directory: int, name: bytes, mode: int, ctx: RequestContext, **fields: Any
    ) -> EntryAttributes:
        path = self._free_path(directory, name, stat.S_ISDIR(mode))
        above = self._tree.require(parent(path)).inode
        inherits = above.mode & stat.S_ISGID
        if self._real_owners:
            fields.update(uid=ctx.uid, gid=above.gid if inherits else ctx.gid)
        mode |= inherits if stat.S_ISDIR(mode) else 0
        self._editor.create(path, *self._editor.new_inode(mode, **fields))
        self._bindings.unnamed(path, None)
        return self._entry(path, self._tree.require(path))

    def _remove(self, path: bytes, is_dir: bool) -> None:
        if path in self._roots.values():
            raise failure(errno.EBUSY)
        item = self._tree.require(path)
        if item.is_dir != is_dir:
            raise failure(errno.ENOTDIR if is_dir else errno.EISDIR)
        self._access.check_name(path, is_dir)
        self._editor.remove(path, item)
        self._bindings.unnamed(path, item.inode, item.inode_id)
        self._gone(path)

    def _writable(self, node_id: int, uid: int | None) -> int:
        """The id of the inode behind a node whose bytes are about to change."""
        if (lost := self._bindings.displaced.path(node_id)) is not None:
            self._access.check_file(lost, self._bindings.resolve(node_id).item)
            self._mount.put_back(node_id)
        _, path, item, _ = self._bindings.resolve(node_id)
        self._access.check_file(path, item)
        mode = _without_privileges(item.inode.mode)
        if mode != item.inode.mode and not (self._real_owners and uid == 0):
            self._editor.amend(path or b"", item, mode=mode)
            item = self._bindings.resolve(node_id).item
        return self._editor.adopt(path or b"", item)

    def _list(self, node_id: int, path: bytes) -> None:
        if len(self._listings) >= _LISTINGS:
            del self._listings[next(iter(self._listings))]
        self._listings[node_id] = sorted((cookie(name), name) for name in self._tree.names(path))

    def _entry(self, path: bytes, item: Item) -> EntryAttributes:
        return self._shown(self._held(path, item))

    def _held(self, path: bytes, item: Item) -> Bound:
        """Bind a node and count its lookup at once: a new lease frees the nodes that have none."""
        bound = self._bindings.bind(path, item)
        self._nodes.hold(bound.node_id)
        return bound

    def _shown(self, bound: Bound) -> EntryAttributes:
        self._hand_over(bound)
        return self._attributes.of(bound.node_id, bound.shown_ino, bound.item)

    def _hand_over(self, bound: Bound) -> None:
        if self._leases is not None and bound.path is not None:
            self._leases.teach(bound.node_id, bound.path, bound.item)

    def _gone(self, path: bytes) -> None:
        if self._leases is not None:
            self._leases.teach_absence(path)


_A_DIRECTORY = Item(0, Inode(stat.S_IFDIR, 0, 0, 0, 0, 0, 0, 0), 2)


def _without_privileges(mode: int) -> int:
    return mode & ~(stat.S_ISUID | (stat.S_ISGID if mode & stat.S_IXGRP else 0))


def _clamped(time_ns: int) -> int:
    return min(max(time_ns, _TIME_RANGE[0]), _TIME_RANGE[1])


class Operations(pyfuse3.Operations):
    """Runs each handler as one turn. The rest get ENOSYS, and the kernel does without them."""

    supports_dot_lookup = False

    def __init__(self, mount: Mount, *, real_owners: bool) -> None:
        handlers = Handlers(mount, real_owners=real_owners)
        for name in vars(Handlers):
            if not name.startswith("_"):
                setattr(self, name, _as_request(mount, getattr(handlers, name)))


def _as_request(mount: Mount, handler: Callable[..., Any]) -> Callable[..., Awaitable[Any]]:
    async def request(*arguments: Any) -> Any:
        try:
            result = mount.turn(lambda: handler(*arguments))
            return result() if callable(result) else result
        except OSError as error:
            raise FUSEError(error.errno or errno.EIO) from None
        except Exception:  # one bad request must not take the mount from every command
            traceback.print_exc()
            raise FUSEError(errno.EIO) from None

    return request
