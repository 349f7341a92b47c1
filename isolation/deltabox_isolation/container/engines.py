"""The container engines, each driven through its own command line."""

import csv
import io
import json
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from deltabox_isolation.errors import IsolationError

# These choose a daemon or a store. A session keeps the values that it started with.
LOCATORS = (
    *("DOCKER_HOST", "DOCKER_CONTEXT", "DOCKER_CONFIG", "CONTAINER_HOST", "CONTAINER_CONNECTION"),
    *("CONTAINERS_CONF", "CONTAINERS_CONF_OVERRIDE", "CONTAINERS_STORAGE_CONF"),
    *("XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_RUNTIME_DIR", "HOME"),
)
ANSWER_SECONDS = 60

_SHOWN_LINES = 6


class Mount(NamedTuple):
    source: str
    target: str
    writable: bool


class Specification(NamedTuple):
    """All that is fixed when a container is made, but for its name, labels and image."""

    program: str
    user: str
    mounts: Sequence[Mount]
    tmpfs: Sequence[str]
    volumes: Sequence[str]  # paths that need a filesystem of their own
    networked: bool
    read_only: bool
    privileged: bool
    capabilities: Sequence[str]
    dropped: Sequence[str]
    platform: str | None
    cpus: float | None
    memory_bytes: int | None
    processes: int | None


class Found(NamedTuple):
    id: str
    labels: dict[str, str]
    running: bool


class Abilities(NamedTuple):
    acts_as_caller: bool  # it runs on this kernel, with the caller's own user id
    limits: frozenset[str]  # those of "cpu", "memory" and "pids" that it enforces


class EngineError(IsolationError):
    """An engine's command failed."""


class Engine:
    """The commands that podman and docker share. Every call blocks."""

    name: str
    start_hint: str
    absent = "no such (image|container|object)|image not known"  # as its errors put it
    in_virtual_machine = sys.platform != "linux"
    shares_a_kernel = True  # between its containers
    snapshots_while_running = True

    def __init__(self, program: str, locators: Mapping[str, str]) -> None:
        self.program, self.locators = program, dict(locators)
        others = {name: value for name, value in os.environ.items() if name not in LOCATORS}
        self.environment = others | self.locators

    def abilities(self) -> Abilities:
        raise NotImplementedError

    def acts_as_caller(self) -> bool:
        return self.abilities().acts_as_caller

    def find_image(self, reference: str, platform: str | None = None) -> str | None:
        """A name for the image that a later pull cannot move, or None if it is not here."""
        if (image := self._inspect("image", "inspect", reference)) is None:
            return None
        has = [image["Os"], image["Architecture"]]
        return image["Id"] if platform is None or platform.split("/")[:2] == has else None

    def pull(self, reference: str, platform: str | None, output: int | None) -> None:
        self._call("image", "pull", *_option("--platform", platform), reference, output=output)

    def build(
        self, tag: str, file: str, context: str, options: Sequence[str], output: int | None
    ) -> None:
        self._call("build", "--tag", tag, "--file", file, *options, context, output=output)

    def remove_image(self, tag: str) -> None:
        self._unless_absent("image", "rm", tag)

    def find(self, name: str) -> Found | None:
        if (found := self._inspect("container", "inspect", name)) is None:
            return None
        return Found(found["Id"], found["Config"]["Labels"] or {}, found["State"]["Running"])

    def run_line(
        self, name: str, labels: Mapping[str, str], image: str, wanted: Specification
    ) -> list[str]:
        """The command that makes a container and runs it, attached to the standard streams."""
        words = ["run", "--interactive", "--name", name, "--entrypoint", wanted.program]
        words += ["--user", wanted.user, "--workdir", "/", *self._flags(wanted)]
        words += ["--read-only"] * wanted.read_only + ["--network", "none"] * (not wanted.networked)
        words += _option("--platform", wanted.platform)
        words += _option("--memory", wanted.memory_bytes and f"{-(-wanted.memory_bytes >> 20)}M")
        words += _each("--cap-drop", wanted.dropped) + _each("--cap-add", wanted.capabilities)
        words += _each("--label", [f"{key}={value}" for key, value in labels.items()])
        return [self.program, *words, image]

    def start_line(self, id: str) -> list[str]:
        return [self.program, "start", "--attach", "--interactive", id]

    def stop(self, id: str) -> None:
        self._unless_absent("stop", "-t", "2", id)

    def remove(self, id: str) -> None:
        self._unless_absent("rm", "--force", "--volumes", id)

    def snapshot(self, id: str, tag: str) -> None:
        """Make an image of what is installed in a container."""
        self._call("commit", "--pause=false", id, tag, patient=True)

    def tag(self, image: str, tag: str) -> None:
        self._call("image", "tag", image, tag)

    def failure(self, doing: str, said: str) -> EngineError:
        lines = [line.strip() for line in said.splitlines() if line.strip()][-_SHOWN_LINES:]
        cause = ": " + "\n".join(line[:500] for line in lines) if lines else ""
        return EngineError(f"{self.name} {doing}{cause}", self.start_hint)

    def _flags(self, wanted: Specification) -> list[str]:
        # A log would keep every command's output, and SELinux would want the view relabelled.
        words = ["--log-driver", "none", "--security-opt", "label=disable", "--no-healthcheck"]
        words += ["--sig-proxy=false", "--shm-size", "1g", *["--privileged"] * wanted.privileged]
        words += _option("--cpus", wanted.cpus) + _option("--pids-limit", wanted.processes)
        words += _each("--tmpfs", [f"{path}:rw,exec,mode=1777" for path in wanted.tmpfs])
        if wanted.memory_bytes:  # or as much again could be swapped
            words += ["--memory-swap", f"{-(-wanted.memory_bytes >> 20)}M"]
        return words + _each("--volume", wanted.volumes) + _each("--mount", _binds(wanted.mounts))

    def _inspect(self, *arguments: str) -> Any:
        return next(iter(self._json(self._unless_absent(*arguments) or "[]")), None)

    def _json(self, text: str) -> Any:
        try:
            return json.loads(text)
        except ValueError:
            raise self.failure("did not answer in JSON", text) from None

    def _unless_absent(self, *arguments: str) -> str | None:
        try:
            return self._call(*arguments)
        except EngineError as error:
            if re.search(self.absent, error.message, re.IGNORECASE):
                return None
            raise

    def _call(self, *arguments: str, output: int | None = None, patient: bool = False) -> str:
        """Run it and return what it printed, unless that goes to the descriptor `output`."""
        verb = " ".join(arguments[: 2 if arguments[0] in ("image", "container") else 1])
        patient = patient or verb in ("image pull", "build")
        try:
            done = subprocess.run(
                [self.program, *arguments],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE if output is None else output,
                stderr=subprocess.PIPE if output is None else output,
                env=self.environment,
                cwd="/",
                errors="replace",
                timeout=None if patient else ANSWER_SECONDS,
                check=False,
            )
        except subprocess.TimeoutExpired:
            raise self.failure(f"{verb} did not answer within {ANSWER_SECONDS} s", "") from None
        except OSError as error:
            raise self.failure("cannot be run", f"{self.program}: {error.strerror}") from None
        if done.returncode:
            raise self.failure(f"{verb} failed", done.stderr or "")
        return done.stdout or ""


class Podman(Engine):
    name = "podman"
    start_hint = "See whether `podman info` works. On a Mac, run `podman machine start` first."

    def acts_as_caller(self) -> bool:  # without `podman info`, which takes a third of a start
        remote = self.locators.keys() & {"CONTAINER_HOST", "CONTAINER_CONNECTION"}
        return not (self.in_virtual_machine or remote)

    def abilities(self) -> Abilities:
        host = self._json(self._call("info", "--format", "json"))["host"]
        powerless = host["security"]["rootless"] and host["cgroupVersion"] != "v2"
        controllers = () if powerless else host["cgroupControllers"] or ()
        return Abilities(self.acts_as_caller(), frozenset(controllers))

    def build(
        self, tag: str, file: str, context: str, options: Sequence[str], output: int | None
    ) -> None:
        super().build(tag, file, context, ["--layers", "--force-rm", *options], output)

    def remove(self, id: str) -> None:
        self._unless_absent("rm", "--force", "--time", "0", "--volumes", id)

    def start_line(self, id: str) -> list[str]:
        return [*super().start_line(id)[:-1], "--sig-proxy=false", "--detach-keys=", id]

    def _flags(self, wanted: Specification) -> list[str]:
        # By default it looks for an escape in the input, and passes on the caller's proxy.
        own = ["--detach-keys=", "--http-proxy=false", "--pull", "never", "--systemd", "false"]
        return own + super()._flags(wanted)


class Docker(Engine):
    name = "docker"
    start_hint = "See whether `docker info` works: the daemon must be running, and open to you."

    def abilities(self) -> Abilities:
        info = self._json(self._call("info", "--format", "{{json .}}"))
        if errors := info.get("ServerErrors"):
            raise self.failure("info failed", "\n".join(errors))
        rootless = "name=rootless" in (info.get("SecurityOptions") or ())
        same_host = (info.get("KernelVersion"), info.get("Name")) == (
            os.uname().release,
            os.uname().nodename,
        )
        limits = {"cpu": "CpuCfsQuota", "memory": "MemoryLimit", "pids": "PidsLimit"}
        return Abilities(
            same_host and rootless == (os.geteuid() != 0),
            frozenset(limit for limit, key in limits.items() if info.get(key)),
        )

    def _flags(self, wanted: Specification) -> list[str]:
        # A daemon that remaps users would lock the person out of their own files.
        return ["--pull", "never", "--userns", "host", *super()._flags(wanted)]


class AppleContainer(Engine):
    """Each container is a virtual machine. Only flags of its command reference are used."""

    name = "container"
    start_hint = "Run `container system start`, and see whether `container list` works."
    absent = "not ?found"
    in_virtual_machine = True
    shares_a_kernel = False
    snapshots_while_running = False

    def abilities(self) -> Abilities:
        return Abilities(False, frozenset({"cpu", "memory"}))

    def find_image(self, reference: str, platform: str | None = None) -> str | None:
        return None if self._inspect("image", "inspect", reference) is None else reference

    def find(self, name: str) -> Found | None:
        if (found := self._inspect("inspect", name)) is None:
            return None
        status = found["status"]  # an object from release 1.0
        state = status["state"] if isinstance(status, dict) else status
        return Found(name, found["configuration"]["labels"], state == "running")

    def remove(self, id: str) -> None:
        self._unless_absent("delete", "--force", id)

    def snapshot(self, id: str, tag: str) -> None:
        variables = self._inspect("inspect", id)["configuration"]["initProcess"]["environment"]
        with tempfile.TemporaryDirectory() as context:
            self._call("export", "--output", f"{context}/root.tar", id, patient=True)
            with open(file := f"{context}/Containerfile", "w") as lines:
                lines.write("FROM scratch\nADD root.tar /\n")
                for name, _, value in (each.partition("=") for each in variables):
                    quoted = re.sub(r'(["\\$])', r"\\\1", value).replace("\n", " ")
                    lines.write(f'ENV {name}="{quoted}"\n')
            self.build(tag, file, context, (), None)

    def _flags(self, wanted: Specification) -> list[str]:
        words = ["--progress", "none", "--shm-size", "1G", *_each("--tmpfs", wanted.tmpfs)]
        words += _option("--cpus", wanted.cpus and max(1, int(wanted.cpus)))
        for source, target, writable in wanted.mounts:
            if ":" in source + target or not os.path.isdir(source):
                raise IsolationError(
                    f"Apple's container cannot mount {target!r}",
                    "It takes directories with no colon in their path. Try `--engine docker`.",
                )
            words += ["--volume", f"{source}:{target}" + ":ro" * (not writable)]
        return words


ENGINES: dict[str, type[Engine]] = {each.name: each for each in (Podman, Docker, AppleContainer)}


def _option(flag: str, value: object) -> list[str]:
    return [flag, str(value)] if value else []


def _each(flag: str, values: Sequence[str] | Iterator[str]) -> list[str]:
    return [word for value in values for word in (flag, value)]


def _binds(mounts: Sequence[Mount]) -> Iterator[str]:
    """The values of `--mount`, which are CSV, so that a path may hold commas and colons."""
    for source, target, writable in mounts:
        fields = ["type=bind", f"source={source}", f"target={target}"]
        csv.writer(line := io.StringIO()).writerow(fields if writable else [*fields, "readonly"])
        yield line.getvalue().removesuffix("\r\n")
