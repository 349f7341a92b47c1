"""Which hosts a session may reach. Pure: nothing here resolves a name."""

import ipaddress
import re
from collections.abc import Iterable
from typing import NamedTuple

Address = ipaddress.IPv4Address | ipaddress.IPv6Address
Subnet = ipaddress.IPv4Network | ipaddress.IPv6Network

MAX_NAME_LENGTH = 253

_NAME = re.compile(r"[a-z0-9_-]{1,63}(\.[a-z0-9_-]{1,63})*")
_NAT64 = ipaddress.IPv6Network("64:ff9b::/96")
_GLOBAL_UNICAST = ipaddress.IPv6Network("2000::/3")
_LOOPBACK = (ipaddress.IPv4Address("127.0.0.1"), ipaddress.IPv6Address("::1"))
_FORMS = "write host, *.host, host:port, an address or a subnet such as 10.0.0.0/8"


class HostRule(NamedTuple):
    """A name, `*.name` for those under it, `*` for any public host, or a subnet."""

    host: str | Subnet
    port: int | None = None  # None for every port

    def matches(self, host: str | Address, port: int) -> bool:
        if self.port not in (None, port):
            return False
        if not isinstance(self.host, str):
            return not isinstance(host, str) and host in self.host
        if not isinstance(host, str):
            return is_public(host) if self.host == "*" else host in self.loopback_addresses()
        return host.endswith(self.host[1:]) if self.host[0] == "*" else host == self.host

    def loopback_addresses(self) -> tuple[Address, ...]:
        """The host's loopback addresses that this rule names one by one."""
        if isinstance(self.host, str):
            return _LOOPBACK if self.host == "localhost" else ()
        single = self.host.num_addresses == 1 and self.host.is_loopback
        return (self.host.network_address,) if single else ()


def parse_rule(text: str) -> HostRule:
    """Parse a host rule. Raises ValueError with a message for the user."""
    try:
        if "://" in text:
            raise ValueError("it is a URL")
        host, port = split_port(text)
        if host == "*":
            return HostRule(host, port)
        if "/" in host:
            return HostRule(ipaddress.ip_network(host), port)
        parsed = parse_host(host.removeprefix("*."))
        if isinstance(parsed, str):
            return HostRule(f"*.{parsed}" if host.startswith("*.") else parsed, port)
        if host.startswith("*."):
            raise ValueError("an address has no names under it")
        return HostRule(ipaddress.ip_network(parsed), port)
    except ValueError as error:
        raise ValueError(f"{text!r} is not a host rule ({error}): {_FORMS}") from None


def split_port(text: str) -> tuple[str, int | None]:
    if bracketed := re.fullmatch(r"\[([^\]]*:[^\]]*)\](?::(.*))?", text):
        host, port = bracketed.groups()
    elif text.count(":") == 1:
        host, port = text.split(":")
    else:
        host, port = text, None
    if port is None:
        return host, None
    if not re.fullmatch(r"[0-9]{1,5}", port) or not 0 < int(port) < 65536:
        raise ValueError("a port is a number from 1 to 65535")
    return host, int(port)


def parse_host(text: str) -> str | Address:
    """An address, or a name in the one spelling that rules are matched against."""
    if "%" not in text:
        try:
            address = ipaddress.ip_address(text)
        except ValueError:
            pass
        else:
            return getattr(address, "ipv4_mapped", None) or address
    name = text.lower().removesuffix(".")
    if not text.isascii():
        raise ValueError("an international name must be in its xn-- form")
    if len(name) > MAX_NAME_LENGTH or not _NAME.fullmatch(name):
        raise ValueError("it is not a host name")
    return name


def is_loopback(host: str | Address) -> bool:
    return host == "localhost" if isinstance(host, str) else host.is_loopback


def is_public(address: Address) -> bool:
    if isinstance(address, ipaddress.IPv6Address):
        if address in _NAT64:
            return is_public(ipaddress.IPv4Address(int(address) & 0xFFFFFFFF))
        if carried := address.ipv4_mapped or address.sixtofour:
            return is_public(carried)
        if address not in _GLOBAL_UNICAST:
            return False
    return address.is_global and not address.is_multicast


class Allowlist:
    """A policy's allow and deny rules. Each method gives the reason for a refusal, or None."""

    def __init__(self, allow: Iterable[str], deny: Iterable[str]) -> None:
        self.allow = [parse_rule(text) for text in allow]
        self.deny = [parse_rule(text) for text in deny]

    def refuses(self, host: str | Address, port: int) -> str | None:
        """Check a host before it is resolved, since a DNS query can itself carry data out."""
        if _any_matches(self.deny, host, port):
            return "denied"
        return None if _any_matches(self.allow, host, port) else "unlisted"

    def refuses_resolved(self, address: Address, port: int) -> str | None:
        """Check a listed name's address, which its owner can point into the user's network."""
        if _any_matches(self.deny, address, port):
            return "denied"
        return None if is_public(address) or _any_matches(self.allow, address, port) else "private"


def _any_matches(rules: list[HostRule], host: str | Address, port: int) -> bool:
    return any(rule.matches(host, port) for rule in rules)
