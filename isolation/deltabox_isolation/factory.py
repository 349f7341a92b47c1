"""The choice of a sandbox: a container if one is asked for, else the host's strongest."""

import sys

from deltabox_isolation.confinement import Confinement
from deltabox_isolation.sandbox import Sandbox

if sys.platform == "linux":
    from deltabox_isolation.linux.bpf import Filter, compile_filter
    from deltabox_isolation.linux.init import NamespacesRefusedError
    from deltabox_isolation.linux.ruleset import kernel_abi
    from deltabox_isolation.linux.sandboxes import InPlaceSandbox, NamespaceSandbox

    def warm() -> None:
        """Work out what is the same for all sessions, in a process that will fork their helpers."""
        kernel_abi()
        for in_place in (False, True):
            compile_filter(Filter(in_place))

    def _open_on_host(confinement: Confinement) -> Sandbox:
        try:
            return NamespaceSandbox(confinement, kernel_abi()).open()
        except NamespacesRefusedError as refusal:
            return InPlaceSandbox(confinement, kernel_abi(), refusal.message).open()

else:
    from deltabox_isolation.darwin.sandbox import SeatbeltSandbox

    def warm() -> None:
        """Nothing is shared: helpers are not forked on macOS."""

    def _open_on_host(confinement: Confinement) -> Sandbox:
        return SeatbeltSandbox(confinement).open()


def open_sandbox(confinement: Confinement) -> Sandbox:
    if confinement.container is None:
        return _open_on_host(confinement)
    from deltabox_isolation.container.sandbox import ContainerSandbox

    return ContainerSandbox(confinement).open()
