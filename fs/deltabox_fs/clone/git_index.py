"""Carrying git's stat cache over to a copy.

git trusts a file whose inode number and ctime are those in its index. A copy has others, so git
would read every file again. An entry that describes an original exactly is made to describe its
copy, which changes nothing that the index says of content. Any other entry is left as it is.
"""

import os
from contextlib import suppress

from deltabox_fs.clone.listing import Entry, Listing
from deltabox_fs.git.frozen import frozen_by

MAX_BYTES = 256 << 20
_WORD = 0xFFFFFFFF

Copies = dict[tuple[int, ...], tuple[int, int]]


def is_index(path: bytes, entry: Entry | None, outside_roots: tuple[bytes, ...]) -> bool:
    if not path.endswith(b"/index") or entry is None or not entry.is_file:
        return False
    return entry.size <= MAX_BYTES and frozen_by(path, outside_roots) is not None


def copies(originals: Listing, copied: Listing) -> Copies:
    """Each copy's inode number and ctime, by its original's stamp as git records that."""
    found: Copies = {}
    for directory in originals.packed():
        twins = copied.entries(directory)
        for name, (_, ino, size, mtime_ns, ctime_ns, _, _) in originals.entries(directory).items():
            if ino and (twin := twins.get(name)) and twin[2:4] == (size, mtime_ns):
                found[ino & _WORD, size & _WORD, mtime_ns, ctime_ns] = twin.ino, twin.ctime_ns
    return found


def rewrite(index: bytes, copied: Copies) -> bool:
    """Adapt an index file that nobody else has yet. Its mtime stays: git distrusts newer files."""
    from deltabox_fs.git.index import restamped

    with suppress(PermissionError), open(index, "r+b") as file:
        st, old = os.fstat(file.fileno()), file.read()
        if (new := restamped(old, copied.get)) != old:
            file.seek(0)
            file.write(new)
            file.flush()
            os.utime(file.fileno(), ns=(st.st_atime_ns, st.st_mtime_ns))
            return True
    return False
