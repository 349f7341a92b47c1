"""One side's stacks of reftables, and what git reads in them."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from tempfile import TemporaryDirectory
from typing import NamedTuple

from deltabox.git.scratch_repository import ScratchRepository
from deltabox.policy.host import git_program
from deltabox.state.layout import ProjectPaths
from deltabox_fs.git.reftable import ReftableGit
from deltabox_fs.version import Kind, Version

Stack = tuple[tuple[bytes, bytes], ...]  # each file's name and content
_OBJECT = re.compile(rb"[0-9a-f]{2}/[0-9a-f]+|pack/[^/]+\.(pack|idx)")


class Stacks(NamedTuple):
    """Copies of a repository's stacks. Equal ones share git's answers, as two sides often are."""

    project: bytes
    common: bytes
    object_format: str
    stacks: tuple[tuple[bytes, Stack], ...]  # by work tree, as `ReftableGit` names it
    objects: tuple[tuple[bytes, bytes], ...] = ()  # the name and source of each extra object file

    def with_objects(self, files: Iterable[tuple[bytes, object]]) -> "Stacks":
        """The same, with the object files among these paths and their versions."""
        store = self.common + b"/objects/"
        found = {
            path[len(store) :]: version.source
            for path, version in files
            if isinstance(version, Version) and version.kind is Kind.FILE and version.source
            if path.startswith(store) and _OBJECT.fullmatch(path, len(store))
        }
        return self._replace(objects=tuple((dict(self.objects) | found).items()))

    @contextmanager
    def opened(self) -> Iterator[ReftableGit]:
        area = ProjectPaths.of(os.fsdecode(self.project)).file("git")
        os.makedirs(area, 0o700, exist_ok=True)
        with TemporaryDirectory(dir=os.fsencode(area)) as directory:
            own = os.path.join(self.project, self.common, b"objects")
            stores = [own] if os.path.isdir(own) else []
            store = ScratchRepository(self.project, directory + b"/o", self.object_format, stores)
            for name, source in self.objects:
                os.makedirs(os.path.dirname(link := store.objects + b"/" + name), exist_ok=True)
                os.symlink(source, link)
            program = git_program(self.project)
            git = ReftableGit(program, directory + b"/refs", self.object_format, store.objects)
            for tree, files in self.stacks:
                os.mkdir(stack := git.stack(tree))
                for name, content in files:
                    with open(stack + b"/" + name, "xb") as file:
                        file.write(content)
            yield git


@lru_cache(maxsize=8)
def values_in(stacks: Stacks, tree: bytes) -> dict[bytes, bytes]:
    with stacks.opened() as git:
        return git.values(tree)


@lru_cache(maxsize=16)
def log_in(stacks: Stacks, tree: bytes, name: bytes) -> list[bytes]:
    with stacks.opened() as git:
        return git.log(tree, name)
