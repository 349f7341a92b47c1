"""One valid login for the host and every private HOME, though a refresh token works only once.

`logins.json` in the state has each real login file's last sound text, and the text that each copy
was given. A copy that differs from that was refreshed in a session.
"""

import fcntl
import os
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

from deltabox.errors import StateError
from deltabox.policy import keychain, login_format
from deltabox.policy.home_writer import PrivateHome
from deltabox.policy.host import read_regular
from deltabox.policy.profiles import Profile
from deltabox.state.files import load_json, save_json

MAX_LOGIN_BYTES = 1 << 20
_SAVE_SECONDS = 0.1  # for an agent that saves in place, and so leaves the file empty for a moment

Record = dict[str, Any]


def share(state: str, home: str, profile: Profile, environ: Mapping[str, str]) -> None:
    """Give a private HOME the profile's logins, and keep it in step from now on."""
    with _ledger(state) as ledger:
        for path in profile.logins:
            real = _place(profile, path, environ)
            copy = {"home": home, "path": path, "real": real, "given": None, "new": True}
            known = ledger["copies"].setdefault(f"{home}/{path}", copy)
            if known["real"] != real:  # the person has turned to another account
                _settle(ledger, known["real"])
                PrivateHome(home).remove(path)
                known.update(copy)
            ledger["logins"].setdefault(real, {})["logout_removes"] = profile.logout_removes
            _settle(ledger, real, mend=home)


def settle(state: str, home: str) -> list[str]:
    """Carry each change of this HOME's logins to all their copies. Returns the files to watch."""
    with _ledger(state) as ledger:
        own = {name: c["real"] for name, c in ledger["copies"].items() if c["home"] == home}
        for real in own.values():
            _settle(ledger, real)
    return [*own, *(keychain.file_of(r) if keychain.is_item(r) else r for r in own.values())]


def _place(profile: Profile, path: str, environ: Mapping[str, str]) -> str:
    """Where the person has a login: an agent looks in the Keychain first, and then in its file."""
    if path == profile.logins[0] and (item := keychain.item_of(profile, environ)):
        try:
            if keychain.read(item) is not None:
                return item
        except keychain.UnreadableError:
            if not os.path.exists(profile.real_path(path, environ)):
                return item
    return profile.real_path(path, environ)


def is_logged_in(profile: Profile, environ: Mapping[str, str]) -> bool:
    """Whether a session would get a login or a key from outside."""
    from deltabox.policy.keys import stored_values

    for api in profile.apis:
        if environ.get(api.key) or any(stored_values(profile, api.key_in, environ)):
            return True
    with suppress(OSError):
        found = (_read_real(_place(profile, path, environ)) for path in profile.logins)
        return any(text and text.strip() != "{}" for text in found)
    return False


@contextmanager
def _ledger(state: str) -> Iterator[Record]:
    path = os.path.join(state, "logins.json")
    with open(os.path.join(state, "logins.lock"), "wb") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        ledger: Record = {}
        with suppress(FileNotFoundError, StateError):  # the copies can be told apart by their age
            ledger = load_json(path)
        copies = ledger.get("copies", {}).items()
        ledger["copies"] = {name: copy for name, copy in copies if os.path.isdir(copy["home"])}
        ledger.setdefault("logins", {})
        before = repr(ledger)
        yield ledger
        if repr(ledger) != before:
            save_json(path, ledger)


def _settle(ledger: Record, real: str, mend: str | None = None) -> None:
    """Take refreshes from the copies into the real file, then pass that on to them.

    The copy in the HOME `mend` is replaced if it has lost a grant. That is not done while its agent
    may be saving it.
    """
    login = ledger["logins"][real]
    copies = [(c, _read_copy(c)) for c in ledger["copies"].values() if c["real"] == real]
    try:
        found = text = _read_real(real)
    except OSError:  # the copies stay as they are until it can be read
        return
    sources = []
    if found is not None:
        text = login_format.unblanked(
            found, login.get("last"), logout_removes=login["logout_removes"]
        )
        if text == found != login.get("last"):
            login["unconfirmed"] = False
        for copy, content in copies:
            given = text if copy["new"] else copy["given"]
            renewed = login_format.with_refresh(text, given, content)
            if renewed != text:
                text, login["unconfirmed"] = renewed, True
                sources.append(copy)
        # An agent outside that still had the old token blanks a session's new one. That is put
        # right once: if it is blanked again, the new one is dead too.
        if text != found and login.get("unconfirmed"):
            if not _replace(real, found, text):
                return
            login["unconfirmed"] = bool(sources)
    login["last"] = text
    for copy, content in copies:
        with suppress(OSError):  # it is tried again next time
            if copy not in sources:
                _give(copy, content, text, login["logout_removes"], mend=copy["home"] == mend)
            copy.update(given=text, new=False)


def _give(
    copy: Record, content: str | None, text: str | None, logout_removes: bool, *, mend: bool
) -> None:
    home = PrivateHome(copy["home"])
    if text is None:
        if copy["given"] is not None:  # the person has logged out
            home.remove(copy["path"])
        return
    wanted, has = (login_format.grants(login_format.parsed(each)) for each in (text, content))
    if text != copy["given"] or (mend and (content is None or wanted.keys() - has.keys())):
        text = login_format.unblanked(text, content, logout_removes=logout_removes)
        whole = login_format.with_own_logins(text, copy["given"], content)
        home.write(copy["path"], os.fsencode(whole), 0o600)


def _read_copy(copy: Record) -> str | None:
    data = PrivateHome(copy["home"]).read(copy["path"], MAX_LOGIN_BYTES)
    return None if data is None else os.fsdecode(data)


def _read_real(real: str) -> str | None:
    if keychain.is_item(real):
        return keychain.read(real)
    data = read_regular(os.path.realpath(real), MAX_LOGIN_BYTES)
    if data == b"" and time.time() - os.stat(real).st_mtime < _SAVE_SECONDS:
        time.sleep(_SAVE_SECONDS)
        data = read_regular(os.path.realpath(real), MAX_LOGIN_BYTES)
    return None if data is None else os.fsdecode(data)


def _replace(real: str, expected: str, text: str) -> bool:
    """Replace the real file, or the one that it links to, unless it has changed meanwhile."""
    if keychain.is_item(real):
        with suppress(OSError):
            return keychain.read(real) == expected and keychain.write(real, text)
        return False
    temporary = f"{(target := os.path.realpath(real))}.deltabox-{os.urandom(4).hex()}"
    try:
        with open(os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            file.write(os.fsencode(text))
            file.flush()
            os.fsync(file.fileno())
            status = os.stat(target)
            os.fchown(file.fileno(), status.st_uid, -1)
        if _read_real(real) == expected:
            os.rename(temporary, target)
            return True
    except OSError:  # a read-only home: the session's copy stays as it is
        pass
    with suppress(OSError):
        os.unlink(temporary)
    return False
