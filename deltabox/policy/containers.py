"""The checks of a policy's keys for containers. Each normalises a value, or raises ValueError."""

import os
import re

from deltabox.policy.host import leads_through, within

DEFAULT_IMAGE = "default"
ENGINES = ("podman", "docker", "container")
MIN_MEMORY_BYTES = 6 << 20  # docker's

_IN_A_DIRECTORY = (
    *("devcontainer.json", ".devcontainer/devcontainer.json", ".devcontainer.json"),
    *("Containerfile", "Dockerfile"),
)
_FILE = re.compile(r"^[./~]|Containerfile|Dockerfile|\.(containerfile|dockerfile|json)$")
_CAPABILITIES = """
    ALL AUDIT_CONTROL AUDIT_READ AUDIT_WRITE BLOCK_SUSPEND BPF CHECKPOINT_RESTORE CHOWN DAC_OVERRIDE
    DAC_READ_SEARCH FOWNER FSETID IPC_LOCK IPC_OWNER KILL LEASE LINUX_IMMUTABLE MAC_ADMIN
    MAC_OVERRIDE MKNOD NET_ADMIN NET_BIND_SERVICE NET_BROADCAST NET_RAW PERFMON SETFCAP SETGID
    SETPCAP SETUID SYSLOG SYS_ADMIN SYS_BOOT SYS_CHROOT SYS_MODULE SYS_NICE SYS_PACCT SYS_PTRACE
    SYS_RAWIO SYS_RESOURCE SYS_TIME SYS_TTY_CONFIG WAKE_ALARM
"""


def is_reference(text: str) -> bool:
    return bool(re.fullmatch(r"[a-zA-Z0-9][a-zA-Z0-9_.:/@-]{0,510}", text))


def image(text: str, directory: str, project: str) -> str:
    """An image's name, or the absolute path of a file to build it from."""
    if not _FILE.search(text):
        if not is_reference(text):
            raise ValueError("write an image's name, or the path of a Containerfile from ./")
        return text
    path = os.path.normpath(os.path.join(directory, text))
    choices = [f"{path}/{name}" for name in _IN_A_DIRECTORY] if os.path.isdir(path) else [path]
    if (file := next(filter(os.path.isfile, choices), None)) is None:
        raise ValueError("there is no such Containerfile or devcontainer.json")
    if leads_through(file, project) and not within(os.path.realpath(file), project):
        raise ValueError("a link in the project leads it outside; name that file if you mean it")
    return file


def platform(text: str) -> str:
    names = {"x86_64": "amd64", "aarch64": "arm64"}
    parts = [names.get(part, part) for part in text.lower().removeprefix("linux/").split("/")]
    if not re.fullmatch(r"[a-z0-9]+(/v[0-9.]+)?", rest := "/".join(parts)) or rest == "linux":
        raise ValueError("write linux/ARCHITECTURE, such as linux/amd64 or linux/arm64")
    return f"linux/{rest}"


def tmpfs(text: str, project: str) -> str:
    path = os.path.normpath(text)
    if not text.startswith("/") or ":" in text or path.strip("/") in ("", "tmp", "proc", "dev"):
        raise ValueError("write an absolute path in the container, with no options; /tmp is taken")
    if within(path, project):
        raise ValueError("it lies in the project, where what it held would never be published")
    return path


def capability(text: str) -> str:
    if (name := text.upper().removeprefix("CAP_")) not in _CAPABILITIES.split():
        raise ValueError("name a capability of Linux, such as SYS_PTRACE, or ALL")
    return name


def cpus(value: object) -> float:
    if isinstance(value, str) and re.fullmatch(r"[0-9]{0,4}\.?[0-9]{1,6}", value.strip()):
        value = float(value)
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0.01 <= value <= 4096:
        raise ValueError("write a number of CPUs from 0.01, such as 2 or 0.5")
    return int(value) if value == int(value) else value


def switch(value: object) -> bool:
    if not isinstance(value, bool):
        raise ValueError("write true or false, without quotes")
    return value


def browser(value: object) -> int:
    """True, False, or the host's port."""
    if isinstance(value, str) and re.fullmatch("[0-9]{1,5}", value.strip()):
        value = int(value)
    if not isinstance(value, int) or not (value is False or 0 < value < 65536):
        raise ValueError("it takes a port, or true for any; a command goes after '--'")
    return value
