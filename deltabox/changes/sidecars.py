"""Sidecars: in a session, the project's version of a file that a sync could not merge."""

from collections.abc import Collection

from deltabox_fs.paths import NAME_MAX, basename
from deltabox_fs.view import Edit, Revert, View

SIDECAR_SUFFIX = b".deltabox-theirs"


def is_sidecar(path: bytes) -> bool:
    return path.endswith(SIDECAR_SUFFIX)


def sidecar_fits(path: bytes) -> bool:
    """Whether the name of the path's sidecar is short enough for a disk."""
    return len(basename(path)) + len(SIDECAR_SUFFIX) <= NAME_MAX


def remove_sidecars(view: View, paths: Collection[bytes]) -> list[Edit]:
    """Edits that remove the sidecars of these paths."""
    sidecars = (path + SIDECAR_SUFFIX for path in sorted(paths) if sidecar_fits(path))
    return [Revert(path) for path in sidecars if view.look(path)]
