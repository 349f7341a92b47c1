import os
import time

from deltabox.policy.confinement import sandbox_directory
from deltabox.policy.denials import explain
from deltabox.policy.rules import PathRules
from deltabox_isolation.network.traffic import Traffic


def test_each_denial_since_the_mark_comes_with_its_remedy(host):
    policy = host.load("filesystem.deny = ['*.sql']")
    session = host.session(policy)
    rules = PathRules(policy, host.project, session)
    os.mkdir(sandbox_directory(session))
    traffic = Traffic(sandbox_directory(session))
    rules.asked_for(b".env.earlier")
    traffic.record("earlier.test", 443, "unlisted")
    since = time.time()
    for path in (b"my app/.env", b"my app/.env", b"dump.sql"):
        rules.asked_for(path)
    traffic.record("allowed.test", 443, None)
    traffic.record("a.test", 443, "unlisted")
    traffic.record("b.test", 8080, "private", "10.0.0.1")
    traffic.record("c.test", 443, "denied")
    remedies = [
        f"--allow-read '{host.box.project}/my app/.env'",
        "filesystem.deny",
        f"deltabox policy allow {session.name} --allow-host a.test",
    ]
    remedies += ["--allow-host 10.0.0.1:8080", "network.deny"]
    for remedy, line in zip(remedies, explain(session, policy, since), strict=True):
        assert remedy in line


def test_many_denials_are_counted_not_listed(host):
    session = host.session(policy := host.load())
    for n in range(50):
        PathRules(policy, host.project, session).asked_for(b"%d/.env" % n)
    assert explain(session, policy, 0)[5] == "and 45 more hidden paths"


def test_a_program_out_of_the_sessions_reach_is_named(host):
    session = host.session(policy := host.load())
    host.at_home({"later/tool": ""})
    (host.home / "later/tool").chmod(0o755)
    path = {"PATH": f"{host.home}/later:{os.defpath}"}
    assert (
        f"--allow-read {host.home}/later"
        in explain(session, policy, 0, command=["tool"], environ=path)[0]
    )
    assert explain(session, policy, 0, command=["sh"], environ=path) == []
