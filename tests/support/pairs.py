"""Before/after pairs for diffs, from real directories."""

import os

from deltabox.review.compare import compare
from deltabox_fs.content import digested
from deltabox_fs.version import Version
from tests.support.trees import write_files


def versions(root):
    """`{path: Version}` for everything below `root`."""
    root, found = os.fsencode(root), {}
    for directory, dirs, files in os.walk(root):
        for name in dirs + files:
            where = os.path.join(directory, name)
            target = os.readlink(where) if os.path.islink(where) else None
            found[where[len(root) + 1 :]] = digested(Version.of(os.lstat(where), where, target))
    return found


def diff_of_trees(old, new, **options):
    before, after = versions(old), versions(new)
    return compare(((p, before.get(p), after.get(p)) for p in before | after), **options)


def diff_of_files(root, before, after, **options):
    """Write two `{path: content}` trees, as `old` and `new` under `root`, and compare them."""
    for name, files in ("old", before), ("new", after):
        (root / name).mkdir(exist_ok=True)
        write_files(root / name, files)
    return diff_of_trees(root / "old", root / "new", **options)
