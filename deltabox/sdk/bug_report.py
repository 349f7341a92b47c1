"""`doctor --report`: one file to attach to a bug report.

It holds no variable's value, no command line and nothing of any project.
"""

import json
import os
import platform
import shutil
import time
from collections.abc import Mapping
from contextlib import suppress
from importlib import metadata
from typing import Any

from deltabox.errors import UsageError
from deltabox.policy.profiles import PROFILES
from deltabox.sdk.failures import explaining

_PACKAGES = ("blake3", "landlock", "msgpack", "pyfuse3", "pyseccomp", "trio", "xattr")
_PROGRAMS = ("git", "cc", "node", "fusermount3", "podman", "docker", "container", *PROFILES)


def write_report(findings: Mapping[str, Any], path: str | None) -> str:
    """Write the doctor's findings and what they depend on. Returns the new file's path."""
    path = os.path.abspath(path or time.strftime("deltabox-report-%Y%m%d-%H%M%S.json"))
    report = {
        **findings,
        "system": _system(),
        "packages": dict(_versions()),
        "on_path": [name for name in _PROGRAMS if shutil.which(name)],
        "variables_set": sorted(name for name in os.environ if name.startswith("DELTABOX_")),
    }
    text = json.dumps(report, indent=2) + "\n"
    if len(home := os.path.expanduser("~")) > 1:
        text = text.replace(json.dumps(home)[1:-1], "~")
    with explaining():
        try:
            with open(path, "x") as file:
                file.write(text)
        except FileExistsError:
            raise UsageError(f"{path} already exists", "Name another file, or none.") from None
    return path


def _system() -> str:
    with suppress(OSError):
        return platform.freedesktop_os_release()["PRETTY_NAME"]
    return platform.platform()


def _versions() -> list[tuple[str, str]]:
    found = []
    for name in _PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            found.append((name, metadata.version(name)))
    return found
