"""Recognise credentials in the names and values of variables and settings."""

import re

_SECRET_WORDS = frozenset(
    {"AUTH", "AUTHORIZATION", "COOKIE", "JWT", "KEY", "KEYFILE", "OTP", "PASS", "PAT", "PWD"}
)
_SECRET_PARTS = ("TOKEN", "SECRET", "PASSW", "PASSPHRASE", "CREDENTIAL", "APIKEY", "ACCESSKEY")

# These are compiled on first use, and most starts use none.
_WORD = r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+"
_USERINFO = r"(?i)(?<![a-z0-9+.-])([a-z][a-z0-9+.-]*://)[^/\s]*@"
_BARE_USERINFO = r"^[^\s/:@]+:[^\s/]*@(?=[\w.-]+(:\d+)?/?$)"
_PARAMETER = r"([?&])([\w-]+)=[^&\s\"']*"
_KNOWN_TOKEN = (
    r"(?i:\bbearer\s+\S{8})|PRIVATE KEY-----|\bAKIA[A-Z0-9]{16}"
    r"|\b(gh[pousr]_|github_pat_|glpat-|npm_(?!config)|pypi-Ag|sk-|xox[abp]-)[\w-]{20}"
)


def secret_name(name: str) -> bool:
    """Whether a variable or a setting is named like a credential. `GIT_AUTHOR_NAME` is not."""
    upper = name.upper()
    if any(part in upper for part in _SECRET_PARTS):
        return True
    return any(word in upper for word in _SECRET_WORDS) and not _SECRET_WORDS.isdisjoint(
        word.upper() for word in re.findall(_WORD, name)
    )


def without_credentials(value: str) -> str | None:
    """A value with the user and password gone from each URL, or None if it still holds a token."""
    if "@" in value:
        value = re.sub(_BARE_USERINFO, "", re.sub(_USERINFO, r"\1", value))
    if "?" in value:
        value = re.sub(_PARAMETER, lambda at: at[1] if secret_name(at[2]) else at[0], value)
    return None if len(value) >= 15 and re.search(_KNOWN_TOKEN, value) else value
