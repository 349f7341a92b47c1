"""A session's container as its engine has it: made once, started many times, and removed.

Its record is written before the container is made and outlasts the session, so that `gc` can find
what a killed process left. Only a container whose labels match the record is ever touched.
"""

import hashlib
import json
import os
import re
from contextlib import suppress
from typing import NamedTuple, Self

from deltabox_isolation.container.engines import ENGINES, Engine, Found, Specification
from deltabox_isolation.errors import IsolationError

OWNER, CONFIGURATION = "deltabox.owner", "deltabox.configuration"

_VARIABLE = re.compile(r"\$\{containerEnv:([^:{}]*)(?::([^{}]*))?\}")


class ForeignContainerError(IsolationError):
    """A container has the session's name, but is not the one that the session made."""


class Record(NamedTuple):
    session: str  # its name
    engine: str
    program: str
    locators: dict[str, str]
    image: str
    env: dict[str, str]  # beyond the image's own, which a value names as ${containerEnv:NAME}
    snapshot: str | None = None  # an image of its own, with what was installed: a fork's
    configuration: str | None = None  # the hash with which the container was made


class Container:
    def __init__(self, path: str, record: Record) -> None:
        self.path, self.record = path, record
        self.id = os.path.basename(path).removesuffix(".json")
        self.name = f"deltabox-{self.id}"
        self.engine: Engine = ENGINES[record.engine](record.program, record.locators)
        self.notices: list[str] = []

    @classmethod
    def load(cls, path: str) -> Self:
        try:
            with open(path, "rb") as file:
                return cls(path, Record(**json.load(file)))
        except (FileNotFoundError, ValueError, TypeError, KeyError):
            raise IsolationError(
                f"the record of a session's container, {path}, is missing or damaged",
                "No work is lost, and `deltabox repair` makes it anew.",
            ) from None

    def save(self, record: Record | None = None) -> None:
        self.record = record or self.record
        os.makedirs(os.path.dirname(self.path), 0o700, exist_ok=True)
        with open(temporary := f"{self.path}.{os.getpid()}", "w") as file:
            json.dump(self.record._asdict(), file)
        os.rename(temporary, self.path)

    def environment(self, of_image: dict[str, str]) -> dict[str, str]:
        whole = dict(of_image)
        for name, value in self.record.env.items():
            whole[name] = _VARIABLE.sub(lambda found: whole.get(found[1], found[2] or ""), value)
        return whole

    def find(self) -> Found | None:
        """The container, if it has been made and is still there."""
        found = self.record.configuration and self.engine.find(self.name)
        if not found:
            return None
        for label, ours in self._labels().items():
            if found.labels.get(label) != ours:
                what = "is not this session's" if label == OWNER else "has another configuration"
                raise ForeignContainerError(
                    f"the container {self.name} {what}, so it is left alone",
                    f"No work is lost. To go on, rename it or remove it with {self.engine.name}.",
                )
        return found

    def adopt(self) -> None:
        """After the record was lost: trust the container that has the session's own label."""
        found = self.engine.find(self.name)
        if found and found.labels.get(OWNER) == self._labels()[OWNER]:
            self.save(self.record._replace(configuration=found.labels.get(CONFIGURATION)))

    def attach_line(self, wanted: Specification) -> list[str]:
        """The command that starts the container, or makes it, attached to the standard streams."""
        configuration = hashlib.sha256(json.dumps(wanted).encode()).hexdigest()[:32]
        found = self.find()
        if found and found.running:  # its helper was killed, and it is still on its way out
            self.engine.stop(found.id)
        if found and configuration == self.record.configuration:
            return self.engine.start_line(found.id)
        if found:  # mounts are fixed, and the session has taken on a profile or a path since
            self._keep_installed(found)
        elif self.record.configuration:
            self.notices.append(
                f"the container {self.name} was removed from outside, so it is made anew: "
                "pending work is kept, but not what was installed"
            )
        self.save(self.record._replace(configuration=configuration))
        image = self.record.snapshot or self.record.image
        return self.engine.run_line(self.name, self._labels(), image, wanted)

    def fork(self, path: str, session: str) -> None:
        """Record another session's container, which will start with what is installed in this."""
        other = Container(path, self.record._replace(session=session, configuration=None))
        if (found := self.find()) is None and self.record.snapshot is None:
            return other.save()
        other.save(other.record._replace(snapshot=other._tag))
        if found:
            self.engine.snapshot(found.id, other._tag)
        else:
            self.engine.tag(self._tag, other._tag)
        return None

    def remove(self, *, keep_record: bool = False) -> None:
        with suppress(ForeignContainerError):
            if found := self.find():
                self.engine.remove(found.id)
        if self.record.snapshot:
            self.engine.remove_image(self.record.snapshot)
        if not keep_record:
            with suppress(FileNotFoundError):
                os.unlink(self.path)
        elif self.record.snapshot or self.record.configuration:
            self.save(self.record._replace(snapshot=None, configuration=None))

    @property
    def _tag(self) -> str:
        return f"localhost/deltabox-session:{self.id}"

    def _labels(self) -> dict[str, str]:
        return {OWNER: f"{os.geteuid()}/{self.id}", CONFIGURATION: self.record.configuration or ""}

    def _keep_installed(self, found: Found) -> None:
        self.engine.snapshot(found.id, self._tag)
        self.save(self.record._replace(snapshot=self._tag))
        self.engine.remove(found.id)
