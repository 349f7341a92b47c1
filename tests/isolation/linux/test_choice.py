"""Which sandbox a session gets when namespaces cannot be had."""

import errno
import os

import pytest

from deltabox_isolation.confinement import Confinement
from deltabox_isolation.errors import IsolationError
from deltabox_isolation.linux import mounting, syscalls
from deltabox_isolation.sandbox import open_sandbox


def failing(code):
    def fail(*_):
        raise OSError(code, os.strerror(code))

    return fail


@pytest.mark.parametrize(
    ("module", "call"),
    [(syscalls, "clone"), (syscalls, "mount"), (mounting, "new_proc")],
    ids=["not created", "no rights, as under AppArmor", "a covered /proc, as in Docker"],
)
def test_a_refusal_gives_the_sandbox_in_place_and_a_shortage_an_error(
    tmp_path, monkeypatch, module, call
):
    descriptors = len(os.listdir("/proc/self/fd"))
    monkeypatch.setattr(module, call, failing(errno.EPERM))
    sandbox = open_sandbox(Confinement(str(tmp_path)))
    sandbox.close()
    assert not sandbox.namespaced and "namespaces" in {gap.id for gap in sandbox.gaps}

    monkeypatch.setattr(module, call, failing(errno.ENOMEM))
    with pytest.raises(IsolationError, match="cannot start the sandbox"):
        open_sandbox(Confinement(str(tmp_path)))
    assert len(os.listdir("/proc/self/fd")) == descriptors
