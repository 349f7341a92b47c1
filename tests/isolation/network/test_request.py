import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from deltabox_isolation.network.request import (
    MAX_HEAD_BYTES,
    MAX_HEADERS,
    RequestError,
    authority,
    parse_request,
)
from deltabox_isolation.network.rules import parse_host, split_port

labels = st.text("abcxyz-_", min_size=1, max_size=8)
addresses = st.ip_addresses().filter(lambda address: not getattr(address, "ipv4_mapped", None))
hosts = st.lists(labels, min_size=1, max_size=4).map(".".join) | addresses
ports = st.integers(1, 65535)
names = st.sampled_from(["Host", "hOST", "Connection", "Proxy-Authorization", "Accept", "X-A"])
headers = st.lists(st.tuples(names, st.text("abc .:,", max_size=12)), max_size=6)


@st.composite
def damaged_heads(draw):
    head = bytearray(
        draw(st.sampled_from([b"GET http://a.test:81/x?y", b"CONNECT [::1]:443"]))
        + b" HTTP/1.1\r\nHost: b.test\r\nX-A: 1"
    )
    pieces = st.sampled_from([b"\r", b"\n", b"\r\n", b"\0", b" ", b"@", b"\\", b"#", b":", b"%"])
    for _ in range(draw(st.integers(1, 3))):
        at = draw(st.integers(0, len(head)))
        head[at : at + draw(st.integers(0, 2))] = draw(pieces | st.binary(max_size=3))
    return bytes(head)


@given(hosts, ports)
def test_connect_gives_back_the_host_and_port(host, port):
    head = f"CONNECT {authority(host, port)} HTTP/1.1".encode()
    assert parse_request(head) == (host, port, None)


@given(hosts, ports, headers)
def test_a_forwarded_request_keeps_the_ends_headers_and_drops_the_proxys(host, port, headers):
    lines = [f"{name}: {value}" for name, value in headers]
    head = "\r\n".join([f"PUT http://{authority(host, port)}?q HTTP/1.1", *lines])
    request = parse_request(head.encode())
    assert request[:2] == (host, port)
    assert request.head.decode().split("\r\n") == [
        "PUT /?q HTTP/1.1",
        f"Host: {authority(host, port)}",
        *(line for line in lines if line.startswith(("Accept", "X-A"))),
        *("Connection: close", "", ""),
    ]


@settings(max_examples=600)
@given(damaged_heads() | st.binary(max_size=60))
def test_any_input_is_refused_cleanly_or_forwarded_as_one_request_to_the_checked_host(head):
    try:
        request = parse_request(head)
    except RequestError as error:
        assert re.fullmatch(rb"HTTP/1.1 400 [ -~]+", error.response().split(b"\r\n")[0])
        return
    assert re.fullmatch(r"[a-z0-9_.:-]+", str(request.host))
    if request.head:
        lines = request.head.removesuffix(b"\r\n\r\n").split(b"\r\n")
        assert all(re.fullmatch(rb"[^\r\n\0]+", line) for line in lines)
        (sent,) = (line[6:].decode() for line in lines if line.lower().startswith(b"host:"))
        host, port = split_port(sent)
        assert (parse_host(host), port or 80) == request[:2]


@pytest.mark.parametrize(
    "head",
    [
        b"GET / HTTP/1.1\r\nHost: a.test",
        b"GET https://a.test/ HTTP/1.1",
        b"GET http://a.test@b.test/ HTTP/1.1",
        b"GET http://a.test\\.b.test/ HTTP/1.1",
        b"GET http://a.test/ HTTP/1.1\r\nHost : b.test",
        b"GET http://a.test/ HTTP/1.1\r\nX: 1\r\n folded",
        b"CONNECT a.test HTTP/1.1",
        b"CONNECT a.test\0.b.test:443 HTTP/1.1",
        b"CONNECT [fe80::1%lo]:443 HTTP/1.1",
        b"PRI * HTTP/2.0",
    ],
)
def test_an_ambiguous_request_is_refused(head):
    with pytest.raises(RequestError) as refusal:
        parse_request(head)
    assert refusal.value.status == 400


def test_the_limits_are_exact():
    start = b"CONNECT a.test:1 HTTP/1.1"
    longest = (start + b"\r\nX: ").ljust(MAX_HEAD_BYTES, b"x")
    for largest, more in ((longest, b"x"), (start + b"\r\nX: 1" * MAX_HEADERS, b"\r\nX: 1")):
        assert parse_request(largest).host == "a.test"
        with pytest.raises(RequestError) as refusal:
            parse_request(largest + more)
        assert refusal.value.status == 431
