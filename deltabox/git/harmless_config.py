"""The git settings that a session may publish, because they make git run nothing."""

import re
from collections.abc import Callable

from deltabox_fs.git.config import Config

_HARMLESS = re.compile(
    rb"""(user|author|committer)\.(name|email)
    | core\.(filemode|logallrefupdates|ignorecase|precomposeunicode|symlinks|autocrlf|eol|safecrlf
            |quotepath|abbrev|whitespace|sparsecheckout|sparsecheckoutcone|splitindex
            |untrackedcache|repositoryformatversion)
    | index\.(sparse|version) | extensions\.worktreeconfig | init\.defaultbranch
    | branch\..+\.(merge|rebase|description) | branch\.autosetup(merge|rebase)
    | remote\..+\.(fetch|tagopt|prune|promisor|partialclonefilter)
    | submodule\.(.+\.)?active | submodule\..+\.branch
    | pull\.(rebase|ff) | push\.autosetupremote | fetch\.prune | merge\.(ff|conflictstyle)
    | rebase\.(autostash|autosquash|updaterefs) | diff\.(algorithm|renames)
    | rerere\.enabled | (advice|color)\.[a-z.]+ | lfs\.repositoryformatversion""",
    re.VERBOSE,
)
_ADDRESS = re.compile(
    rb"remote\..+\.(url|pushurl)|submodule\..+\.url|branch\..+\.(push)?remote|remote\.pushdefault"
)
_NETWORK = re.compile(
    rb"(https?|ssh|git)://(\w[\w.:%+-]*@)?[\w\[]\S*|(\w[\w.-]*@)?\w[\w.-]*:/?[\w~]\S*"
)


def is_harmless(
    key: bytes, old: Config, new: Config, out_of_reach: Callable[[bytes], bool]
) -> bool:
    """Whether git runs nothing because of a key's new values. What is not known to be so, is not.

    A remote on the local disk runs its own hooks, so it must be `out_of_reach` of the session.
    git takes the name of a remote that has no address for a path, so none may be left that way.
    """
    if _HARMLESS.fullmatch(key):
        return True
    if not _ADDRESS.fullmatch(key):
        return False
    if key.endswith(b"url"):
        needed = key.startswith(b"remote.") and key.endswith(b".url")
        plain = all(_is_plain_address(value, out_of_reach) for value in new.get(key))
        return plain and bool(new.get(key) or not needed)
    addresses = (b"remote.%s.url" % name for name in new.get(key) if name != b".")
    return all(old.get(url) or is_harmless(url, old, new, out_of_reach) for url in addresses)


def _is_plain_address(value: bytes, out_of_reach: Callable[[bytes], bool]) -> bool:
    path = value.removeprefix(b"file://")
    if path.startswith(b"/"):
        return b"%" not in path and out_of_reach(path)
    return bool(_NETWORK.fullmatch(value))
