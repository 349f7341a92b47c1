"""pnpm's store. pnpm notes its path in `node_modules`, and refuses to work there with any other.

So commands get a private store at the real one's path. Where nothing can be mounted, its own path
is an alias of that.
"""

import os
import re
import shutil
from collections.abc import Mapping
from contextlib import suppress

from deltabox.policy import tools
from deltabox.policy.home_writer import PrivateHome
from deltabox.policy.host import leads_through, read_regular, real_home, within
from deltabox.state.layout import ProjectPaths

_NOTED = re.compile(rb"""\bstoreDir"?: ["']?((/[^"'\n\0]+)/v\d+)\b""")


def real_store(project: ProjectPaths, environ: Mapping[str, str]) -> str | None:
    """The store that pnpm uses for this project outside a session. None without pnpm."""
    noted = _NOTED.search(
        read_regular(f"{project.root}/node_modules/.modules.yaml", 1 << 24) or b""
    )
    # The project's file must not choose just any directory, so that one has to be a store.
    if noted and os.path.isdir(noted[1] + b"/files"):
        store = os.fsdecode(noted[2])
    elif noted or shutil.which("pnpm", path=environ.get("PATH", "")):
        usual = f"{real_home(environ)}/{tools.PNPM_HOME}"
        if data := environ.get("XDG_DATA_HOME"):
            usual = f"{data}/pnpm"
        store = f"{environ.get('PNPM_HOME') or usual}/store"
    else:
        return None
    store = os.path.normpath(store)
    holds_ours = any(within(ours, store) for ours in (project.root, project.state))
    is_apart = not holds_ours and not leads_through(store, project.root, project.state)
    return store if os.path.isabs(store) and is_apart else None


def write_settings(directory: str, store: str) -> None:
    """Name the store in a private HOME. Left to itself, pnpm picks one on the view's mount."""
    home = PrivateHome(directory)
    lines = os.fsencode(f"store-dir={store}\npackage-import-method=clone-or-copy\n")
    with suppress(OSError):
        if not (old := home.read(tools.PNPM_SETTINGS, 1 << 16) or b"").endswith(lines):
            kept = re.sub(rb"(?m)^(store-dir|package-import-method)=.*\n", b"", old)
            home.write(tools.PNPM_SETTINGS, kept + lines, 0o600)
