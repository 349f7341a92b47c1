import os
import socket

import pytest
from hypothesis import given
from hypothesis import strategies as st

from deltabox.client import sockets, wire


@given(st.lists(st.lists(st.binary(), max_size=5), min_size=1, max_size=4), st.integers(1, 50))
def test_messages_survive_any_chunking(messages, step):
    stream = b"".join(wire.pack("kind", *fields) for fields in messages)
    buffer, taken = bytearray(), []
    for start in range(0, len(stream), step):
        buffer += stream[start : start + step]
        while message := wire.take(buffer):
            taken.append(message.fields)
    assert taken == messages
    assert not buffer


@given(st.binary(max_size=40))
def test_any_body_is_either_refused_or_read_exactly(body):
    packed = len(body).to_bytes(4, "little") + body
    try:
        message = wire.take(bytearray(packed))
    except wire.GarbledError:
        return
    assert sum(len(field) + 5 for field in message.fields) < len(body)


def test_an_oversized_message_is_refused_before_it_is_read():
    with pytest.raises(wire.GarbledError):
        wire.take(bytearray((wire.MAX_MESSAGE_BYTES + 1).to_bytes(4, "little")))


def test_descriptors_arrive_with_their_own_message_and_are_not_inherited():
    ours, theirs = socket.socketpair()
    with ours, theirs, open(os.devnull) as file:
        wire.send(ours, "first", 1)
        wire.send(ours, "second", fds=[file.fileno()])
        assert wire.receive(theirs) == ("first", [b"1"], [])
        (fd,) = wire.receive(theirs).fds
        assert os.path.samestat(os.fstat(fd), os.fstat(file.fileno()))
        assert not os.get_inheritable(fd)
        os.close(fd)


def test_a_socket_can_lie_at_a_long_path(tmp_path):
    directory = tmp_path / ("long" * 50)
    directory.mkdir()
    path = str(directory / "socket")
    assert sockets.connect(path) is None
    with sockets.listen(path), sockets.connect(path) as connection:
        assert sockets.peer_pid(connection) == os.getpid()
    assert sockets.connect(path) is None
