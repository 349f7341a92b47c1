"""What the project's git attributes say about merging a file, and converting it.

They are read from the project and never from the session, as git reads those of the branch that is
merged into.
"""

import os
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from deltabox.errors import DeltaboxError
from deltabox.git.host import HostGit
from deltabox.git.scratch_repository import ScratchRepository
from deltabox.policy.git_config import HostConfig, is_true, system_files
from deltabox.policy.model import RunConfined
from deltabox_fs.git.directories import git_dirs, top_level
from deltabox_fs.paths import above_all

_NAMES = (
    *("merge", "conflict-marker-size"),
    *("filter", "text", "eol", "ident", "working-tree-encoding"),
)
_FILTER_SECONDS = 60


class FileAttributes(NamedTuple):
    name: bytes = b""  # relative to its work tree
    top: bytes = b""  # the work tree, as an absolute path
    merge: str = "text"  # or binary, union, or the name of a driver
    driver: str | None = None  # the command that the person's config gives for `merge`
    marker_size: str = "7"
    is_filtered: bool = False
    converts_line_ends: bool = False
    conversions: str = ""  # the other attributes by which git's blob differs from the file

    @property
    def is_converted(self) -> bool:
        return self.is_filtered or self.converts_line_ends or bool(self.conversions)


class Attributes:
    """The attributes of a project's files. git is asked once for each work tree's `expected`."""

    def __init__(self, project: bytes, expected: Iterable[bytes] = ()) -> None:
        self._project = project
        self._expected = list(expected)
        self._known: dict[bytes, FileAttributes] = {}

    def of(self, path: bytes) -> FileAttributes:
        """Raises Unsupported if git cannot say."""
        if path not in self._known:
            top = self._top_of(path)
            if top is None:
                return FileAttributes()
            paths = [path, *(p for p in self._expected if self._top_of(p) == top and p != path)]
            names = [os.path.relpath(os.path.join(self._project, each), top) for each in paths]
            config = HostConfig(self._project, top)
            for each, name, found in zip(paths, names, self._ask(top, names, config), strict=True):
                self._known[each] = _interpreted(top, name, found, config)
        return self._known[path]

    def _top_of(self, path: bytes) -> bytes | None:
        top = top_level(os.fsdecode(os.path.dirname(os.path.join(self._project, path))))
        return None if top is None else os.fsencode(top)

    def _ask(self, top: bytes, names: list[bytes], config: HostConfig) -> list[dict[str, str]]:
        dirs, folders = git_dirs(top), {b"", *above_all(names)}
        files = [
            *(os.path.join(top, folder, b".gitattributes") for folder in folders),
            *([dirs.common + b"/info/attributes"] if dirs else ()),
            config.file("core.attributesfile", "attributes"),
            *map(os.fsencode, system_files(self._project, "gitattributes", os.environ)),
        ]
        found: list[dict[str, str]] = [{} for _ in names]
        if not dirs or not any(map(os.path.exists, files)):
            return found
        answer = HostGit(self._project, dirs.private).run(
            *("check-attr", "--stdin", "-z", *_NAMES),
            text=b"".join(name + b"\0" for name in names),
            work_tree=top,
            variables={b"GIT_NO_LAZY_FETCH": b"1"},
        )
        for number, value in enumerate(os.fsdecode(answer).split("\0")[2::3]):
            if value != "unspecified":
                found[number // len(_NAMES)][_NAMES[number % len(_NAMES)]] = value
        return found


def _interpreted(
    top: bytes, name: bytes, found: dict[str, str], config: HostConfig
) -> FileAttributes:
    merge = found.get("merge") or config.get("merge.default") or "set"
    driver = None if merge in ("set", "unset") else config.get(f"merge.{merge}.driver")
    if not driver and merge not in ("binary", "union"):  # git too ignores a driver that it lacks
        merge = "binary" if merge == "unset" else "text"
    size = found.get("conflict-marker-size", "")
    size = size if size.isascii() and size.isdecimal() else "7"
    is_filtered = found.get("filter", "unset") not in ("set", "unset")
    attributes = FileAttributes(name, top, merge, driver, size, is_filtered)
    if driver and is_filtered:
        return attributes  # git converts it, beside the driver
    converts = found.get("text") != "unset" and (
        "text" in found or "eol" in found or is_true(config.get("core.autocrlf"))
    )
    conversions = ["ident"] * (found.get("ident") == "set")
    if (encoding := found.get("working-tree-encoding", "unset")) not in ("set", "unset"):
        conversions.append(f"working-tree-encoding={encoding}")
    return attributes._replace(converts_line_ends=converts, conversions=" ".join(conversions))


def check_out_in_session(
    run: RunConfined, attributes: FileAttributes, blob: bytes, into: bytes
) -> bool:
    """Have the session's git write a blob as it would check it out. Returns whether it did."""
    name, top = map(os.fsdecode, (attributes.name, attributes.top))
    argv = ["git", "cat-file", "--filters", f"--path={name}", blob.decode()]
    with suppress(DeltaboxError), open(os.devnull, "r+b") as null, open(into, "wb") as file:
        return run(argv, top, (null.fileno(), file.fileno(), null.fileno()), _FILTER_SECONDS) == 0
    return False


class Converter:
    """git's built-in conversions between a file and its blob. Raises Unsupported."""

    def __init__(self, project: bytes, directory: bytes, attributes: str) -> None:
        self._git = ScratchRepository(project, directory, "sha1")
        os.mkdir(directory + b"/info")
        self._git.write(b"info/attributes", os.fsencode(f"* {attributes}\n"))

    def to_blob(self, file: bytes, into: bytes) -> None:
        blob = self._git.run("hash-object", "-w", "--path=file", "--stdin", source=file)
        self._git.run("cat-file", "blob", blob.strip(), into=into)

    def to_file(self, blob: bytes, into: bytes) -> None:
        name = self._git.run("hash-object", "-w", "--stdin", source=blob).strip()
        tree = ("--work-tree=.", "cat-file", "--filters", "--path=file")
        self._git.run(*tree, name, into=into)
