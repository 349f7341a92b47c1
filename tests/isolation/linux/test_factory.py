"""Which sandbox a session gets when namespaces cannot be had."""

import errno
import subprocess
import sys

import pytest

from deltabox_isolation.confinement import Confinement
from deltabox_isolation.errors import IsolationError
from deltabox_isolation.factory import open_sandbox
from deltabox_isolation.linux import init
from deltabox_isolation.linux.syscalls import CLONE_NEWUSER

# Opens a sandbox on a host where the kernel fails one call.
OPEN = f"""
import os, sys, pyseccomp
from deltabox_isolation.confinement import Confinement
from deltabox_isolation.errors import IsolationError
from deltabox_isolation.factory import open_sandbox, warm

directory, call, code = sys.argv[1:]
host = pyseccomp.SyscallFilter(pyseccomp.ALLOW)
new_user = pyseccomp.Arg(0, pyseccomp.MASKED_EQ, {CLONE_NEWUSER}, {CLONE_NEWUSER})
host.add_rule(pyseccomp.ERRNO(int(code)), call, *[new_user] * (call == "clone"))
host.load()
warm()
descriptors = os.listdir("/proc/self/fd")
try:
    sandbox = open_sandbox(Confinement(directory))
    sandbox.close()
    print(sandbox.own_root, "namespaces" in [gap.id for gap in sandbox.gaps])
except IsolationError as error:
    print(error.message)
assert os.listdir("/proc/self/fd") == descriptors
assert not open(f"/proc/self/task/{{os.getpid()}}/children").read()
"""


@pytest.mark.parametrize(
    "call",
    ["clone", "mount", "fsmount"],
    ids=["not created", "no rights, as under AppArmor", "a covered /proc, as in Docker"],
)
def test_a_refusal_gives_the_sandbox_in_place_and_a_shortage_an_error(tmp_path, call):
    def outcome(code):
        argv = [sys.executable, "-c", OPEN, tmp_path, call, str(code)]
        return subprocess.check_output(argv, text=True)

    assert outcome(errno.EPERM) == "False True\n"
    assert outcome(errno.ENOMEM).startswith("cannot start the sandbox")


def test_a_missing_init_is_an_error_and_no_reason_for_a_weaker_sandbox(tmp_path, monkeypatch):
    monkeypatch.setattr(init, "PROGRAM", str(tmp_path / "missing"))
    with pytest.raises(IsolationError, match="cannot be run") as caught:
        open_sandbox(Confinement(str(tmp_path)))
    assert "Install deltabox again" in caught.value.hint
