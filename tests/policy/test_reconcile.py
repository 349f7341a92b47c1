import pytest

from deltabox.errors import PolicyError
from deltabox.policy.model import PolicyOptions
from deltabox.policy.profiles import missing_login
from deltabox.policy.reconcile import Reconciled, reconcile


def meet(host, policy, *, command=(), adopt=False, **options):
    session = host.session(policy)
    return reconcile(
        session, PolicyOptions(**options), command=command, adopt=adopt, environ=host.env
    )


def test_the_same_command_line_can_be_repeated(host):
    text = "network.mode = 'none'\nlimits.max_processes = 50"
    flags = {"network": "allowlist", "allow_hosts": ["a.org"], "command": ["claude"]}
    policy = host.load(text, **flags)
    assert meet(host, policy, file=str(host.root / "named.toml"), **flags) == Reconciled()


@pytest.mark.parametrize("flags", [{"network": "none"}, {"allow_read": ["."]}])
def test_a_flag_that_the_session_lacks_is_refused_not_ignored(host, flags):
    with pytest.raises(PolicyError, match="fixed when it started"):
        meet(host, host.load(), adopt=True, **flags)


def test_a_policy_file_that_has_lost_a_line_is_refused(host):
    policy = host.load("filesystem.read = ['~/data']")
    (host.root / "named.toml").write_text("")
    with pytest.raises(PolicyError, match=r"still has filesystem\.read"):
        meet(host, policy, file=str(host.root / "named.toml"))


def test_an_idle_session_swaps_one_agent_for_another(host):
    policy = host.load(allow_hosts=["a.org"], command=["codex"])
    changed, notices = meet(host, policy, command=["claude"], adopt=True)
    assert changed.profiles == ("claude",)
    assert {"a.org", "api.anthropic.com"} <= set(changed.allow_hosts)
    assert "api.openai.com" not in changed.allow_hosts
    assert len(notices) == 1 and "api.anthropic.com" in notices[0]


def test_otherwise_the_agent_runs_without_its_login_and_is_told_why(host):
    plain, declined = host.load(), host.load(profiles=["none"])
    assert meet(host, plain, command=["claude"]) == Reconciled()
    assert meet(host, declined, command=["claude"], adopt=True) == Reconciled()
    assert "deltabox run -s s -- claude" in missing_login(plain, "s", ["claude"])[0]
    assert "--profile claude" in missing_login(plain, "s", ["./claude"])[0]
    assert missing_login(declined, "s", ["claude"]) == missing_login(plain, "s", ["make"]) == []
    with pytest.raises(PolicyError, match="lacks the profile claude"):
        meet(host, host.load(), profiles=["claude"])


def test_only_a_bare_name_chooses_a_profile(host):
    assert host.load(command=["claude", "-p"]).profiles == ("claude",)
    assert host.load(command=["./claude"]).profiles == ()
    assert host.load(command=["claude"], profiles=["none"]).profiles == ()
