"""The proxy by itself, over loopback sockets, with a stand-in resolver."""

import os
import socket
import threading
from contextlib import ExitStack, contextmanager

import pytest
import trio

from deltabox_isolation.confinement import Network
from deltabox_isolation.network import proxy, streams, traffic
from deltabox_isolation.network.ports import open_proxy_listener
from deltabox_isolation.network.proxy import Gateway
from deltabox_isolation.network.traffic import Traffic
from tests.support.servers import echo_server, free_port

ESTABLISHED = b"HTTP/1.1 200 Connection established\r\n\r\n"


class Served:
    def __init__(self, listener, directory):
        self.address, self.traffic, self.asked = listener.getsockname(), Traffic(directory), []

    async def resolve(self, name):
        self.asked.append(name)
        return {"a.test": ["127.0.0.1"], "both.test": ["::1", "127.0.0.1"]}.get(name, [])

    def connect(self):
        return socket.create_connection(self.address, 60)

    def exchange(self, data):
        def send():
            client.sendall(data)
            client.shutdown(socket.SHUT_WR)

        with self.connect() as client, client.makefile("rb") as answer:
            (sender := threading.Thread(target=send)).start()
            try:
                return answer.read()
            finally:
                sender.join()


@contextmanager
def serving(directory, *allow):
    async def main():
        gateway = Gateway(Network("allowlist", allow), served.traffic, served.resolve)
        async with trio.open_nursery() as nursery:
            nursery.start_soon(gateway.serve_proxy, listener)
            await trio.to_thread.run_sync(stop.wait)
            nursery.cancel_scope.cancel()

    with open_proxy_listener() as listener:
        served, stop = Served(listener, directory), threading.Event()
        (thread := threading.Thread(target=trio.run, args=(main,))).start()
        try:
            yield served
        finally:
            stop.set()
            thread.join()


@pytest.fixture
def port():
    with echo_server() as port:
        yield port


def connect_to(host, port):
    return f"CONNECT {host}:{port} HTTP/1.1\r\n\r\n".encode()


def test_a_tunnel_carries_early_data_and_outlives_the_end_of_the_clients_half(tmp_path, port):
    data = os.urandom(3 << 20)
    with serving(tmp_path, "a.test", "127.0.0.1") as served:
        assert served.exchange(connect_to("a.test", port) + data) == ESTABLISHED + data


def test_a_plain_request_arrives_with_its_body(tmp_path, port):
    with serving(tmp_path, "127.0.0.1") as served:
        echo = served.exchange(f"POST http://127.0.0.1:{port}/x HTTP/1.1\r\n\r\nbody".encode())
    assert echo.startswith(b"POST /x HTTP/1.1\r\n") and echo.endswith(b"\r\n\r\nbody")


def test_an_unlisted_name_is_not_even_resolved(tmp_path, port):
    with serving(tmp_path, "127.0.0.1") as served:
        for _ in range(2):
            assert served.exchange(connect_to("a.test", port)).startswith(b"HTTP/1.1 403")
    assert served.asked == []
    (visit,) = served.traffic.refused_since(0)
    assert (visit.host, visit.reason, visit.requests) == ("a.test", "unlisted", 2)
    assert served.traffic.refused_since(visit.time + 1) == []


def test_a_listed_name_with_a_private_address_is_refused_unless_that_is_listed(tmp_path, port):
    with serving(tmp_path, "a.test") as served:
        assert b"403 deltabox: a.test" in served.exchange(connect_to("a.test", port))
        assert [(v.reason, v.address) for v in served.traffic.refused_since(0)] == [
            ("private", "127.0.0.1")
        ]
    with serving(tmp_path, "a.test", f"127.0.0.1:{port}") as served:
        assert served.exchange(connect_to("a.test", port)) == ESTABLISHED
        assert served.asked == ["a.test"]


def test_the_next_address_is_tried_when_one_does_not_answer(tmp_path, port):
    with serving(tmp_path, "both.test", "localhost") as served:
        assert served.exchange(connect_to("both.test", port)) == ESTABLISHED


@pytest.mark.parametrize("host", ["a.test", "unknown.test"])
def test_a_host_that_cannot_be_reached_is_a_bad_gateway(tmp_path, host):
    with serving(tmp_path, "*.test", "127.0.0.1") as served:
        assert served.exchange(connect_to(host, free_port())).startswith(b"HTTP/1.1 502")


@pytest.mark.parametrize(
    ("data", "status"),
    [(b"GET http://a.test/" + b"x" * 100_000, 431), (b"\5\1\0", 400), (b"CONNECT a.t", 400)],
    ids=["endless head", "SOCKS", "cut short"],
)
def test_bad_input_is_answered_and_the_proxy_lives_on(tmp_path, port, data, status):
    with serving(tmp_path, "127.0.0.1") as served:
        assert served.exchange(data).startswith(b"HTTP/1.1 %d" % status)
        assert served.exchange(connect_to("127.0.0.1", port)) == ESTABLISHED


def test_a_silent_client_is_sent_away(tmp_path, monkeypatch):
    monkeypatch.setattr(proxy, "HEAD_SECONDS", 0)
    with serving(tmp_path) as served, served.connect() as client:
        assert client.recv(99).startswith(b"HTTP/1.1 408")


def test_a_connection_past_the_limit_is_refused_at_once(tmp_path, port, monkeypatch):
    monkeypatch.setattr(streams, "MAX_CONNECTIONS", 3)
    with serving(tmp_path, "127.0.0.1") as served, ExitStack() as held:
        for _ in range(3):
            client = held.enter_context(served.connect())
            client.sendall(connect_to("127.0.0.1", port))
            assert client.recv(99) == ESTABLISHED
        assert served.exchange(connect_to("127.0.0.1", port)).startswith(b"HTTP/1.1 503")


def test_the_record_is_bounded_and_survives_a_torn_line(tmp_path, monkeypatch):
    monkeypatch.setattr(traffic, "MAX_BYTES", 1000)
    record = Traffic(tmp_path)
    for number in range(200):
        record.record(f"{number}.test", 443, "unlisted")
    with open(tmp_path / "network.jsonl", "a") as file:
        file.write('["torn')
    assert sum(file.stat().st_size for file in tmp_path.iterdir()) < 2200
    assert record.refused_since(0)[-1].host == "199.test"
