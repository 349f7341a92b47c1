"""Check the Mach-O files of a macOS bundle: what would keep it from loading, or from Homebrew."""

import hashlib
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from macholib import mach_o
from macholib.MachO import MachO

OLDEST_MACOS = 13
_CPUS = {"arm64": 0x0100000C, "x86_64": 0x01000007}
_MAGICS = (b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe")
_FOUND_ANYWHERE = ("/usr/lib/", "/System/Library/", "@rpath/", "@loader_path/", "@executable_path/")
_LOADS = (mach_o.LC_LOAD_DYLIB, mach_o.LC_LOAD_WEAK_DYLIB, mach_o.LC_REEXPORT_DYLIB)
_HASHES = {1: "sha1", 2: "sha256"}


def binaries(top: Path) -> Iterator[tuple[Path, bytes]]:
    """Each program and library below `top`, with its first bytes."""
    for path in sorted(top.rglob("*")):
        if path.is_file() and not path.is_symlink():
            with open(path, "rb") as file:
                if (magic := file.read(4)) in (*_MAGICS, b"\x7fELF"):
                    yield path, magic


def problems(top: Path, machine: str) -> Iterator[str]:
    for path, magic in binaries(top):
        if magic in _MAGICS:
            yield from (f"{path.relative_to(top)} {why}" for why in _problems_of(path, machine))
        elif path.name != "guest":  # which runs in containers
            yield f"{path.relative_to(top)} is for Linux"


def install_name(path: Path) -> str | None:
    """A library's own name."""
    return next(_names(MachO(str(path)).headers[0], mach_o.LC_ID_DYLIB), None)


def _names(header: Any, *kinds: int) -> Iterator[str]:
    return (data.split(b"\0")[0].decode() for load, _, data in header.commands if load.cmd in kinds)


def _problems_of(path: Path, machine: str) -> Iterator[str]:
    headers = MachO(str(path)).headers
    header = next((each for each in headers if each.header.cputype == _CPUS[machine]), None)
    if header is None:
        yield f"has no code for {machine}"
        return
    commands = {load.cmd: command for load, command, _ in header.commands}
    if build := commands.get(mach_o.LC_BUILD_VERSION):
        oldest = build.minos
    else:
        oldest = commands[mach_o.LC_VERSION_MIN_MACOSX].version
    if oldest > OLDEST_MACOS << 16:
        yield f"needs macOS {oldest >> 16}.{oldest >> 8 & 0xFF}"
    for name in _names(header, mach_o.LC_ID_DYLIB):
        if not name.startswith("@rpath/"):
            yield f"calls itself {name}, which Homebrew would rewrite"
    for name in _names(header, *_LOADS):
        if not name.startswith(_FOUND_ANYWHERE):
            yield f"loads {name}, which another Mac may lack"
    signature = commands.get(mach_o.LC_CODE_SIGNATURE)
    code = path.read_bytes()[header.offset :]
    if machine == "arm64" and not (signature and _is_signed(code, signature.dataoff)):
        yield "has no signature that matches its code"


def _is_signed(code: bytes, start: int) -> bool:
    """Whether the signature's first code directory has the hash of every page before it."""
    (first,) = struct.unpack_from(">I", code, start + 16)
    at = start + first
    table, pages, end, size, kind, shift = struct.unpack_from(">16xI8xIIBBxB", code, at)
    hashes = (
        hashlib.new(_HASHES[kind], code[n << shift : min(n + 1 << shift, end)]).digest()[:size]
        for n in range(pages)
    )
    return end == start and b"".join(hashes) == code[at + table :][: pages * size]
