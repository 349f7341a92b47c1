import pytest

from deltabox.git.harmless_config import is_harmless
from deltabox_fs.git.config import Config


@pytest.mark.parametrize(
    ("key", "value", "harmless"),
    [
        ("user.email", "a@example.invalid", True),
        ("branch.a.b.remote", "origin", True),
        ("branch.main.remote", "directory", False),
        ("remote.origin.url", None, False),
        ("remote.origin.url", "https://user:pw@example.invalid/r.git", True),
        ("remote.origin.url", "git@example.invalid:r.git", True),
        ("remote.origin.url", "/elsewhere/r.git", True),
        ("remote.origin.url", "/project/r.git", False),
        ("remote.origin.url", "file:///project/r.git", False),
        ("remote.origin.url", "r.git", False),
        ("remote.origin.url", "ext::sh -c x", False),
        ("remote.origin.url", "helper://x", False),
        ("remote.origin.url", "ssh://-oProxyCommand=x/r", False),
        ("branch.main.pushremote", "ext::x", False),
        ("remote.origin.uploadpack", "x", False),
        ("submodule.a.update", "!x", False),
        ("core.hookspath", "x", False),
        ("core.fsmonitor", "x", False),
        ("include.path", "x", False),
        ("alias.st", "!x", False),
        ("filter.a.clean", "x", False),
        ("some.futurekey", "x", False),
    ],
)
def test_only_known_keys_and_plain_addresses_are_harmless(key, value, harmless):
    old = Config(b'[remote "origin"]\nurl = https://example.invalid/r\n')
    new = Config(old.with_values({key.encode(): (value.encode(),) if value else ()}))
    assert is_harmless(key.encode(), old, new, lambda path: b"project" not in path) is harmless
