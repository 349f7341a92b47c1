"""Claude Code's login on macOS, with a stand-in for `security` that keeps items in files."""

import hashlib
import json
import sys

import pytest

from deltabox.policy import keychain, logins

SERVICE, LOGIN = "Claude Code-credentials", ".claude/.credentials.json"
STAND_IN = """
import os, shlex, sys
os.chdir(os.environ["HOME"])
print(sys.argv, file=open("argv", "a"))
if os.path.exists("locked"):
    sys.exit(36)
words = shlex.split(sys.stdin.readline()[:4095]) if sys.argv[1] == "-i" else sys.argv[1:]
after = dict(zip(words, words[1:]))
item = after["-a"] + "@" + after["-s"]
if words[0] == "add-generic-password":
    open(item, "w").write(after.get("-w") or bytes.fromhex(after["-X"]).decode())
elif os.path.exists(item):
    text = open(item).read()
    print(text if text.isprintable() else text.encode().hex())
else:
    sys.exit(44)
"""


@pytest.fixture(autouse=True)
def security(host, monkeypatch):
    host.at_home({"security": f"#!{sys.executable} -IS{STAND_IN}"})
    (host.home / "security").chmod(0o755)
    monkeypatch.setattr(keychain, "SECURITY", str(host.home / "security"))
    host.env["USER"] = "ann"


def login(n, length=1):
    return {"claudeAiOauth": {"accessToken": f"access{n}" * length, "refreshToken": f"refresh{n}"}}


@pytest.mark.parametrize("length", [1, 400])
def test_the_item_is_brought_in_and_a_refresh_goes_back_by_standard_input(host, length):
    host.at_home({f"ann@{SERVICE}": json.dumps(login(1, length), indent=1)})
    home = host.seed("claude")
    assert json.loads((home / LOGIN).read_text()) == login(1, length)
    (home / LOGIN).write_text(json.dumps(login(2, length)))
    logins.settle(host.project.state, str(home))
    assert json.loads((host.home / f"ann@{SERVICE}").read_text()) == login(2, length)
    arguments = (host.home / "argv").read_text()
    assert "refresh2" not in arguments and b"refresh2".hex() not in arguments
    assert not (host.home / LOGIN).exists()


def test_a_locked_keychain_is_no_logout_and_a_removed_item_is(host):
    host.at_home({f"ann@{SERVICE}": json.dumps(login(1))})
    (copy := host.seed("claude") / LOGIN).write_text(json.dumps(login(2)))
    host.at_home({"locked": ""})
    host.seed("claude")
    assert json.loads(copy.read_text()) == login(2)
    (host.home / "locked").unlink()
    host.seed("claude")
    assert json.loads((host.home / f"ann@{SERVICE}").read_text()) == login(2)
    (host.home / f"ann@{SERVICE}").unlink()
    host.seed("claude")
    assert not copy.exists()


def test_a_moved_directory_has_an_item_of_its_own_and_the_file_comes_second(host):
    moved = host.env["CLAUDE_CONFIG_DIR"] = str(host.home / "work")
    host.at_home({f"ann@{SERVICE}": json.dumps(login(1))})
    assert "No login or key" in host.load(profiles=["claude"]).notices[0]
    host.at_home({"work/.credentials.json": json.dumps(login(2))})
    assert json.loads((host.seed("claude") / LOGIN).read_text()) == login(2)
    suffix = hashlib.sha256(moved.encode()).hexdigest()[:8]
    host.at_home({f"ann@{SERVICE}-{suffix}": json.dumps(login(3))})
    assert json.loads((host.seed("claude") / LOGIN).read_text()) == login(3)
    assert "login and key" in host.load(profiles=["claude"]).notices[0]
