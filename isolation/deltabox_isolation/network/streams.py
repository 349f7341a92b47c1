"""Accept, connect and relay TCP streams, for the proxy and the port forwards."""

import contextlib
import functools
import socket
from collections.abc import Awaitable, Callable, Iterable

import trio

MAX_CONNECTIONS = 256  # at once, for one session
CONNECT_SECONDS = 30
_NEXT_ADDRESS_SECONDS = 0.25  # RFC 8305
_CHUNK_BYTES = 256 * 1024
_LINGER_SECONDS = 1

Stream = trio.abc.Stream
Handler = Callable[[trio.SocketStream], Awaitable[None]]
SocketMaker = Callable[[int], Awaitable[socket.socket]]

BROKEN = (OSError, trio.BrokenResourceError, trio.ClosedResourceError)


async def accept_forever(
    listener: socket.socket, handle: Handler, slots: trio.CapacityLimiter, busy: bytes = b""
) -> None:
    """Handle each connection. One past the limit gets `busy` at once, and nothing else."""
    serve = functools.partial(serve_within, slots, handle, busy)
    # trio closes each stream after its handler, and waits out a shortage of descriptors.
    listeners = [trio.SocketListener(trio.socket.from_stdlib_socket(listener.dup()))]
    await trio.serve_listeners(serve, listeners)


async def serve_within(
    slots: trio.CapacityLimiter, handle: Handler, busy: bytes, stream: trio.SocketStream
) -> None:
    with contextlib.suppress(*BROKEN):
        try:
            slots.acquire_nowait()
        except trio.WouldBlock:
            await send_last(stream, busy)
            return
        try:
            await handle(stream)
        finally:
            slots.release()


async def host_socket(family: int) -> socket.socket:
    return socket.socket(family)


async def connect(
    addresses: Iterable[str], port: int, new_socket: SocketMaker = host_socket
) -> trio.SocketStream:
    """Connect to the first of these numeric addresses that answers. No name is resolved."""
    connected: list[trio.socket.SocketType] = []
    failure: OSError = TimeoutError(0, "no answer")

    async def attempt(address: str, failed: trio.Event) -> None:
        nonlocal failure
        try:
            with contextlib.ExitStack() as cleanup:
                made = await new_socket(socket.AF_INET6 if ":" in address else socket.AF_INET)
                candidate = cleanup.enter_context(trio.socket.from_stdlib_socket(made))
                await candidate.connect((address, port))
                if not connected:
                    connected.append(candidate)
                    cleanup.pop_all()
                    attempts.cancel_scope.cancel()
        except OSError as error:
            failure = error
            failed.set()

    with trio.move_on_after(CONNECT_SECONDS):
        async with trio.open_nursery() as attempts:
            for address in addresses:
                attempts.start_soon(attempt, address, failed := trio.Event())
                with trio.move_on_after(_NEXT_ADDRESS_SECONDS):
                    await failed.wait()
    if not connected:
        raise failure
    return trio.SocketStream(connected[0])


async def relay(one: Stream, other: Stream) -> None:
    """Copy both ways until both have ended. Either side may finish sending first."""
    async with trio.open_nursery() as both:
        both.start_soon(copy, one, other, both.cancel_scope)
        both.start_soon(copy, other, one, both.cancel_scope)


async def copy(source: Stream, sink: Stream, both_ways: trio.CancelScope) -> None:
    while True:
        try:
            data = await source.receive_some(_CHUNK_BYTES)
            if not data and not isinstance(sink, trio.SocketStream):  # TLS cannot end one way
                raise trio.ClosedResourceError
        except BROKEN:
            both_ways.cancel()
            return
        try:
            await (sink.send_all(data) if data else _end(sink))
        except BROKEN:
            return  # what the sink sent before it closed is still to be passed on
        if not data:
            return


async def send_last(stream: Stream, data: bytes) -> None:
    """Send `data`, then read to the end: closing with input unread could lose it in a reset."""
    with trio.move_on_after(_LINGER_SECONDS):
        await stream.send_all(data)
        await _end(stream)
        async for _ in stream:
            pass


async def _end(stream: Stream) -> None:
    await (stream.send_eof() if isinstance(stream, trio.SocketStream) else stream.aclose())
