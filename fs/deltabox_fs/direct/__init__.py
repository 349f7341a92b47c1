"""The `direct` view: commands change the real project, and a kept copy is the way back."""

from deltabox_fs.direct.view import DirectView, create
from deltabox_fs.view import View, ViewConfig

__all__ = ["create", "open_view", "trees"]


def open_view(config: ViewConfig) -> View:
    return DirectView(config)


def trees(config: ViewConfig) -> dict[bytes, bytes]:
    """Each root's own directory, with any interrupted update finished."""
    view = DirectView(config)
    view.recover()
    return view.tree.roots
