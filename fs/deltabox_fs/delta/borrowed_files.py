"""Which files may go on reading the project's bytes once a command has renamed or changed them."""

from collections.abc import Callable

from deltabox_fs import frozen
from deltabox_fs.paths import parent
from deltabox_fs.view import View, ViewConfig


class Borrowing:
    """Only what can be made again does: a person can remove the original at any time."""

    def __init__(self, config: ViewConfig, view: View) -> None:
        self._config, self._view = config, view
        self._is_ignored: Callable[[bytes], bool] | None = None

    def allows(self, origin: bytes, names: list[bytes]) -> bool:
        # git touches a pack to say that it is in use, which must not cost a copy of the pack.
        if frozen.git_directory(origin, self._config.outside_roots) is not None:
            return names == [origin]
        directories = {parent(path) for path in (origin, *names)}
        if self._config.ignored is None or b"" in directories:
            return False
        self._is_ignored = self._is_ignored or self._config.ignored(self._view)
        return all(map(self._is_ignored, directories))

    def forget(self) -> None:
        """Read git's ignore rules again when they are next needed."""
        self._is_ignored = None
