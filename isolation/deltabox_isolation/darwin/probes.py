"""Probe Seatbelt: the profile must compile, admit one write and refuse another."""

import os
import subprocess
import tempfile

import trio

from deltabox_isolation.confinement import Confinement
from deltabox_isolation.darwin.sandbox import SeatbeltSandbox
from deltabox_isolation.errors import IsolationError
from deltabox_isolation.gaps import Facility

_REPORT = "Please report this, with the output of `sw_vers`."


def seatbelt() -> Facility:
    with tempfile.TemporaryDirectory(prefix="deltabox-probe-") as scratch:
        os.mkdir(inside := os.path.join(scratch, "inside"))
        try:
            sandbox = SeatbeltSandbox(Confinement(scratch, write=(inside,))).open()
            wrapper = trio.run(sandbox.build).wrapper
        except IsolationError as error:
            return Facility("seatbelt", False, error.message, error.hint)
        command = [*wrapper, "/bin/sh", "-c", "echo > allowed; echo > ../refused"]
        done = subprocess.run(command, cwd=inside, capture_output=True, text=True, check=False)
        if not os.path.exists(os.path.join(inside, "allowed")):
            detail = f"a confined command did not run: {done.stderr.strip()}"
            return Facility("seatbelt", False, detail, _REPORT)
        if os.path.exists(os.path.join(scratch, "refused")):
            return Facility("seatbelt", False, "a write outside was not refused", _REPORT)
    return Facility("seatbelt", True, "a write outside was refused")
