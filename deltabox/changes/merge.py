"""Merging two versions of a file three ways, by `git merge-file`.

git works on bytes, so line ends and encodings survive exactly, and its diff gives up on being
minimal long before it turns quadratic.
"""

import os
from typing import NamedTuple, TypeVar

from deltabox.changes.scratch import Scratch
from deltabox.policy.host import git_program
from deltabox.text import printable
from deltabox_fs.blobs import SNIFFED_BYTES, is_binary
from deltabox_fs.content import digested
from deltabox_fs.version import Kind, Version, open_version
from deltabox_fs.xattrs import Xattrs, differing

MAX_MERGE_BYTES = 32 << 20
MAX_MERGE_SECONDS = 20

T = TypeVar("T")


class Unmergeable(Exception):
    """Two versions do not merge. The argument says why, as a phrase."""


class Merged(NamedTuple):
    version: Version
    overrode: bool  # some of the project's change gave way to the session's


def merge(
    base: Version | None, ours: Version, theirs: Version, scratch: Scratch, *, prefer_ours: bool
) -> Merged:
    """Both sides' changes to mode, attributes and content in one version. Raises Unmergeable."""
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
        content, overrode = _merge_text(base, ours, theirs, scratch, prefer_ours)
    else:
        content, overrode = (ours if digest == ours.digest else theirs), False
    version = content._replace(mode=ours.mode if mode is None else mode, link=0, xattrs=xattrs)
    return Merged(version, overrode or mode is None or bool(contested))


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


def _merge_text(
    base: Version, ours: Version, theirs: Version, scratch: Scratch, prefer_ours: bool
) -> tuple[Version, bool]:
    sides = (ours, base, theirs)
    if max(side.size for side in sides) > MAX_MERGE_BYTES:
        raise Unmergeable(f"it is over {MAX_MERGE_BYTES >> 20} MiB, too large to merge")
    if base.source is None:
        raise Unmergeable("the version that both started from is gone")
    if not all(map(is_text, sides)):
        raise Unmergeable("it is binary")
    inputs = [scratch.path_of(side) for side in sides]
    output = scratch.name()
    git = git_program(scratch.project.root)
    overrode = not _merge_file(git, inputs, output)
    if overrode and not (prefer_ours and _merge_file(git, inputs, output, b"--ours")):
        raise Unmergeable("the edits overlap")
    return digested(scratch.version(output, like=ours)), overrode


def _merge_file(program: str, inputs: list[bytes], output: bytes, *options: bytes) -> bool:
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
                [os.fsencode(program), b"merge-file", b"--stdout", *options, *inputs],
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
