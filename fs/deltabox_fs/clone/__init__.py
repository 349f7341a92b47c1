"""The `clone` view: a private copy of the source, by clonefile, reflink or plain copy.

The view's directory holds:

    trees/NAME, 1, 2...   what commands see: the project, then each outside root
    index                 each path's base, and the stat of the copy that holds it
    store/, packs/        the bytes of bases and checkpoints
    checkpoints/
    journal, stage/       an update in progress
"""

from deltabox_fs.clone.view import CloneBackend

BACKEND = CloneBackend()
