"""Agents' login files: which parts are tokens, and how a refresh is carried to another copy. Pure.

A *grant* is an object, at any depth of such a JSON file, that has a refresh token.
"""

import json
import re
from collections.abc import Iterator
from typing import Any

from deltabox.policy.credentials import secret_name

Table = dict[str, Any]
Place = tuple[str, ...]

_REFRESH = ("refreshToken", "refresh_token", "refresh")
_TOKENS = (*_REFRESH, "accessToken", "access_token", "access", "id_token")
_EXPIRIES = ("expiresAt", "expires", "expiry_date", "refreshTokenExpiresAt")
_ACCOUNTS = ("account_id", "accountId")
_REFRESHED_AT = "last_refresh"  # at the top of the file
# It starts with a letter or digit, since some agents run a value that starts with `!`.
_TOKEN = re.compile(r"[A-Za-z0-9][\w.~+/=:;,|*!#@%-]{0,16383}", re.ASCII)
_TIME = re.compile(r"\d{4}-\d\d-\d\dT[\d:.+Z-]{8,30}", re.ASCII)
_DEEPEST = 3


def parsed(text: str | None) -> Table | None:
    try:
        table = json.loads((text or "").removeprefix("\ufeff"))
    except (ValueError, RecursionError):
        return None
    return table if isinstance(table, dict) else None


def grants(table: Table | None) -> dict[Place, Table]:
    """The grants that are whole: each token that they name is there."""
    return {
        place: found
        for place, found in _objects(table or {})
        if not found.keys().isdisjoint(_REFRESH) and all(map(_is_token, _tokens(found).values()))
    }


def unblanked(text: str, last: str | None, *, logout_removes: bool) -> str:
    """A login file with `last`'s tokens where an agent has emptied them, as after a failed refresh.

    If a logout removes the file, then a file without any secret is a blank too.
    """
    table, before = parsed(text), grants(parsed(last))
    if last is None or not before:
        return text
    objects = dict(_objects(table or {}))
    secrets = (v for found in objects.values() for name, v in found.items() if secret_name(name))
    if table is None or (logout_removes and not any(v and isinstance(v, str) for v in secrets)):
        return last
    blanks = [
        place
        for place in (before.keys() & objects.keys()) - grants(table).keys()
        if not objects[place] or _tokens(objects[place])
    ]
    for place in blanks:
        objects[place].update(before[place])
    return _text(table) if blanks else text


def with_refresh(text: str, given: str | None, copy: str | None) -> str:
    """`text` with the tokens that a session's `copy` has renewed since it was `given`.

    Nothing else is taken: no other field, no new grant, and no token of another account.
    """
    table, theirs = parsed(text), parsed(copy)
    if table is None or theirs is None:
        return text
    old, new, taken = grants(parsed(given)), grants(theirs), False
    for place, grant in grants(table).items():
        if place in old and place in new and _renews(new[place], old[place], grant):
            grant.update((name, new[place][name]) for name in _tokens(grant) if name in new[place])
            grant.update(_expiries(new[place]))
            taken = True
    if _REFRESHED_AT in table and _TIME.fullmatch(time := str(theirs.get(_REFRESHED_AT))):
        taken = taken and time[:19] >= str(table[_REFRESHED_AT] or "")[:19]
        table[_REFRESHED_AT] = time
    return _text(table) if taken else text


def with_own_logins(text: str, given: str | None, copy: str | None) -> str:
    """`text` for a session's copy, keeping the logins to other services that were made inside."""
    table, before, theirs = parsed(text), parsed(given) or {}, parsed(copy) or {}
    if table is None or () in grants(theirs):
        return text
    own = {name: value for name, value in theirs.items() if name not in before | table}
    return _text(table | own) if own and given else text


def without_tokens(data: bytes, harmless: str) -> str:
    """A login file without its grants, and with no secret but those that start with `harmless`."""

    def kept(table: Table, depth: int) -> Table:
        found: Table = {}
        for name, value in table.items() if not _tokens(table) and depth <= _DEEPEST else ():
            if isinstance(value, dict):
                found |= {name: inner} if (inner := kept(value, depth + 1)) else {}
            elif name == "auth_mode" or not secret_name(name) or str(value).startswith(harmless):
                found[name] = value
        return found if any(harmless in str(value) for value in found.values()) else {}

    table = kept(parsed(data.decode(errors="replace")) or {}, 0)
    return json.dumps(table) if table else ""


def _text(table: Table) -> str:
    """One short line, since the Keychain takes no more than 4 KB."""
    return json.dumps(table, separators=(",", ":"))


def _renews(new: Table, given: Table, present: Table) -> bool:
    times = _expiries(new)
    return (
        _tokens(present) == _tokens(given) != _tokens(new)
        and all(new.get(name) == present[name] for name in _ACCOUNTS if name in present)
        and all(times.get(name, time) >= time for name, time in _expiries(present).items())
    )


def _objects(table: Table, place: Place = ()) -> Iterator[tuple[Place, Table]]:
    yield place, table
    for name, value in table.items():
        if isinstance(value, dict) and len(place) < _DEEPEST:
            yield from _objects(value, (*place, name))


def _tokens(grant: Table) -> Table:
    return {name: grant[name] for name in _TOKENS if name in grant}


def _expiries(grant: Table) -> Table:
    found = {name: grant.get(name) for name in _EXPIRIES}
    return {name: v for name, v in found.items() if isinstance(v, int | float) and 1 < v < 1e15}


def _is_token(value: object) -> bool:
    return isinstance(value, str) and bool(_TOKEN.fullmatch(value))
