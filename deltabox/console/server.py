"""The console's server: its socket, its signals, and the link that it hands to a browser."""

import os
import signal
import socket
import sys
import threading
import webbrowser
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

import uvicorn

from deltabox.console.app import application
from deltabox.console.calls import Context
from deltabox.console.guard import ADDRESS, Access
from deltabox.errors import BusyError
from deltabox.sdk.temp_files import private_file

_GRACE_SECONDS = 3


def serve(port: int, announce: Callable[[str, str], None]) -> None:
    """Serve until a signal. `announce` gets the link, and a private file that leads to it."""
    with _listen(port) as listener, closing(Context()) as context:
        access = Access.fresh(listener.getsockname()[1])
        server = uvicorn.Server(
            uvicorn.Config(
                application(context, access),
                access_log=False,
                log_level="error",
                lifespan="off",
                ws="none",
                proxy_headers=False,
                server_header=False,
                timeout_graceful_shutdown=_GRACE_SECONDS,
            )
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
