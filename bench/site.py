"""The scratch directory of one run: its projects, and deltabox's state."""

import itertools
import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

from bench.measure import run, sh

COMMAND = os.path.join(os.path.dirname(sys.executable), "deltabox")
GIT_COMMIT = "git init -q && git add -A && git commit -qm start"


class Site:
    def __init__(self, root: Path, xfs: Path | None, effort: float, *, few_peers: bool) -> None:
        self.root, self.xfs, self._effort, self.few_peers = root, xfs, effort, few_peers
        self._numbers = itertools.count()
        self._sized: dict[int, Path] = {}

    def rounds(self, usual: int) -> int:
        return max(1, round(usual * self._effort))

    def name(self) -> str:
        return f"s{next(self._numbers)}"

    @contextmanager
    def scratch(self, under: Path | None = None) -> Iterator[Path]:
        path = (under or self.root) / self.name()
        path.mkdir()
        try:
            yield path
        finally:
            run(self.root, "chmod", "-R", "u+rwX", path)
            shutil.rmtree(path)

    @contextmanager
    def copy_of(self, project: Path) -> Iterator[Path]:
        with self.scratch() as path:
            run(self.root, "cp", "-a", f"{project}/.", path)
            sh(path, "test ! -d .git || git status --porcelain")  # new inodes: refresh the index
            yield path

    @cached_property
    def django(self) -> Path:
        return self.repository_of("django")

    def repository_of(self, source: str) -> Path:
        """A new git project that holds one of the source distributions."""
        path = self.root / source
        path.mkdir()
        run(path, "tar", "xf", self.root / f"{source}.tar", "--strip-components=1")
        sh(path, f"{GIT_COMMIT} && git gc -q && sleep 1 && git status --porcelain && sync")
        return path

    def project_of(self, files: int) -> Path:
        """A git project of so many small files, a hundred to a directory."""
        if files not in self._sized:
            path = self._sized[files] = self.root / f"files-{files}"
            for number in range(files):
                directory = path / str(number // 10_000) / str(number // 100)
                directory.mkdir(parents=True, exist_ok=True)
                (directory / f"{number}.txt").write_text(f"{number % 100}\n")
            sh(path, f"echo start > README.rst && {GIT_COMMIT} && sync")
        return self._sized[files]

    def deltabox(self, project: Path, *arguments: str, **env: str) -> tuple[float, str]:
        return run(project, COMMAND, *arguments, **env)

    @contextmanager
    def session(self, project: Path, *flags: str, **env: str) -> Iterator[str]:
        """A session that has already run a command."""
        name = self.name()
        self.deltabox(project, "run", "-s", name, *flags, "--", "true", **env)
        try:
            yield name
        finally:
            self.stop(project, name, **env)

    def stop(self, project: Path, session: str, **env: str) -> None:
        self.deltabox(project, "session", "stop", session, "--force", **env)
        self.deltabox(project, "gc", **env)  # or its deletion would run beside the next sample

    def inside(self, project: Path, session: str, script: str, **env: str) -> tuple[float, str]:
        return self.deltabox(project, "exec", session, "--", "sh", "-ec", script, **env)

    def go_cold(self, state: Path | None = None) -> None:
        """End the warm server and every helper."""
        from deltabox.client.control import stop_all

        stop_all(str(state or os.environ["DELTABOX_STATE_DIR"]))
