"""Which of the project's files are secrets that git does not track."""

import os
from contextlib import suppress
from typing import TYPE_CHECKING

from deltabox.policy.host import read_regular
from deltabox.state.layout import ProjectPaths
from deltabox_fs.casefold import Folding

if TYPE_CHECKING:
    from deltabox.policy.tracked import Indexes

_EXACT = frozenset(
    {b".env", b".envrc", b".netrc", b".pypirc", b".git-credentials"}
    | {b"id_rsa", b"id_dsa", b"id_ecdsa", b"id_ed25519", b"id_ecdsa_sk", b"id_ed25519_sk"}
)
_KEY_STORES = (b".p12", b".pfx", b".ppk")
_KEY_OR_NOT = (b".pem", b".key", b".p8")  # certificates and slide decks end so too
_EXAMPLES = frozenset({b"example", b"sample", b"template", b"dist", b"defaults", b"schema"})
# What a package ships is public, and `rm -r node_modules` must be able to finish.
_NEVER_SECRET = frozenset({b"node_modules", b"site-packages", b"dist-packages", b".git"})
_MAX_SECRET_BYTES = 1 << 20

SECRET_NAMES = (
    *sorted(_EXACT),
    b".env.*",
    *(b"*" + ending for ending in _KEY_STORES + _KEY_OR_NOT),
)


def named_like_secret(path: bytes) -> bool:
    """Whether a path, spelled as `Folding.key` gives it, has the name of a secret."""
    name = path[path.rfind(b"/") + 1 :]
    if name.startswith(b".env."):
        if name.endswith(b".deltabox-theirs") or not _EXAMPLES.isdisjoint(name.split(b".")):
            return False
    elif name not in _EXACT and not name.endswith(_KEY_STORES + _KEY_OR_NOT):
        return False
    return _NEVER_SECRET.isdisjoint(path.split(b"/"))


def is_secret(path: bytes, content: bytes | None) -> bool:
    """Whether a file is a secret, by its folded name and, in doubt, by its content if known."""
    if not named_like_secret(path):
        return False
    if content is None or not path.endswith(_KEY_OR_NOT) or b"PRIVATE KEY" in content:
        return True
    # A `.key` with no armour is raw key material, such as Rails' `master.key`, if it is small.
    return path.endswith(b".key") and b"-----BEGIN" not in content and len(content) < 8192


class Secrets:
    """The untracked secrets of one project, found one at a time as they are asked about.

    A session can stage a file of its own under a secret's name and publish that index. So a path
    once seen as a secret is remembered, and stays one until git has the very bytes that it holds.
    """

    def __init__(self, project: ProjectPaths) -> None:
        self._root = os.fsencode(project.root)
        self._remembered = project.file("secrets")
        self._indexes: Indexes | None = None

    def untracked(self, path: bytes, folding: Folding) -> bool:
        import hashlib

        file, key = os.path.join(self._root, path), folding.key(path)
        mark = f"{self._remembered}/{hashlib.sha256(key).hexdigest()[:32]}"
        marked = os.path.exists(mark)
        if not os.path.lexists(file):
            return marked  # an editor may be in the middle of saving it
        content = read_regular(os.path.realpath(file), _MAX_SECRET_BYTES)
        if os.path.isdir(file) or not is_secret(key, content):
            return False
        from deltabox.policy.tracked import Indexes

        self._indexes = self._indexes or Indexes()
        blob = self._indexes.blob(file, folding)
        if blob is not None and (not marked or _holds_blob(file, blob)):
            if marked:
                with suppress(OSError):
                    os.unlink(mark)
            return False
        if not marked:
            with suppress(OSError):  # a full disk must not show the secret
                os.makedirs(self._remembered, 0o700, exist_ok=True)
                os.close(os.open(mark, os.O_WRONLY | os.O_CREAT, 0o600))
        return True


def _holds_blob(file: bytes, blob: bytes) -> bool:
    from deltabox_fs.git.objects import blob_id

    content = os.readlink(file) if os.path.islink(file) else read_regular(file, _MAX_SECRET_BYTES)
    hash_name = "sha1" if len(blob) == 40 else "sha256"
    return content is not None and blob_id([content], len(content), hash_name) == blob
