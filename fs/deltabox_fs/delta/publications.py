"""The versions that publications after the baseline replaced, which the snapshot still shows."""

import mmap

from deltabox_fs.delta.tables import index_name
from deltabox_fs.version import Version
from deltabox_fs.view import Publications


class LaterPublications:
    def __init__(self, publications: Publications, roots: tuple[bytes, ...]) -> None:
        self.replaced: dict[bytes, Version | None] = {}  # what the first such publication found
        self.below: dict[bytes, set[bytes]] = {}  # per directory, the names that lead to those
        self.moved: set[bytes] | None = None  # if set, gathers what enters or leaves `replaced`
        self.seen = b""  # the counter's value when `replaced` was last brought up to date
        self._publications = publications
        self._roots = roots
        self._baseline = self._done = -1
        self._complete = True  # False while `replaced` holds a publication that may be undone
        with open(publications.counter, "rb") as file:
            self._counter = mmap.mmap(file.fileno(), 8, access=mmap.ACCESS_READ)

    def is_current(self) -> bool:
        """Whether no publication has begun since `catch_up`, so that a look at the source holds."""
        return self._counter[:8] == self.seen

    def catch_up(self, baseline: int) -> bool:
        """Read the log's new entries. Returns whether anything may have changed."""
        seen = self._counter[:8]
        if seen == self.seen and baseline == self._baseline:
            return False
        afresh = baseline != self._baseline or not self._complete
        publications = self._publications.since(baseline if afresh else self._done)
        if afresh:
            if self.moved is not None:
                self.moved.update(self.replaced)
            self.replaced, self.below = {}, {}
            self._baseline = self._done = baseline
        self._complete = all(publication.done for publication in publications)
        for publication in publications:
            self._done = publication.seq
            for path, version in publication.before.items():
                if path not in self.replaced:
                    self._add(path, version)
        self.seen = seen
        return True

    def close(self) -> None:
        self._counter.close()

    def _add(self, path: bytes, version: Version | None) -> None:
        self.replaced[path] = version
        if self.moved is not None:
            self.moved.add(path)
        index_name(self.below, path, self._roots)
