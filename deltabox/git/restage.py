"""The index that goes with replayed commits: what anyone had staged stays staged on top of them."""

from deltabox.git.objects import Blob
from deltabox.git.replay import Replay
from deltabox_fs.git.index import Entry, Index, Stages, meaning, new_entry

Staged = dict[bytes, Stages]


def restaged(
    replay: Replay, tip: bytes, index: Index, own: dict[bytes, tuple[Stages, Stages]]
) -> tuple[Staged, list[bytes]]:
    """What to stage in `index` as its HEAD moves from `replay.onto` to `tip`.

    `own` is how the session changed its index. Also gives the paths that must keep their entry.
    """
    trees, object_format = replay.trees, index.object_format

    def blob(stages: Stages) -> Blob | None:
        entries = (Entry.of(raw, object_format) for raw in stages)
        return next((Blob(each.mode, each.id) for each in entries), None)

    moved, committed = trees.differences((replay.onto, tip), (replay.start, replay.end or tip))
    wanted = {path: new for path, (_, new) in moved.items()}
    only_staged = [
        path for path, (_, new) in own.items() if committed.get(path, (None, 0))[1] != blob(new)
    ]
    before, after = (trees.listing(commit, only_staged) for commit in (replay.end, tip))
    for path in only_staged:
        sides = before[path], blob(own[path][1]), after[path]
        wanted[path] = sides[1] and (trees.merge_file(sides, prefer_first=False) or after[path])
    staged: Staged = {}
    contested = []
    for path, new in wanted.items():
        entries = index.entries.get(path, ())
        old = moved[path][0] if path in moved else after[path]
        if blob(entries) not in (old, new):  # the person has staged it
            has_seen = path in own and meaning(own[path][0]) == meaning(entries)
            merged = trees.merge_file((old, new, blob(entries)), prefer_first=False)
            if merged is None and not has_seen:
                contested.append(path)
                continue
            new = merged or new
        if path in own and new == blob(own[path][1]):
            staged[path] = own[path][1]
        else:
            staged[path] = (new_entry(path, new.mode, new.id, entries),) if new else ()
    return staged, contested
