"""The file that `--result` names."""

import json
import os
import stat
from contextlib import suppress

from deltabox.errors import UsageError


class ResultFile:
    """Its place is found before the command runs, and it is written afterwards.

    So a bad path fails early, the command never sees the file, and no symlink that the command
    publishes can redirect the write.
    """

    def __init__(self, path: str) -> None:
        self._name: str | None = None
        try:
            if os.path.exists(path) and (path.startswith("/dev/") or not os.path.isfile(path)):
                self._fd = os.open(path, os.O_WRONLY | os.O_APPEND)
                return
            directory, self._name = os.path.split(real := os.path.realpath(path))
            with suppress(FileNotFoundError):  # a name that is too long raises here
                if stat.S_ISDIR(os.stat(real).st_mode):
                    raise IsADirectoryError(0, "Is a directory" if path else "The name is empty")
            self._fd = os.open(directory, os.O_RDONLY | os.O_DIRECTORY)
            if not os.access(directory, os.W_OK):
                os.close(self._fd)
                raise PermissionError(0, "Permission denied")
        except OSError as error:
            raise UsageError(
                f"--result {path}: {error.strerror}",
                "Name a file in a directory that you can write.",
            ) from None

    def write(self, result: object) -> None:
        data = json.dumps(result).encode() + b"\n"
        try:
            if self._name is None:
                os.write(self._fd, data)
                return
            temporary = f".deltabox-result-{os.urandom(6).hex()}"
            flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
            try:
                with open(os.open(temporary, flags, 0o666, dir_fd=self._fd), "wb") as file:
                    file.write(data)
                os.rename(temporary, self._name, src_dir_fd=self._fd, dst_dir_fd=self._fd)
            except OSError:
                with suppress(OSError):
                    os.unlink(temporary, dir_fd=self._fd)
                raise
        finally:
            os.close(self._fd)
