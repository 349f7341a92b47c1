"""The caller's own proxy, such as a company's, through which the session's proxy goes out."""

import base64
import ipaddress
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import unquote_to_bytes

from deltabox_isolation.network.rules import Address, is_loopback, parse_host, split_port

# The last @ ends the password, which people do not always escape.
_URL = re.compile(r"(?:(https?)://)?(?:(.*)@)?([^/@]+)/?", re.IGNORECASE)


class Upstream(NamedTuple):
    host: str | Address
    port: int
    tls: bool
    authorization: bytes  # a header with its line end, or nothing


def _variable(environ: Mapping[str, str], name: str) -> str:
    return (environ.get(name) or environ.get(name.upper(), "")).strip()


def named_proxy(environ: Mapping[str, str], scheme: str) -> Upstream | None:
    """The HTTP proxy that the variables name for a scheme. A SOCKS proxy counts as none."""
    text = _variable(environ, f"{scheme}_proxy") or _variable(environ, "all_proxy")
    if text.lower().startswith("socks") or not (url := _URL.fullmatch(text)):
        return None
    tls, header = (url[1] or "").lower() == "https", b""
    if url[2]:
        login = unquote_to_bytes(url[2] if ":" in url[2] else f"{url[2]}:")
        header = b"Proxy-Authorization: Basic %s\r\n" % base64.b64encode(login)
    try:
        host, port = split_port(url[3])
        return Upstream(parse_host(host), port or (443 if tls else 80), tls, header)
    except ValueError:
        return None


def has_password(environ: Mapping[str, str]) -> bool:
    proxies = (named_proxy(environ, scheme) for scheme in ("http", "https"))
    return any(proxy and proxy.authorization for proxy in proxies)


def proxy_for(
    environ: Mapping[str, str], scheme: str, host: str | Address, port: int
) -> Upstream | None:
    """The proxy that leads to a host. None for the loopback, and for what `no_proxy` lists."""
    entries = _variable(environ, "no_proxy").lower().replace(",", " ").split()
    if is_loopback(host) or any(_exempts(entry, host, port) for entry in entries):
        return None
    return named_proxy(environ, scheme)


def _exempts(entry: str, host: str | Address, port: int) -> bool:
    with suppress(ValueError):
        name, only = split_port(entry)
        if only not in (None, port):
            return False
        if isinstance(host, str):
            return name == "*" or f".{host}".endswith("." + name.lstrip("*."))
        return name == "*" or host in ipaddress.ip_network(name, strict=False)
    return False
