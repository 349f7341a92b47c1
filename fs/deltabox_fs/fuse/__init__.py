"""The `fuse` view: a delta over the live project. Only `server` needs pyfuse3."""

from deltabox_fs.view import View, ViewConfig


def create(config: ViewConfig, baseline: int) -> None:
    """Make an empty view. The project is neither scanned nor copied."""
    from deltabox_fs.delta import store

    store.create(config.directory, baseline, config.project)


def open_view(config: ViewConfig) -> View:
    """Each call goes to the session's server if one is alive, and else runs in this process."""
    from deltabox_fs.fuse.client import Client

    return Client(config)
