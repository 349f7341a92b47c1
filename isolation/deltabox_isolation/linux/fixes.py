"""The settings by which a host refuses user namespaces, and the files that allow them."""

import os
import re
from contextlib import suppress
from zlib import crc32

from deltabox_isolation.gaps import Fix

_APPARMOR_SWITCH = "kernel.apparmor_restrict_unprivileged_userns"
# Each refuses them at 0, and allows them at this value.
_SWITCHES = {"kernel.unprivileged_userns_clone": 1, "user.max_user_namespaces": 15000}
_FIRST_PID_NAMESPACE = "pid:[4026531836]"

# The parts of an installation's path that an upgrade changes: install.sh's, Homebrew's, Python's.
_VERSIONED = re.compile(
    rb"(?<=/lib/deltabox/v\.)[^/]+|(?<=/Cellar/deltabox/)[^/]+|(?<=/lib/python3\.)[^/]+"
)
_PROFILE = """\
# Lets deltabox's init create user namespaces. It restricts nothing.
abi <abi/4.0>,
include <tunables/global>

profile {name} "{pattern}" flags=(unconfined) {{
  userns,

  include if exists <local/{name}>
}}
"""


def namespace_remedy(init: str) -> str:
    if _is_in_container():
        return (
            "Start a Docker container with `--security-opt seccomp=unconfined "
            "--security-opt apparmor=unconfined --security-opt systempaths=unconfined`."
        )
    if fixes := namespace_fixes(init):
        return f"{' '.join(fix.cause for fix in fixes)} Run `deltabox doctor --fix`."
    return "They need Linux 5.12, built with CONFIG_USER_NS, and a process outside any chroot."


def namespace_fixes(init: str) -> list[Fix]:
    """What would let the program `init` create them. In a container, only its host can."""
    if _is_in_container():
        return []
    fixes = [
        Fix(
            f"The setting {name} is 0.",
            f"/etc/sysctl.d/90-deltabox-{name.partition('.')[2]}.conf",
            f"{name} = {value}\n",
            ("sysctl", "--load=-"),
        )
        for name, value in _SWITCHES.items()
        if _setting(name) == "0"
    ]
    return [*fixes, apparmor_fix(init)] if _setting(_APPARMOR_SWITCH) == "1" else fixes


def apparmor_fix(init: str) -> Fix:
    # `?` stands for any byte, so nothing in a path needs quoting, or can be read as a rule.
    parts = _VERSIONED.split(os.fsencode(os.path.realpath(init)))
    pattern = b"*".join(re.sub(rb"[^\w/. +-]", b"?", part) for part in parts)
    name = f"deltabox-{crc32(pattern):08x}"
    return Fix(
        "AppArmor gives them only to programs with a profile (Ubuntu 23.10 and later).",
        f"/etc/apparmor.d/{name}",
        _PROFILE.format(name=name, pattern=pattern.decode()),
        ("apparmor_parser", "--replace"),
    )


def _setting(name: str) -> str | None:
    with suppress(OSError), open(f"/proc/sys/{name.replace('.', '/')}") as file:
        return file.read().strip()
    return None


def _is_in_container() -> bool:
    """A container shows its host's settings, though its own filter is what refuses namespaces."""
    with suppress(OSError), open("/proc/self/status", "rb") as status:
        return (
            b"Seccomp:\t2\n" in status or os.readlink("/proc/self/ns/pid") != _FIRST_PID_NAMESPACE
        )
    return False
