"""The `fuse` view: a delta, served to the kernel and to other processes.

`client` is the `View`. It speaks `protocol` to the `server`, whose side alone needs pyfuse3. There,
a `mount` lets one *turn* at a time use the delta: a request of `operations`, or a `View` call.
`bindings` ties the kernel's `nodes` to files, and keeps its caches right with `watches` and
`notifications`. The C `fast_path` answers by itself inside the directories that it has `leases` on.
"""

import sys
from collections.abc import Callable, Iterator

from deltabox_fs.kinds import Backend, NoServerError
from deltabox_fs.view import Progress, Server, View, ViewConfig


class FuseBackend(Backend):
    kind = "fuse"
    private = served = enforces_rules = limits_storage = True
    walked = copies = False

    def obstacle(self, cache: str) -> str | None:
        from deltabox_fs.fuse import library

        return library.obstacle(cache)

    def create(self, config: ViewConfig, baseline: int, progress: Progress | None = None) -> None:
        from deltabox_fs.delta import store

        store.create(config.directory, baseline, config.source)

    def open(self, config: ViewConfig) -> View:
        """Each call goes to the session's server if one is alive, and else runs in this process."""
        from deltabox_fs.fuse.client import Client

        return Client(config)

    def trees(self, config: ViewConfig, mountpoint: bytes = b"") -> dict[bytes, bytes]:
        return {root: mountpoint + b"/" + name for root, name in config.root_names.items()}

    def server(self, config: ViewConfig) -> Server:
        assert sys.platform == "linux"
        from deltabox_fs.fuse import library

        if cause := library.import_server():
            raise NoServerError(cause, library.REMEDY)
        from deltabox_fs.fuse import server

        return server.Server(config)

    def salvage(
        self, config: ViewConfig, baseline: int, recreate: Callable[[], None], rescued: bytes
    ) -> Iterator[str]:
        from deltabox_fs.delta.salvage import salvage

        return salvage(config, baseline, rescued)


BACKEND = FuseBackend()
