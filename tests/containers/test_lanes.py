"""The helper's end of the lanes, against a guest that a command has taken over."""

import socket
import struct

import pytest
import trio
import trio.testing
from hypothesis import given, settings
from hypothesis import strategies as st

from deltabox_isolation.container.lanes import MAX_LANES, WINDOW, GuestLostError, Kind, Lanes

ACCEPTED_LANE = 1 << 30


def frame(lane, kind, data=b""):
    return struct.pack("<III", lane, kind, len(data)) + data


def hear(data):
    """Serve `data` with lane 1 open and unread. Returns why it ended, and the lanes accepted."""
    ours, guests = socket.socketpair()
    accepted = []

    async def accept(listener, lane):
        accepted.append(lane.id)

    async def main():
        lanes = Lanes(ours)
        lanes.open(Kind.CONNECT, b"80")
        async with trio.open_nursery() as nursery:
            nursery.start_soon(lanes.serve, accept)
            stream = trio.SocketStream(trio.socket.from_stdlib_socket(guests.dup()))
            async with stream:
                await stream.send_all(data)
                await trio.testing.wait_all_tasks_blocked()
                await stream.send_eof()
                await trio.sleep_forever()

    with ours, guests, pytest.raises(ExceptionGroup) as caught:
        trio.run(main)
    lost, others = caught.value.split(GuestLostError)
    assert others is None
    while isinstance(lost, ExceptionGroup):
        (lost,) = lost.exceptions
    return lost.message, accepted


def test_a_guest_cannot_fill_the_helpers_memory():
    assert "more than it may" in hear(frame(1, Kind.DATA, bytes(WINDOW // 2 + 1)) * 2)[0]
    assert "not a frame" in hear(struct.pack("<III", 1, Kind.DATA, 1 << 31))[0]
    flood = b"".join(frame(ACCEPTED_LANE + n, Kind.ACCEPTED) for n in range(MAX_LANES + 9))
    assert len(hear(flood)[1]) == MAX_LANES - 1


def test_a_guest_cannot_take_over_a_lane_that_is_open():
    twice = frame(ACCEPTED_LANE, Kind.ACCEPTED) * 2
    assert hear(frame(1, Kind.ACCEPTED) + twice)[1] == [ACCEPTED_LANE]


@settings(max_examples=60)
@given(
    st.lists(
        st.builds(frame, st.sampled_from([0, 1, ACCEPTED_LANE]), st.integers(0, 9), st.binary())
        | st.binary()
    )
)
def test_any_bytes_end_in_a_named_loss_and_nothing_else(pieces):
    assert hear(b"".join(pieces))[0].startswith("the session's container ")
