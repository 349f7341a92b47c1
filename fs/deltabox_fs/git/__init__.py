"""git's file formats and directory layout, with one reader for each.

The readers are deltabox's own for two reasons. They run as a session starts and at each `status`,
where importing dulwich takes 46 ms, and running git takes 4 ms for each question. And much of what
they read was written by a session, so it must stay data: git would run the programs that a config
names. `tests/fs/git/` holds each reader against both git and dulwich. The times in this package are
from Python 3.11, git 2.39, dulwich 1.2 and pathspec 1.1, on one core.
"""

MAX_CONFIG_BYTES = 4 << 20


class Unsupported(Exception):
    """A git directory cannot be read or published. The message says why."""
