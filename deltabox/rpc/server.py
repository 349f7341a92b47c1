"""The JSON-RPC server: it reads requests, gives each a thread, and writes whole lines back."""

import json
import math
import select
import threading
import traceback
from collections.abc import Callable, Iterator
from functools import partial
from typing import IO, Any, NamedTuple

from deltabox.errors import BusyError, DeltaboxError
from deltabox.rpc.methods import METHODS, invoke
from deltabox.rpc.protocol import ProtocolError, error_reply
from deltabox.sdk.api import Project
from deltabox.sdk.cancellation import Cancellation, Cancelled
from deltabox.sdk.failures import EXPLAINABLE, explained

MAX_LINE_BYTES = 32 << 20
MAX_IN_FLIGHT = 256
MAX_BATCH = 256

Message = dict[str, Any]
Answer = Callable[[Message | None], None]  # None for a notification, which gets no reply


class _Flight(NamedTuple):
    """A request that is running."""

    open_ended: bool
    cancellation: Cancellation


class Server:
    def __init__(self, project: Project, requests: IO[bytes], replies: IO[bytes]) -> None:
        self._project, self._requests, self._replies = project, requests, replies
        self._writing = threading.Lock()
        self._lock = threading.Lock()  # guards `_flights`
        self._flights: dict[object, _Flight] = {}  # by id
        self._threads: list[threading.Thread] = []

    def serve(self) -> None:
        """Serve until the input ends and every request has its reply. An exception cancels all."""
        try:
            for line in self._lines():
                self._take_line(line)
            self._cancel(lambda flight: flight.open_ended)
            while self._working() and not self._client_is_gone():
                self._threads[0].join(0.1)
        finally:
            self._cancel(lambda _: True)
            for thread in self._working():
                thread.join()

    def _lines(self) -> Iterator[bytes]:
        while line := self._requests.readline(MAX_LINE_BYTES + 1):
            if len(line) <= MAX_LINE_BYTES or line.endswith(b"\n"):
                if not line.isspace():
                    yield line
                continue
            hint = "Send a large file with files.upload, by its path."
            self._send(error_reply(None, ProtocolError("too_large", "a line is over 32 MiB", hint)))
            while line and not line.endswith(b"\n"):
                line = self._requests.readline(1 << 20)

    def _take_line(self, line: bytes) -> None:
        try:
            message = json.loads(line.decode(), parse_constant=_not_json)
        except (ValueError, RecursionError) as error:
            self._send(error_reply(None, ProtocolError("parse", f"the line is not JSON: {error}")))
            return
        if not isinstance(message, list) or not message:
            self._take(message, self._send)
        elif len(message) > MAX_BATCH:
            why = f"a batch holds at most {MAX_BATCH} requests"
            self._send(error_reply(None, ProtocolError("too_large", why)))
        else:
            answer = self._gathering(len(message))
            for each in message:
                self._take(each, answer)

    def _gathering(self, count: int) -> Answer:
        answers: list[Message | None] = []
        lock = threading.Lock()

        def answer(reply: Message | None) -> None:
            with lock:
                answers.append(reply)
                if len(answers) == count:
                    self._send([each for each in answers if each])

        return answer

    def _take(self, request: Any, answer: Answer) -> None:
        id = request.get("id") if isinstance(request, dict) else None
        if not (
            isinstance(request, dict)
            and request.get("jsonrpc") == "2.0"
            and isinstance(request.get("method"), str)
            and _is_id(id)
        ):
            hint = 'Send {"jsonrpc": "2.0", "id": 1, "method": "info", "params": {}}.'
            error = ProtocolError("invalid_request", "this is not a JSON-RPC 2.0 request", hint)
            answer(error_reply(id if _is_id(id) else None, error))
            return

        def reply(message: Message) -> None:
            answer(message if "id" in request else None)

        params = {} if request.get("params") in (None, []) else request["params"]
        try:
            if request["method"] == "cancel":
                reply({"jsonrpc": "2.0", "id": id, "result": self._cancel_one(params)})
            else:
                self._start(id, request["method"], params, reply)
        except DeltaboxError as error:
            reply(error_reply(id, error))

    def _start(
        self, id: object, method: str, params: object, reply: Callable[[Message], None]
    ) -> None:
        key = object() if id is None else id
        flight = _Flight(method in METHODS and METHODS[method].open_ended, Cancellation())

        def notify(name: str, details: Message) -> None:
            self._send({"jsonrpc": "2.0", "method": name, "params": {"id": id, **details}})

        def work() -> None:
            call = partial(invoke, self._project, method, params, notify)
            message = _outcome(id, partial(flight.cancellation.run, call))
            with self._lock:
                del self._flights[key]
            reply(message)

        with self._lock:
            if key in self._flights:
                raise ProtocolError("invalid_request", "a request with this id is still running")
            if len(self._working()) >= MAX_IN_FLIGHT:
                raise BusyError(f"{MAX_IN_FLIGHT} requests are running", "Wait for a reply.")
            self._flights[key] = flight
        self._threads.append(threading.Thread(target=work, daemon=True))
        self._threads[-1].start()

    def _working(self) -> list[threading.Thread]:
        self._threads = [thread for thread in self._threads if thread.is_alive()]
        return self._threads

    def _cancel_one(self, params: object) -> bool:
        """Cancel a request. Returns whether it was running."""
        if not isinstance(params, dict) or params.get("id") is None or not _is_id(params["id"]):
            raise ProtocolError("usage", "cancel needs the 'id' of a request")
        if flight := self._flights.get(params["id"]):
            flight.cancellation.cancel()
        return flight is not None

    def _cancel(self, chosen: Callable[[_Flight], bool]) -> None:
        with self._lock:
            for flight in filter(chosen, self._flights.values()):
                flight.cancellation.cancel()

    def _client_is_gone(self) -> bool:
        poller = select.poll()
        poller.register(self._replies, select.POLLOUT)
        return any(events & (select.POLLERR | select.POLLHUP) for _, events in poller.poll(0))

    def _send(self, message: Message | list[Message] | None) -> None:
        if not message:
            return
        unsent = memoryview(json.dumps(message).encode() + b"\n")
        try:
            with self._writing:
                while unsent:
                    unsent = unsent[self._replies.write(unsent) :]
        except OSError:
            self._cancel(lambda _: True)


def _outcome(id: object, call: Callable[[], object]) -> Message:
    try:
        return {"jsonrpc": "2.0", "id": id, "result": call()}
    except Cancelled:
        return error_reply(id, ProtocolError("cancelled", "the request was cancelled"))
    except EXPLAINABLE as failure:
        return error_reply(id, explained(failure))
    except Exception as bug:
        traceback.print_exc()
        hint = "This is a bug in deltabox. The server's standard error has more."
        return error_reply(id, ProtocolError("internal", repr(bug), hint))


def _is_id(id: object) -> bool:
    return id is None or type(id) in (str, int) or (type(id) is float and math.isfinite(id))


def _not_json(word: str) -> None:
    raise ValueError(f"{word} is not a number")
