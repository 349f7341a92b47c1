from ipaddress import ip_address

import pytest
from hypothesis import given
from hypothesis import strategies as st

from deltabox_isolation.confinement import Network
from deltabox_isolation.errors import IsolationError
from deltabox_isolation.network.ports import forwarded_ports
from deltabox_isolation.network.rules import Allowlist, is_public, parse_host, parse_rule


@pytest.mark.parametrize(
    ("rule", "host", "port", "allowed"),
    [
        ("a.test", "a.test", 8443, True),
        ("A.Test.", "a.TEST.", 443, True),
        ("a.test", "b.a.test", 443, False),
        ("a.test", "a.test.b.test", 443, False),
        ("*.a.test", "c.b.a.test", 443, True),
        ("*.a.test", "a.test", 443, False),
        ("*.a.test", "aa.test", 443, False),
        ("a.test:443", "a.test", 443, True),
        ("a.test:443", "a.test", 80, False),
        ("10.0.0.0/8", "10.1.2.3", 22, True),
        ("10.0.0.0/8:443", "10.1.2.3", 22, False),
        ("10.0.0.1", "::ffff:10.0.0.1", 80, True),
        ("[fd00::1]:80", "fd00:0::1", 80, True),
        ("localhost:80", "::1", 80, True),
        ("*.1", "10.0.0.1", 80, False),
        ("*", "a.test", 80, True),
        ("*", "10.0.0.1", 80, False),
    ],
)
def test_a_rule_admits_only_what_it_names(rule, host, port, allowed):
    assert Allowlist([rule], []).refuses(parse_host(host), port) == (
        None if allowed else "unlisted"
    )


def test_deny_wins_by_name_and_by_address():
    allowlist = Allowlist(["*.a.test", "10.0.0.0/8"], ["b.a.test", "10.0.0.9"])
    assert allowlist.refuses("b.a.test", 443) == "denied"
    assert allowlist.refuses_resolved(ip_address("10.0.0.9"), 443) == "denied"
    assert allowlist.refuses_resolved(ip_address("10.0.0.8"), 443) is None
    assert allowlist.refuses_resolved(ip_address("192.168.0.1"), 443) == "private"


@pytest.mark.parametrize(
    "text",
    [
        *("", "https://a.test", "a.test/path", "a.*.test", "*a.test", "*.10.0.0.1"),
        *("a.test:0", "a.test:65536", "a.test:", "a.test:http"),
        *("a b", "bücher.test", "a..test", "a.test\n", "a" * 64),
    ],
)
def test_a_malformed_rule_is_named_with_the_forms_that_work(text):
    with pytest.raises(ValueError, match=r"is not a host rule.*host:port"):
        parse_rule(text)


PRIVATE = (
    *("0.0.0.0/8", "10.0.0.0/8", "100.64.0.0/10", "127.0.0.0/8"),
    *("169.254.0.0/16", "172.16.0.0/12", "192.168.0.0/16", "224.0.0.0/3"),
)


@given(st.one_of(st.ip_addresses(network=network) for network in PRIVATE))
def test_a_private_address_stays_private_inside_an_ipv6_one(address):
    number = int(address)
    prefixes = (0, 0xFFFF << 32, 0x64FF9B << 96)
    carriers = [f"{prefix | number:032x}" for prefix in prefixes] + [f"2002{number:08x}{1:020x}"]
    for each in (address, *(ip_address(bytes.fromhex(text)) for text in carriers)):
        assert not is_public(each)


def test_only_global_unicast_is_public():
    addresses = (
        "11.0.0.1",
        "2a00::1",
        "64:ff9b::b00:1",
        "::1",
        "::",
        "fe80::1",
        "fd00::1",
        "ff0e::1",
    )
    assert [is_public(ip_address(text)) for text in addresses] == [True] * 3 + [False] * 5


def test_only_single_loopback_addresses_with_a_port_are_forwarded():
    allow = ("127.0.0.1:1", "localhost:2", "127.0.0.1", "127.0.0.0/8:3", "10.0.0.1:4", "a.test:5")
    ports = forwarded_ports(Network("allowlist", allow))
    assert ports == [("127.0.0.1", 1), ("127.0.0.1", 2), ("::1", 2)]
    with pytest.raises(IsolationError, match="limit is 200"):
        forwarded_ports(Network("allowlist", tuple(f"127.0.0.1:{n}" for n in range(1, 202))))
