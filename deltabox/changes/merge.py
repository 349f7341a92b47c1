"""Merging two versions of a file three ways, as the project's git attributes ask.

git works on bytes, so line ends and encodings survive exactly, and its diff gives up on being
minimal long before it turns quadratic.
"""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from deltabox.changes.scratch import Scratch
from deltabox.changes.workspace import Workspace
from deltabox.policy.host import git_program
from deltabox.text import printable
from deltabox_fs.blobs import SNIFFED_BYTES, is_binary
from deltabox_fs.content import digested
from deltabox_fs.git import Unsupported
from deltabox_fs.version import Kind, Version, open_version
from deltabox_fs.xattrs import Xattrs, differing

if TYPE_CHECKING:
    from deltabox.git.attributes import FileAttributes

MAX_MERGE_BYTES = 32 << 20
MAX_MERGE_SECONDS = 20

T = TypeVar("T")


class Unmergeable(Exception):
    """Two versions do not merge. The argument says why, as a phrase."""


class Merged(NamedTuple):
    version: Version
    overrode: bool  # some of the project's change gave way to the session's


class FileMerger:
    """Merges a session's files with the project's. `expected` are the paths that may be asked."""

    def __init__(
        self, workspace: Workspace, scratch: Scratch, expected: Iterable[bytes] = ()
    ) -> None:
        from deltabox.git.attributes import Attributes

        self._workspace, self._scratch = workspace, scratch
        self._attributes = Attributes(workspace.target, expected)
        self._git = git_program(workspace.target)

    def merge(
        self,
        path: bytes,
        base: Version | None,
        ours: Version,
        theirs: Version,
        *,
        prefer_ours: bool,
    ) -> Merged:
        """Both sides' changes to mode, attributes and content, in one. Raises Unmergeable."""
        if base is None or not base.kind is ours.kind is theirs.kind in (Kind.FILE, Kind.DIRECTORY):
            raise Unmergeable("")
        mode = _pick(base.mode, ours.mode, theirs.mode)
        if mode is None and not prefer_ours:
            raise Unmergeable("their modes differ")
        xattrs, contested = _merge_xattrs(base, ours, theirs)
        if contested and not prefer_ours:
            raise Unmergeable(f"their values of {printable(contested[0])} differ")
        digest = _pick(base.digest, ours.digest, theirs.digest)
        if ours.kind is Kind.FILE and digest is None:
            output, overrode = self._merge_content(path, (ours, base, theirs), prefer_ours)
            content = digested(self._scratch.version(output, like=ours))
        else:
            content, overrode = (ours if digest == ours.digest else theirs), False
        version = content._replace(mode=ours.mode if mode is None else mode, link=0, xattrs=xattrs)
        return Merged(version, overrode or mode is None or bool(contested))

    def with_markers(
        self, path: bytes, base: Version | None, ours: Version, theirs: Version
    ) -> bytes:
        """The merged text, with diff3 markers around each conflict. Raises Unmergeable."""
        with self._as_blobs(path, (ours, base, theirs)) as (attributes, inputs, output):
            _require_text(attributes, inputs)
            size = f"--marker-size={attributes.marker_size}"
            labels = ("-Lsession", "-Lbase", "-Lproject")
            _merge_file(self._git, inputs, output, "--diff3", size, *labels)
        return _read(output)

    def _merge_content(
        self, path: bytes, sides: Sequence[Version], prefer_ours: bool
    ) -> tuple[bytes, bool]:
        with self._as_blobs(path, sides) as (attributes, inputs, output):
            if attributes.driver:
                from deltabox.changes.merge_driver import run_driver

                if why := run_driver(self._workspace, attributes, inputs, output):
                    raise Unmergeable(why)
                return output, False
            _require_text(attributes, inputs)
            if attributes.merge == "union":  # the project's lines come first, as in `git rebase`
                _merge_file(self._git, inputs[::-1], output, "--union")
                return output, False
            overrode = not _merge_file(self._git, inputs, output)
            if overrode and not (prefer_ours and _merge_file(self._git, inputs, output, "--ours")):
                raise Unmergeable("the edits overlap")
            return output, overrode

    @contextmanager
    def _as_blobs(
        self, path: bytes, sides: Sequence[Version | None]
    ) -> Iterator[tuple["FileAttributes", list[bytes], bytes]]:
        """Yield ours, base and theirs as git would store them, and a path for the result.

        What is written there is then converted back.
        """
        from deltabox.git.attributes import Converter

        scratch = self._scratch
        if any(side and side.size > MAX_MERGE_BYTES for side in sides):
            raise Unmergeable(f"it is over {MAX_MERGE_BYTES >> 20} MiB, too large to merge")
        if any(side and side.source is None for side in sides):
            raise Unmergeable("the version that both started from is gone")
        inputs = [scratch.path_of(side) if side else self._written(b"") for side in sides]
        output, converter, wants_crlf = scratch.name(), None, False
        try:
            attributes = self._attributes.of(path)
            if attributes.conversions:
                converter = Converter(
                    self._workspace.target, scratch.name(), attributes.conversions
                )
                for number, file in enumerate(inputs):
                    inputs[number] = scratch.name()
                    converter.to_blob(file, inputs[number])
            if attributes.converts_line_ends:
                inputs, wants_crlf = self._with_like_line_ends(inputs, bool(attributes.driver))
            yield attributes, inputs, output
            if wants_crlf:
                os.replace(self._written(_read(output).replace(b"\n", b"\r\n")), output)
            if converter:
                converter.to_file(output, converted := scratch.name())
                os.replace(converted, output)
        except Unsupported as problem:
            raise Unmergeable(f"git could not apply its attributes: {problem}") from None

    def _with_like_line_ends(self, inputs: list[bytes], always: bool) -> tuple[list[bytes], bool]:
        """The files with LF, if their line ends differ, and whether the result is to have CRLF."""
        texts = [_read(file) for file in inputs]
        ours, base, theirs = (2 * text.count(b"\r\n") > text.count(b"\n") for text in texts)
        if any(map(is_binary, texts)) or (ours == base == theirs and not (always and ours)):
            return inputs, False
        plain = [self._written(text.replace(b"\r\n", b"\n")) for text in texts]
        return plain, bool(_pick(base, ours, theirs))

    def _written(self, content: bytes) -> bytes:
        with open(name := self._scratch.name(), "wb") as file:
            file.write(content)
        return name


def _read(path: bytes, size: int = -1) -> bytes:
    with open(path, "rb") as file:
        return file.read(size)


def _require_text(attributes: "FileAttributes", files: list[bytes]) -> None:
    if attributes.merge == "binary":
        raise Unmergeable("its git attributes say not to merge it")
    if any(is_binary(_read(file, SNIFFED_BYTES)) for file in files):
        raise Unmergeable("it is binary")


def is_text(version: Version) -> bool:
    with open_version(version) as file:
        return not is_binary(file.read(SNIFFED_BYTES))


def _pick(base: T, ours: T, theirs: T) -> T | None:
    if theirs in (base, ours):
        return ours
    return theirs if ours == base else None


def _merge_xattrs(
    base: Version, ours: Version, theirs: Version
) -> tuple[Xattrs | None, list[bytes]]:
    """Merge attributes by name. Also gives the names in conflict, for which ours is taken."""
    if ours.xattrs is None or theirs.xattrs is None:
        return ours.xattrs, []
    merged, other = dict(ours.xattrs), dict(theirs.xattrs)
    changed = differing(base.xattrs or (), ours.xattrs)
    contested = []
    for name in differing(base.xattrs or (), theirs.xattrs):
        if name in changed:
            contested += [name] * (merged.get(name) != other.get(name))
        elif name in other:
            merged[name] = other[name]
        else:
            del merged[name]
    return tuple(sorted(merged.items())), contested


def _merge_file(program: str, inputs: list[bytes], output: bytes, *options: str) -> bool:
    """Run `git merge-file`. Returns whether the merge was clean."""
    import subprocess

    # No repository and no configuration, so nothing that a session wrote can steer git.
    environment = {
        "PATH": os.defpath,
        "GIT_DIR": os.devnull,
        "GIT_CONFIG_GLOBAL": os.devnull,
        "GIT_CONFIG_NOSYSTEM": "1",
    }
    with open(output, "wb") as merged:
        try:
            git = subprocess.run(
                [program, "merge-file", "--stdout", *options, *inputs],
                stdin=subprocess.DEVNULL,
                stdout=merged,
                stderr=subprocess.PIPE,
                cwd="/",
                env=environment,
                timeout=MAX_MERGE_SECONDS,
            )
        except FileNotFoundError:
            raise Unmergeable("merging needs git, which is not installed") from None
        except subprocess.TimeoutExpired:
            raise Unmergeable(f"merging it took over {MAX_MERGE_SECONDS} s") from None
    if not 0 <= git.returncode < 128:
        raise Unmergeable(f"git could not merge it: {git.stderr.decode(errors='replace').strip()}")
    return git.returncode == 0
