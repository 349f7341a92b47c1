"""A session's files, without running a command. The policy applies as it does to a command."""

from __future__ import annotations

import builtins
import io
import os
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import IO, BinaryIO, cast

from deltabox.changes import ledger as ledgers
from deltabox.changes.workspace import Workspace
from deltabox.client import control
from deltabox.errors import ConflictError, DeltaboxError, UsageError
from deltabox.history.writer import Entry
from deltabox.sdk import operations
from deltabox.sdk.failures import explaining
from deltabox.sdk.handle import AnyPath, Handle
from deltabox.sdk.operations import Side, takes
from deltabox.sdk.results import FileInfo, UploadResult, fingerprint
from deltabox.sdk.symlinks import Look, Spellings, absent, locate, require_writable, shown
from deltabox.sdk.temp_files import TempFiles, pieces
from deltabox.text import encoded
from deltabox_fs.content import digested, with_xattrs
from deltabox_fs.paths import basename, enclosing, join, parent
from deltabox_fs.version import Kind, Stale, Version, check_unchanged, is_directory, open_version
from deltabox_fs.view import Put

MAX_READ_BYTES = 64 << 20
_ATTEMPTS = 8


class Files:
    """A session's files, from `Session.files`.

    Symlinks are followed as far as they stay in the project.
    """

    def __init__(self, handle: Handle) -> None:
        self._handle = handle

    @takes(operations.Read)
    def open(self, given: operations.Read) -> BinaryIO:
        """Open the session's file, the base of its change, or the project's file, for reading.

        The side "merged" is the merge of those three, with diff3 markers around each conflict.
        """
        if given.side == "merged":
            return self._merged(given.path)
        with self._handle.reading(start_default=True) as workspace:
            for _ in range(_ATTEMPTS):
                where, version = self._file(workspace, given.path, given.side)
                if version.source is None:
                    raise DeltaboxError(
                        f"the base of {shown(where)} is gone: an outside edit replaced it",
                        "Only version control or a backup has that version now.",
                    )
                if given.side == "ours":
                    _note_read(workspace, where, version)
                try:
                    return io.BufferedReader(cast("io.FileIO", open_version(version)))
                except Stale:
                    continue
            raise Stale

    @takes(operations.Read)
    def read(self, given: operations.Read) -> bytes:
        """The whole of a file of up to 64 MiB. `open` has no limit."""
        with self.open(**vars(given)) as file, explaining():
            return _whole(file, given.path)

    @takes(operations.Stat)
    def stat(self, given: operations.Stat) -> FileInfo:
        """What is at a path, with a file's digest. A symlink is described, not followed."""
        with self._handle.reading(start_default=True) as workspace:
            where, version = self._existing(workspace, given.path, follow=False)
            return _info(where, digested(version))

    @takes(operations.List)
    def list(self, given: operations.List) -> builtins.list[FileInfo]:
        """The entries of a directory, by name."""
        with self._handle.reading(start_default=True) as workspace:
            where, version = self._existing(workspace, given.path)
            if not is_directory(version):
                raise UsageError(f"{shown(where)} is not a directory", "Use read or stat.")
            paths = [join(where, name) for name in workspace.view.names(where)]
            found = zip(paths, map(workspace.view.look, paths), strict=True)
            return [_info(each, it._replace(digest=None)) for each, it in found if it is not None]

    @takes(operations.Write)
    def write(self, given: operations.Write) -> FileInfo:
        """Create or replace a file in one step, making its directories. It keeps its mode.

        With `expect`, raises ConflictError unless that is still the file's digest.
        """
        path, content, mode = given.path, given.content, given.mode
        self._handle.inner(path)
        if mode is not None and not 0 <= mode <= 0o777:
            raise UsageError(f"{mode:#o} is not a file's mode", "Give one from 0 to 0o777.")
        with explaining(), TempFiles(self._handle.paths.project) as incoming:
            chunks = [encoded(content)] if isinstance(content, bytes | str) else pieces(content)
            new = digested(incoming.add(chunks))
            with self._changing("file.write", path) as (workspace, entry):
                where, old, token = self._to_replace(workspace, path, given.expect)
                if mode is None:
                    mode = (old or new).mode
                return _put(workspace, entry, where, new._replace(mode=mode), token)

    @takes(operations.Edit)
    def edit(self, given: operations.Edit) -> FileInfo:
        """Replace `old`, which must occur exactly once unless `replace_all` is given."""
        path, before, after = given.path, encoded(given.old), encoded(given.new)
        if not before:
            raise UsageError("the text to replace is empty", "Use write to replace a whole file.")
        with self._changing("file.edit", path) as (workspace, entry):
            where, version, token = self._to_replace(workspace, path, given.expect, guarded=True)
            if version is None:
                raise absent(workspace, where)
            with open_version(version) as file:
                content = _whole(file, path)
                check_unchanged(version, file.fileno())
            _note_read(workspace, where, version)
            times = content.count(before)
            if times == 0 or (times > 1 and not given.replace_all):
                raise UsageError(
                    f"the text to replace occurs {times} times in {shown(where)}",
                    "Give more of what surrounds it." if times else "Read the file again.",
                )
            with TempFiles(workspace.project) as incoming:
                edited = incoming.add([content.replace(before, after)], version.mode)
                return _put(workspace, entry, where, digested(edited), token)

    @takes(operations.Delete)
    def delete(self, given: operations.Delete) -> None:
        """Remove a file, a symlink or a directory, which must be empty unless `recursive`."""
        with self._changing("file.delete", given.path) as (workspace, entry):
            where, version = self._existing(workspace, given.path, follow=False)
            if not where:
                raise UsageError("the project itself cannot be deleted", "Name a path in it.")
            if is_directory(version) and not given.recursive and workspace.view.names(where):
                raise UsageError(f"{shown(where)} is not empty", "Delete it recursively.")
            for each, found in _walk(workspace, where) if workspace.rules.restricts_writes else ():
                require_writable(workspace, each, is_directory(found))
            workspace.view.update([Put(where, None)])
            entry.paths = [shown(where)]

    @takes(operations.Mkdir)
    def mkdir(self, given: operations.Mkdir) -> FileInfo:
        """Make a directory and those above it. One that is there already is left as it is."""
        with self._changing("file.mkdir", given.path) as (workspace, entry):
            where, version = self._locate(workspace, given.path)
            if version is None:
                require_writable(workspace, where, True)
                version = Version(Kind.DIRECTORY, 0o755, mtime_ns=time.time_ns(), xattrs=())
                return _put(workspace, entry, where, version, None)
            if not is_directory(version):
                raise UsageError(f"{shown(where)} is a {version.kind}", "Delete it first.")
            return _info(where, version)

    @takes(operations.Rename)
    def rename(self, given: operations.Rename) -> None:
        """Move a file, a symlink or a directory in one step, making the directories above `to`."""
        to = self._handle.inner(given.to)
        with (
            self._changing("file.rename", given.path) as (workspace, entry),
            control.pausing(workspace.paths),  # or a write after the listing would be dropped
        ):
            old, version = self._existing(workspace, given.path, follow=False)
            new, replaced = self._locate(workspace, given.to, follow=False)
            if new == old:  # only the case may change
                new, replaced = join(parent(old), basename(to)), None
            if new == old:
                return
            if enclosing(new, {old}) is not None:
                raise UsageError(f"{shown(old)} cannot move into itself", "Name another place.")
            if replaced is not None:
                if not given.overwrite:
                    raise UsageError(f"{shown(new)} exists", "Pass overwrite to replace it.")
                if is_directory(replaced) != is_directory(version):
                    raise UsageError(f"{shown(new)} is a {replaced.kind}", "Delete it first.")
                if is_directory(replaced) and workspace.view.names(new):
                    raise UsageError(f"{shown(new)} is not empty", "Delete it first.")
            # The removal comes first: where case is ignored, `new` may be another name for `old`.
            edits = [Put(old, None)]
            for each, found in _walk(workspace, old):
                moved = new + each[len(old) :]
                require_writable(workspace, each, is_directory(found))
                require_writable(workspace, moved, is_directory(found))
                edits.append(Put(moved, with_xattrs(found)))
            workspace.view.update(edits)
            entry.paths = [shown(old), shown(new)]

    @takes(operations.Upload)
    def upload(self, given: operations.Upload) -> UploadResult:
        """Copy a host directory, or a tar or zip archive, into the session: all of it or none.

        `..`, absolute paths, devices and links that lead out of it are refused. Secrets and git
        directories are left out.
        """
        return upload(self, given)

    @contextmanager
    def _changing(self, kind: str, path: AnyPath) -> Iterator[tuple[Workspace, Entry]]:
        handle = self._handle
        with (
            handle.changing(start_default=True) as workspace,
            handle.recorded(kind, shown(handle.inner(path))) as entry,
        ):
            yield workspace, entry

    def _merged(self, path: AnyPath) -> BinaryIO:
        import tempfile

        from deltabox.changes.hand_merge import texts

        with self._handle.changing(start_default=True) as workspace:
            where, version = self._locate(workspace, path)
            if version is not None:
                _require_file(where, version)
            found, others = texts(workspace, [where])
            if others:
                raise others[0]
        if not found:
            return self.open(path)
        merged = tempfile.TemporaryFile()  # noqa: SIM115
        merged.write(found[0].merged)
        merged.seek(0)
        return merged

    def _locate(
        self, workspace: Workspace, path: AnyPath, look: Look | None = None, *, follow: bool = True
    ) -> tuple[bytes, Version | None]:
        look, inner = look or workspace.view.look, self._handle.inner(path)
        return locate(look, workspace.target, inner, follow=follow, spelled=Spellings(workspace))

    def _existing(
        self, workspace: Workspace, path: AnyPath, look: Look | None = None, *, follow: bool = True
    ) -> tuple[bytes, Version]:
        where, version = self._locate(workspace, path, look, follow=follow)
        if version is None:
            raise absent(workspace, where)
        return where, version

    def _file(self, workspace: Workspace, path: AnyPath, side: Side) -> tuple[bytes, Version]:
        from deltabox.store.tree import Tree

        with closing(Tree(workspace.project.root)) as tree:

            def theirs(path: bytes) -> Version | None:
                ledger = ledgers.load(workspace.paths)
                if ledger.files_at and path in ledger.unresolved:  # with a branch
                    return ledger.unresolved[path].theirs
                found = tree.look(path)
                return (
                    None if found and workspace.rules.absent(path, is_directory(found)) else found
                )

            looks = {
                "ours": workspace.view.look,
                "base": lambda path: workspace.view.look(path, base=True),
                "theirs": theirs,
            }
            if side not in looks:
                raise UsageError(
                    f"there is no side '{side}'", f"Choose from {', '.join(looks)}, merged."
                )
            where, version = self._existing(workspace, path, looks[side])
        _require_file(where, version)
        return where, version

    def _to_replace(
        self, workspace: Workspace, path: AnyPath, expect: str | None, *, guarded: bool = False
    ) -> tuple[bytes, Version | None, int | None]:
        """Where to write, what is there, and a token that notices a running command's write."""
        guarded = guarded or expect is not None
        tokens = {each.path: each.token for each in workspace.view.changes()} if guarded else {}
        where, version = self._locate(workspace, path)
        if version is not None:
            _require_file(where, version)
        require_writable(workspace, where, False)
        if expect is not None and fingerprint(version and digested(version)) != expect:
            raise _changed(where)
        return where, version, tokens.get(where, 0) if guarded else None


def upload(
    files: Files,
    given: operations.Upload,
    on_replace: Callable[[dict[str, str | None]], None] | None = None,
) -> UploadResult:
    """`Files.upload`, for a caller that wants a say in what is replaced."""
    from deltabox.sdk.upload import place, unpack

    files._handle.inner(given.to)
    with explaining(), TempFiles(files._handle.paths.project) as incoming:
        entries = unpack(given.source, incoming, given.max_bytes)
        with files._changing("file.upload", given.to) as (workspace, entry):
            result = place(workspace, files._locate(workspace, given.to)[0], entries, on_replace)
            entry.paths = result.written
            return result


def _walk(workspace: Workspace, top: bytes) -> Iterator[tuple[bytes, Version]]:
    """A path and all that is below it, each directory before its entries."""
    unvisited = [top]
    while unvisited:
        if found := workspace.view.look(path := unvisited.pop()):
            yield path, found
            if is_directory(found):
                unvisited += [join(path, name) for name in workspace.view.names(path)]


def _put(
    workspace: Workspace, entry: Entry, path: bytes, version: Version, token: int | None
) -> FileInfo:
    if old := workspace.view.look(path):
        version = version._replace(xattrs=with_xattrs(old).xattrs)
    try:
        workspace.view.update([Put(path, version, token)])
    except Stale:
        raise _changed(path) from None
    entry.paths = [shown(path)]
    return _info(path, version)


def _note_read(workspace: Workspace, path: bytes, version: Version) -> None:
    if version.stamp is not None:
        workspace.view.note_read(path, version.stamp.ctime_ns)


def _changed(path: bytes) -> ConflictError:
    return ConflictError(
        f"{shown(path)} has changed since it was read", "Nothing was written. Read it again."
    )


def _require_file(path: bytes, version: Version) -> None:
    if version.kind is not Kind.FILE:
        raise UsageError(f"{shown(path)} is a {version.kind}", "Name a regular file.")


def _whole(file: IO[bytes], path: AnyPath) -> bytes:
    if os.fstat(file.fileno()).st_size > MAX_READ_BYTES:
        raise UsageError(
            f"{os.fspath(path)} is larger than {MAX_READ_BYTES >> 20} MiB",
            "Open it and read it in pieces, or use a command.",
        )
    return file.read()


def _info(path: bytes, version: Version) -> FileInfo:
    return FileInfo(
        shown(path),
        version.kind.value,
        version.mode,
        version.size,
        version.mtime_ns / 1e9,
        fingerprint(version) if version.digest else None,
        None if version.target is None else os.fsdecode(version.target),
    )
