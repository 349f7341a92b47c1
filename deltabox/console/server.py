"""The console's HTTP server: `POST /api/NAME` takes JSON, and gives JSON or a file's bytes."""

import io
import json
import logging
import mimetypes
import os
import signal
import socket
import sys
import threading
import webbrowser
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO

import uvicorn
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response, StreamingResponse
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp

from deltabox.console import changes, conflicts, diffs, files, overview, sessions, timeline
from deltabox.console.calls import Call, Context, invoke, malformed
from deltabox.console.guard import ADDRESS, Access, Guard
from deltabox.errors import BusyError, DeltaboxError, NotFoundError, UsageError
from deltabox.sdk.failures import error_json, explaining
from deltabox.sdk.temp_files import private_file
from deltabox.text import format_size

MAX_ARGUMENT_BYTES = 32 << 20
MAX_UPLOAD_BYTES = 1 << 30

CALLS: dict[str, Call] = {
    call.__name__: call
    for part in (overview, sessions, changes, conflicts, diffs, files, timeline)
    for call in part.CALLS
}
_STATUS = {"usage": 400, "policy": 403, "not_found": 404, "busy": 409, "conflict": 409}


def application(context: Context, access: Access) -> ASGIApp:
    async def answer(request: Request) -> Response:
        try:
            with explaining():
                return await _dispatch(context, request)
        except DeltaboxError as error:
            return _json({"error": error_json(error)}, _STATUS.get(error.kind, 500))
        except ClientDisconnect:
            return Response(status_code=400)

    mimetypes.add_type("text/javascript", ".js")  # a host's table may say otherwise
    assets = StaticFiles(directory=Path(__file__).with_name("assets"), html=True)
    routes = [Route("/api/{name}", answer, methods=["POST"]), Mount(access.prefix, assets)]
    return Guard(Starlette(routes=routes), access)


async def _dispatch(context: Context, request: Request) -> Response:
    if (call := CALLS.get(request.path_params["name"])) is None:
        raise NotFoundError("the console has no such call", "Reload the page.")
    with SpooledTemporaryFile(MAX_ARGUMENT_BYTES) as body:
        if call is files.upload:
            await _receive(request, body, MAX_UPLOAD_BYTES)
            given = _parse(request.headers.get("x-arguments", ""))
            result = await run_in_threadpool(invoke, call, context, given, content=body)
        else:
            await _receive(request, body, MAX_ARGUMENT_BYTES)
            result = await run_in_threadpool(invoke, call, context, _parse(body.read()))
    if isinstance(result, io.RawIOBase | io.BufferedIOBase):
        return StreamingResponse(_pieces(result), media_type="application/octet-stream")
    return _json(result)


async def _receive(request: Request, body: IO[bytes], limit: int) -> None:
    too_large = UsageError(
        f"the console takes at most {format_size(limit)} at once",
        "Use 'deltabox write', or choose fewer paths.",
    )
    if int(request.headers.get("content-length", 0)) > limit:
        raise too_large
    async for piece in request.stream():
        body.write(piece)
        if body.tell() > limit:
            raise too_large
    body.seek(0)


def _parse(text: str | bytes) -> object:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        raise malformed("its arguments are not JSON") from None


def _json(value: object, status: int = 200) -> Response:
    text = json.dumps(value, separators=(",", ":"))  # ASCII, so lone surrogates survive
    return Response(text, status, media_type="application/json")


def _pieces(file: io.RawIOBase | io.BufferedIOBase) -> Iterator[bytes]:
    with file:
        yield from iter(lambda: file.read(1 << 20), b"")


_GRACE_SECONDS = 3


class _Server(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, context: Context) -> None:
        super().__init__(config)
        self._context = context

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """uvicorn waits for the calls in progress, so cancel those that would wait for a gate."""
        self._context.commits.close()
        logging.getLogger("uvicorn.error").addFilter(_is_failure)
        await super().shutdown(sockets)


def _is_failure(record: logging.LogRecord) -> bool:
    """False for what uvicorn says of a call that has outlasted the grace."""
    return bool(record.exc_info and isinstance(record.exc_info[1], Exception))


def serve(port: int, announce: Callable[[str, str], None]) -> None:
    """Serve until a signal. `announce` gets the link, and a private file that leads to it."""
    with _listen(port) as listener, closing(Context()) as context:
        access = Access.fresh(listener.getsockname()[1])
        server = _Server(
            uvicorn.Config(
                application(context, access),
                access_log=False,
                log_level="error",
                lifespan="off",
                ws="none",
                proxy_headers=False,
                server_header=False,
                timeout_graceful_shutdown=_GRACE_SECONDS,
            ),
            context,
        )
        # uvicorn raises a signal again once it has stopped, which would skip the clean-up here.
        for number in signal.SIGINT, signal.SIGTERM, signal.SIGHUP:
            if signal.getsignal(number) is not signal.SIG_IGN:
                signal.signal(number, lambda *_: setattr(server, "should_exit", True))
        with private_file("console", f"{access.port}.html", _redirect(access)) as path:
            announce(access.link, path)
            server.run([listener])


def open_browser(launch_file: str) -> None:
    """Open the file, and not the link, because sessions may see any process's arguments."""
    graphical = any(map(os.environ.get, ("BROWSER", "DISPLAY", "WAYLAND_DISPLAY")))
    if graphical or sys.platform == "darwin":  # else a text browser would take the terminal
        url = Path(launch_file).as_uri()
        threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()


def _listen(port: int) -> socket.socket:
    try:
        return socket.create_server((ADDRESS, port))
    except OSError as error:
        raise BusyError(
            f"cannot listen on port {port}: {os.strerror(error.errno or 0)}",
            "Choose another, or leave out --port for a free one.",
        ) from None


def _redirect(access: Access) -> bytes:
    return (
        f'<!doctype html><title>deltabox</title><meta http-equiv="refresh" '
        f'content="0; url={access.link}"><a href="{access.link}">Open the console</a>\n'
    ).encode()
