"""The test's side of `deltabox.faults`."""

import os
import shutil
import socket
import tempfile


class Pause:
    """Holds a process at a named point.

    with Pause("publish.locked") as pause:
        commit = box.spawn("commit", env=pause.env)
        pause.wait()
        ...  # the commit stands still here
    """

    def __init__(self, point):
        self._directory = tempfile.mkdtemp(prefix="pause-", dir="/tmp")
        os.chmod(self._directory, 0o755)
        path = os.path.join(self._directory, "socket")
        self._listener = socket.socket(socket.AF_UNIX)
        self._listener.bind(path)
        os.chmod(path, 0o777)
        self._listener.listen()
        self._listener.settimeout(120)
        self._paused = None
        self.rule = f"{point}=pause:{path}"
        self.env = {"DELTABOX_FAULT": self.rule}

    def wait(self):
        self._paused, _ = self._listener.accept()

    def resume(self):
        if self._paused:
            self._paused.close()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.resume()
        self._listener.close()
        shutil.rmtree(self._directory)


def fault(point, action="crash"):
    """The environment that makes a command crash, or fail with an errno name, at a point."""
    return {"DELTABOX_FAULT": f"{point}={action}"}
