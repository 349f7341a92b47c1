"""A login in the macOS Keychain, which no session can reach, by Apple's `security` program."""

import hashlib
import os
import re
import subprocess
import sys
import unicodedata
from collections.abc import Mapping

from deltabox.policy.host import real_home
from deltabox.policy.profiles import Profile

SECURITY = "/usr/bin/security" if sys.platform == "darwin" else None

_PREFIX = "keychain:"
_NOT_FOUND = 44
_LONGEST_LINE = 4032  # `security -i` cuts a line at 4096 bytes
_PATIENCE_SECONDS = 10


class UnreadableError(OSError):
    """The Keychain is locked, or did not answer. That is no logout."""


def item_of(profile: Profile, environ: Mapping[str, str]) -> str | None:
    """A name for the item in which the agent would keep its first login, if it uses one here."""
    if not (SECURITY and profile.keychain):
        return None
    service, account = profile.keychain, environ.get("USER", "")
    if moved := environ.get(profile.moved_by[0][1]):
        digest = hashlib.sha256(os.fsencode(unicodedata.normalize("NFC", moved))).hexdigest()
        service += f"-{digest[:8]}"
    if not re.fullmatch(r"[A-Za-z0-9._-]+", account):
        account = "claude-code-user"
    return f"{_PREFIX}{service}:{account}:{real_home(environ)}"


def is_item(name: str) -> bool:
    return name.startswith(_PREFIX)


def file_of(item: str) -> str:
    """The file that changes when the item does."""
    return f"{item.split(':', 3)[3]}/Library/Keychains/login.keychain-db"


def read(item: str) -> str | None:
    _, service, account, home = item.split(":", 3)
    done = _security(home, "find-generic-password", "-a", account, "-s", service, "-w")
    if done.returncode == _NOT_FOUND:
        return None
    if done.returncode:
        raise UnreadableError(f"security exited with status {done.returncode}")
    text = os.fsdecode(done.stdout).removesuffix("\n")
    is_hex = re.fullmatch("([0-9a-f]{2})+", text)  # as it prints what is not plain text
    return os.fsdecode(bytes.fromhex(text)) if is_hex else text


def write(item: str, text: str) -> bool:
    """The text goes on standard input, as other users can read a command line."""
    _, service, account, home = item.split(":", 3)
    start = f'add-generic-password -U -a "{account}" -s "{service}"'
    line = f"{start} -X {os.fsencode(text).hex()}\n"
    if len(line) > _LONGEST_LINE and re.fullmatch(r"[ -&(-\[\]-~]*", text):  # no ' and no \
        line = f"{start} -w '{text}'\n"
    if len(line) > _LONGEST_LINE:
        return False
    _security(home, "-i", input=line.encode())
    return read(item) == text


def _security(home: str, *words: str, input: bytes = b"") -> subprocess.CompletedProcess[bytes]:
    try:
        return subprocess.run(
            [str(SECURITY), *words],
            input=input,
            capture_output=True,
            env={"HOME": home},
            cwd="/",
            timeout=_PATIENCE_SECONDS,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise UnreadableError(str(error)) from None
