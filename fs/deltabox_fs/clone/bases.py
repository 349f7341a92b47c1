"""The bytes of bases, found in the store, the source or the kept versions."""

from contextlib import suppress
from functools import cached_property

from deltabox_fs.clone.listing import Entry
from deltabox_fs.clone.snapshot import source_tree
from deltabox_fs.clone.store import Store
from deltabox_fs.content import digested, with_xattrs
from deltabox_fs.version import Hold, Stale, Version, check_unchanged, open_version
from deltabox_fs.view import ViewConfig

# A larger base is not copied when its change is first seen. The log still keeps it if a sibling
# replaces it, so only an outside edit can lose it.
_RESCUE_BYTES = 8 << 20


class Bases:
    """Finds bases during one call of the view. It remembers the publications that it has read."""

    def __init__(self, config: ViewConfig, store: Store, baseline: int, *, live: bool) -> None:
        """Without `live`, commands write the source itself, so no base is read from there."""
        self._config, self._store, self._baseline, self._live = config, store, baseline, live
        self._source = source_tree(config)

    def version(self, path: bytes, entry: Entry | None, digest: str | None) -> Version | None:
        """The base that `entry` describes. Its source is None if the bytes are lost."""
        if entry is None:
            return None
        base = self._located(path, entry, digest)
        return with_xattrs(base) if base.source else base

    def _located(self, path: bytes, entry: Entry, digest: str | None) -> Version:
        base = entry.version()._replace(digest=digest)
        if not entry.is_file:
            return base
        if file := self._store.loose(entry):
            return base._replace(source=file)
        there = self._source.entry(path) if self._live else None
        if there and there.stamp == entry.stamp:
            return base._replace(source=self._source.host(path), hold=Hold.LIVE)
        if file := self._store.find(entry):
            return base._replace(source=file)
        for kept in self._replaced.get(path, ()):
            if kept.digest == digest if digest else kept.stamp == entry.stamp:
                return base._replace(source=kept.source, digest=kept.digest)
        if digest and there and there.is_file and there.size == entry.size:
            with suppress(Stale, PermissionError):
                live = digested(self._source.version(path, there))
                if live.digest == digest:
                    return live._replace(mode=base.mode, link=0)
        return base

    def rescued(self, base: Version, entry: Entry) -> Version:
        """Keep the base of a file that was edited, while it is still to be had."""
        if base.source is None or entry.size > _RESCUE_BYTES or self._store.loose(entry):
            return base
        if file := self._store.find(entry):
            return base._replace(source=file, hold=Hold.STABLE)
        try:
            with open_version(base) as source:
                file = self._store.keep(entry, source.fileno())
                check_unchanged(base, source.fileno())
        except (Stale, OSError):  # a full disk must not keep anyone from seeing their changes
            self._store.drop(entry)
            return base
        return base._replace(source=file, hold=Hold.STABLE)

    @cached_property
    def _replaced(self) -> dict[bytes, list[Version]]:
        replaced: dict[bytes, list[Version]] = {}
        for publication in self._config.publications.since(self._baseline):
            for path, version in publication.before.items():
                if version is not None and version.source is not None:
                    replaced.setdefault(path, []).append(version)
        return replaced
