"""Making a damaged `clone` or `direct` view usable again, with all of it that is sound."""

import os
from collections.abc import Callable, Iterator

from deltabox_fs.clone.files import discard
from deltabox_fs.clone.indexed import IndexedView
from deltabox_fs.damage import is_damage, set_aside


def salvage(view: IndexedView, create: Callable[[], None], rescued: bytes) -> Iterator[str]:
    """Mend the view, and yield each thing that was wrong. Nobody else may have it open.

    What cannot be trusted goes to the directory `rescued`. `create` makes the view anew.
    """
    directory = view.config.directory
    if os.path.isdir(view.store.directory) and (count := view.store.drop_damaged()):
        yield f"{count} of its stored versions or packs were damaged, and were dropped"
    try:
        view.recover()
        view.frozen()
    except OSError as error:
        if not is_damage(error):
            raise
        # Only the index tells the session's edits from the project's, so none may be published.
        has_tree = os.path.isdir(directory + b"/trees")
        set_aside(directory + b"/trees/0", rescued + b"/files")
        for name in b"trees", b"discarded":
            set_aside(directory + b"/" + name, rescued + b"/" + name)
        discard(directory)
        create()
        where = os.fsdecode(rescued + b"/files") if has_tree else "the project"
        yield (
            f"its index was damaged ({error.strerror}), so it starts again with nothing pending; "
            f"all of its files, as it left them, are in {where}"
        )
