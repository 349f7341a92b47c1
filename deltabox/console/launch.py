"""Starting and ending the console, and handing its link to a browser."""

import os
import signal
import socket
import sys
import threading
import webbrowser
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import uvicorn

from deltabox.console.app import application
from deltabox.console.calls import Context
from deltabox.console.guard import ADDRESS, Access
from deltabox.errors import BusyError
from deltabox.session.registry import check_format
from deltabox.state.files import save
from deltabox.state.layout import state_directory

_GRACE_SECONDS = 3


def serve(port: int, announce: Callable[[str, str], None]) -> None:
    """Serve until a signal. `announce` gets the link, and a private file that leads to it."""
    state = state_directory()
    check_format(state)
    with _listen(port) as listener, closing(Context(state)) as context:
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
        with _launch_file(state, access) as path:
            announce(access.link, path)
            server.run([listener])


def open_browser(launch_file: str) -> None:
    """The browser is given the file, because sessions may see any process's arguments."""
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


@contextmanager
def _launch_file(state: str, access: Access) -> Iterator[str]:
    """It lies in the state directory, which no policy can open to a session."""
    directory = os.path.join(state, "console")
    os.makedirs(state, 0o700, exist_ok=True)
    os.makedirs(directory, 0o700, exist_ok=True)
    path = os.path.join(directory, f"{access.port}.html")
    page = (
        f'<!doctype html><title>deltabox</title><meta http-equiv="refresh" '
        f'content="0; url={access.link}"><a href="{access.link}">Open the console</a>\n'
    )
    save(path, page.encode())
    try:
        yield path
    finally:
        with suppress(FileNotFoundError):
            os.unlink(path)
