"""The probes can say no. Hosts that lack FUSE or namespaces are in tests/cases/test_hosts.py."""

from deltabox_isolation.linux import bpf, probes, ruleset, syscalls
from tests.support.facilities import require


def test_landlock_is_reported_only_if_a_rule_holds(monkeypatch):
    require(ruleset.kernel_abi() > 1, "Landlock")
    assert probes.landlock()[1:3] == (True, f"ABI {ruleset.kernel_abi()}")
    create = ruleset.create_ruleset
    everything = [ruleset.Rule("/", ruleset.READ)]
    monkeypatch.setattr(ruleset, "create_ruleset", lambda abi, _: create(abi, everything))
    assert not probes.landlock().available
    monkeypatch.setattr(ruleset, "kernel_abi", lambda: 0)
    assert "lsm=" in probes.landlock().remedy


def test_seccomp_is_reported_only_if_a_filter_holds(monkeypatch):
    assert probes.seccomp().available
    monkeypatch.setattr(syscalls, "seccomp", lambda _: None)
    assert not probes.seccomp().available
    monkeypatch.setattr(bpf, "compile_filter", lambda _: b"")
    assert "libseccomp" in probes.seccomp().remedy
