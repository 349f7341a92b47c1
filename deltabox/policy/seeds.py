"""The files to put in a private HOME, and which of a tool's settings may go in them."""

import os
import re
from collections.abc import Mapping

from deltabox.policy.credentials import secret_name, without_credentials
from deltabox.policy.environment import named_proxies
from deltabox.policy.home_writer import PrivateHome
from deltabox.policy.host import (
    SYSTEM,
    expand_home,
    listing,
    read_regular,
    real_home,
    stamp,
    within,
    within_any,
)

MAX_FILE_BYTES = 32 << 20

_CA_SETTINGS = frozenset({"cert", "cafile", "cainfo", "sslcainfo", "httpscafilepath", "cafilepath"})
# Places on the host that a tool would write, and what a login consists of besides its secret.
_LEFT_OUT = re.compile(
    r"(?!no-).*(dir|folder|cache|username|config)"
    r"|prefix|tmp|log|src|gopath|gobin|client-?cert|certfile|keyring-provider"
)


class Seeds:
    """The files to put in a private HOME, and the real ones that they were made from."""

    def __init__(self, home: PrivateHome, environ: Mapping[str, str], seen_at: str) -> None:
        self.home, self.environ = home, environ
        self.seen_at = seen_at  # by commands: elsewhere in a container, which has no system files
        self.real_home = real_home(environ)
        self.files: dict[str, tuple[bytes, int]] = {}  # content and mode
        self.links: dict[str, str] = {}  # their targets
        self.sources: dict[str, list[int] | None] = {}

    def watch(self, path: str) -> bool:
        """Note a real path, to seed again when it changes. True if it exists."""
        return self.sources.setdefault(path, stamp(path)) is not None

    def read(self, path: str) -> bytes | None:
        """A real file, which may be a link into the user's dotfiles. None past the size limit."""
        if not self.watch(path):
            return None
        data = read_regular(os.path.realpath(path), MAX_FILE_BYTES + 1)
        return None if data is None or len(data) > MAX_FILE_BYTES else data

    def text(self, path: str) -> str:
        return (self.read(path) or b"").decode("utf-8-sig", "surrogateescape")

    def names(self, directory: str) -> list[str]:
        self.watch(directory)
        return listing(directory)

    def add(self, path: str, content: str | bytes, mode: int = 0o600) -> None:
        if content:
            data = content.encode(errors="surrogateescape") if isinstance(content, str) else content
            self.files[path] = (data, mode)

    def setting(self, name: str, value: str) -> str | None:
        """The value that a tool's setting has in the private HOME, or None to leave it out."""
        last = re.split(r"[.:]", name)[-1].lower().replace("_", "-")
        if last in _CA_SETTINGS and not name.startswith("//"):
            return self._ca_bundle(value)
        if secret_name(re.split(r"[.:]", name)[-1]) or _LEFT_OUT.fullmatch(last):
            return None
        kept = without_credentials(value)
        if last.endswith("proxy") and (kept or "").rstrip("/") in named_proxies(self.environ):
            return None  # it would outrank the variable, which may lead by the session's own proxy
        return kept

    def _ca_bundle(self, value: str) -> str | None:
        """A CA bundle's path in a session. One that it cannot read is copied, without keys."""
        path = expand_home(value, self.environ)
        on_host = self.seen_at == self.home.directory
        if on_host and within_any(path, SYSTEM) and not within(path, self.real_home):
            return value
        blocks = re.findall(
            r"-----BEGIN CERTIFICATE-----[^-]*-----END CERTIFICATE-----", self.text(path)
        )
        if not blocks:
            return None
        copy = f".config/deltabox/ca/{path.strip('/').replace('/', '_')[-200:]}"
        self.add(copy, "\n".join(blocks) + "\n")
        return f"{self.seen_at}/{copy}"
