"""The compiled filter says what its list of refusals does, for every call."""

import itertools
import os
import socket
import struct
import termios

import pytest

from deltabox_isolation.linux import bpf
from deltabox_isolation.linux.syscalls import CLONE_NEWUSER

ALLOW, ERRNO, KILL = 0x7FFF0000, 0x50000, 0x80000000
FILTERS = [
    bpf.Filter(),
    *(bpf.Filter(True, kind, unix) for kind in ("any", "tcp", "none") for unix in (True, False)),
]
FIRST = [*range(18), 40, CLONE_NEWUSER, 1 << 32 | socket.AF_INET]
SECOND = [0, 1, 2, 3, socket.SOCK_DGRAM | socket.SOCK_CLOEXEC, 1 << 32 | termios.TIOCSTI]
LATER = [0, socket.IPPROTO_TCP, 262, socket.MSG_FASTOPEN]


def verdict(program, architecture, number, arguments):
    data = struct.pack("=IIQ6Q", number, architecture, 0, *arguments)
    at = value = 0
    while True:
        code, if_true, if_false, k = struct.unpack_from("=HBBI", program, 8 * at)
        at += 1
        if code == 0x06:
            return k
        if code == 0x20:
            (value,) = struct.unpack_from("=I", data, k)
        elif code == 0x54:
            value &= k
        else:
            holds = {0x15: value == k, 0x25: value > k, 0x35: value >= k}[code]
            at += if_true if holds else if_false


def intended(refusals, arguments):
    """Where several refusals apply, any of their errors will do."""

    def holds(test):
        value = arguments[test.argument]
        if test.operator == "MASKED_EQ":
            return value & test.operands[0] == test.operands[1]
        return value != test.operands[0] if test.operator == "NE" else value > test.operands[0]

    return {ERRNO | each.error for each in refusals if all(map(holds, each.when))} or {ALLOW}


@pytest.mark.parametrize("wanted", FILTERS, ids=repr)
def test_each_call_gets_its_intended_verdict(wanted):
    program, seccomp = bpf.compile_filter(wanted), bpf._import_pyseccomp()
    native, by_number = seccomp.system_arch(), {}
    for refusal in bpf.refusals(wanted):
        by_number.setdefault(seccomp.resolve_syscall(native, refusal.call), []).append(refusal)
    for number in range(600):
        refusals = by_number.get(number, [])
        cases = itertools.product(FIRST, SECOND, LATER) if refusals else [(0, 0, 0)]
        for first, second, later in cases:
            arguments = first, second, later, later, 0, 0
            found = verdict(program, native, number, arguments)
            assert found in intended(refusals, arguments), (number, arguments)


@pytest.mark.parametrize("wanted", FILTERS, ids=repr)
def test_a_32_bit_program_is_refused_the_same_calls_or_is_killed(wanted):
    program, seccomp = bpf.compile_filter(wanted), bpf._import_pyseccomp()
    other = getattr(seccomp.Arch, bpf._OTHER_ARCHITECTURES[os.uname().machine][0])
    may_run = wanted.internet == "any" and wanted.unix_sockets
    for refusal in bpf.refusals(wanted):
        if not refusal.when and (number := seccomp.resolve_syscall(other, refusal.call)) >= 0:
            expected = ERRNO | refusal.error if may_run else KILL
            assert verdict(program, other, number, [0] * 6) == expected, refusal.call
