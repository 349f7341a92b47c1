"""The result of trying something that deltabox needs from the host."""

from typing import NamedTuple


class Facility(NamedTuple):
    id: str  # "namespaces", "fuse", "landlock", "seccomp"; on macOS "seatbelt"
    available: bool
    detail: str  # what was found, or what went wrong
    remedy: str | None = None  # how to get it, if it is missing or old

    def to_json(self) -> dict[str, object]:
        return self._asdict()
