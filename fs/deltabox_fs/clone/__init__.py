"""The `clone` view: a private copy of the project, by clonefile, reflink or plain copy.

The view's directory holds:

    trees/0, trees/1...   what commands see: the project, then each outside root
    index                 each path's base, and the stat of the copy that holds it
    store/, packs/        the bytes of bases and checkpoints
    checkpoints/
    journal, stage/       an update in progress
"""

from deltabox_fs.clone.files import discard
from deltabox_fs.clone.view import CloneView, create
from deltabox_fs.view import View, ViewConfig

__all__ = ["create", "discard", "open_view", "trees"]


def open_view(config: ViewConfig) -> View:
    return CloneView(config)


def trees(config: ViewConfig) -> dict[bytes, bytes]:
    """Each root's directory, with any interrupted update finished. They are never replaced."""
    view = CloneView(config)
    view.recover()
    return view.tree.roots
