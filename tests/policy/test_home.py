import configparser
import json
import os
import tomllib
from pathlib import Path

import pytest

from deltabox.policy.profiles import PROFILES
from tests.support.trees import tree

SECRET = "made-up-s3cret"
CERTIFICATE = "-----BEGIN CERTIFICATE-----\nbWFkZS11cA==\n-----END CERTIFICATE-----\n"


def holds(home, text):
    return any(text.encode() in (data or b"") for _, _, data in tree(home).values())


def git_setting(host, home, key):
    return host.box.host(f"git config {key} || :", env={"HOME": str(home)}).strip()


def test_git_gets_the_identity_for_this_project_and_no_credential(host):
    host.box.git_project({})
    host.at_home(
        {
            ".gitconfig": f"""
[user]
name = "Zoë \\"Z\\" Test"
email = home@example.invalid
[includeIf "gitdir:{host.box.project}/"]
path = work.inc
[commit]
gpgSign = true
[credential]
helper = "!echo password={SECRET}"
[http]
extraHeader = Authorization: Basic {SECRET}
[github]
token = {SECRET}
[url "https://me:{SECRET}@mirror.test/"]
insteadOf = https://origin.test/
[core]
excludesFile = ~/ignored
""",
            "work.inc": "[user]\nemail = work@example.invalid\n",
            "ignored": "*.swp",
        }
    )
    home = host.seed()
    assert not holds(home, SECRET)
    assert git_setting(host, home, "user.name") == 'Zoë "Z" Test'
    assert git_setting(host, home, "user.email") == "work@example.invalid"
    assert git_setting(host, home, "url.https://mirror.test/.insteadof") == "https://origin.test/"
    assert git_setting(host, home, "commit.gpgsign") == ""
    host.box.write({"a.swp": "", "a.deltabox-theirs": ""})
    assert host.box.host("git status -s", env={"HOME": str(home)}) == ""
    host.at_home({"work.inc": "[user]\nemail = changed@example.invalid\n"})
    assert git_setting(host, host.seed(), "user.email") == "changed@example.invalid"


def test_package_managers_get_mirrors_and_ca_bundles_and_no_credential(host):
    url, clean = f"https://me:{SECRET}@mirror.test/x", "https://mirror.test/x"
    host.at_home(
        {
            "ca.pem": f"{CERTIFICATE}-----BEGIN PRIVATE KEY-----\n{SECRET}\n",
            ".config/pip/pip.conf": f"# {SECRET}\n[global]\nindex-url = {url}\ncert = ~/ca.pem\n"
            f"cache-dir = /c\nno-cache-dir = false\nextra-index-url =\n  {url}\n  {url}\n",
            ".npmrc": f"\ufeffregistry = {url} ; {SECRET}\r\n//mirror.test/:_authToken={SECRET}\r\n"
            f'_auth="{SECRET}"\n@auth:registry={url}\ncache=/c\nprefix=~/.npm-global\n',
            ".yarnrc": f'registry "{url}"\n"//mirror.test/:_authToken" "{SECRET}"\n',
            ".yarnrc.yml": f'npmRegistryServer: "{url}"\nnpmAuthIdent: {SECRET}\n',
            ".cargo/config.toml": f"[registries.m]\nindex = '{url}'\ntoken = '{SECRET}'\n"
            "[build]\njobs = 2\ntarget-dir = '/t'\n",
            ".config/uv/uv.toml": f"[[index]]\nurl = '{url}'\ndefault = true\n",
            ".config/mise/config.toml": f"[tools]\nnode = '22'\n[env]\nDB = '{SECRET}'\n",
            ".netrc": SECRET,
        }
    )
    home = host.seed()
    assert not holds(home, SECRET)
    pip = configparser.RawConfigParser()
    pip.read(home / ".config/pip/pip.conf")
    assert set(pip["global"]) == {"index-url", "cert", "no-cache-dir", "extra-index-url"}
    assert pip["global"]["extra-index-url"].split() == [clean, clean]
    assert Path(pip["global"]["cert"]).is_relative_to(home)
    assert Path(pip["global"]["cert"]).read_text() == CERTIFICATE
    assert (home / ".npmrc").read_text() == f"registry={clean}\n@auth:registry={clean}\n"
    assert "22" in (home / ".config/mise/config.toml").read_text()
    assert (home / ".yarnrc").read_text() == f'registry "{clean}"\n'
    assert tomllib.loads((home / ".cargo/config.toml").read_text()) == {
        "registries": {"m": {"index": clean}},
        "build": {"jobs": 2},
    }
    assert tomllib.loads((home / ".config/uv/uv.toml").read_text()) == {
        "index": [{"url": clean, "default": True}]
    }


@pytest.mark.parametrize("planted", [".gitconfig", ".config", ".config/git", ".config/git/ignore"])
@pytest.mark.parametrize("kind", ["link", "dangling link", "hard link", "fifo", "directory"])
def test_seeding_never_writes_through_what_a_session_planted(host, planted, kind):
    home = host.seed()
    host.at_home({"victim/ignore": "mine", "victim/git/ignore": "mine"})
    victim = host.home / "victim"
    target = victim if (home / planted).is_dir() else victim / "ignore"
    (home / planted).rename(home / "moved")
    {
        "link": lambda path: path.symlink_to(target),
        "dangling link": lambda path: path.symlink_to(victim / "new"),
        "hard link": lambda path: path.hardlink_to(victim / "ignore"),
        "fifo": os.mkfifo,
        "directory": lambda path: (path / "full").mkdir(parents=True),
    }[kind](home / planted)
    before = tree(victim)
    host.at_home({".gitconfig": "[user]\nname = New\n", ".config/git/ignore": "new"})
    host.seed()
    assert tree(victim) == before
    assert "New" in (home / ".gitconfig").read_text()
    assert "new" in (home / ".config/git/ignore").read_text()


def test_seeding_never_reads_or_removes_through_a_planted_link(host):
    host.at_home({".claude.json": '{"a": 1}', ".claude/settings.json": "{}"})
    host.at_home({"v/state": json.dumps({"projects": {SECRET: 1}}), "v/settings.json": "mine"})
    home = host.seed("claude")
    for name, target in ((".claude.json", "v/state"), (".claude", "v")):
        (home / name).rename(home / f"{name}.old")
        (home / name).symlink_to(host.home / target)
    host.at_home({".claude.json": '{"a": 22}'})
    (host.home / ".claude/settings.json").unlink()
    host.seed("claude")
    assert json.loads((home / ".claude.json").read_text()) == {"a": 22, "projects": {}}
    assert (host.home / "v/settings.json").read_text() == "mine"


@pytest.mark.parametrize("name", PROFILES)
def test_a_profile_brings_its_own_files_to_its_own_home(host, name):
    shared = {".agents/skills"}
    for agent, profile in PROFILES.items():
        host.at_home(dict.fromkeys(set(profile.files) - shared, json.dumps({"of": f"<{agent}>"})))
    before = tree(host.home)
    home, plain = host.seed(name), host.seed()
    assert all((home / path).is_file() for path in set(PROFILES[name].files) - shared)
    assert [agent for agent in PROFILES if holds(home, f"<{agent}>")] == [name]
    assert not any(holds(plain, f"<{agent}>") for agent in PROFILES)
    assert tree(host.home) == before


def test_a_refreshed_login_stays_until_the_real_one_changes(host):
    host.at_home({".codex/auth.json": "first", ".codex/config.toml": "a"})
    login = host.seed("codex") / ".codex/auth.json"
    login.write_text("refreshed")
    host.at_home({".codex/config.toml": "changed"})
    host.seed("codex")
    assert login.read_text() == "refreshed"
    host.at_home({".codex/auth.json": "logged in again"})
    host.seed("codex")
    assert login.read_text() == "logged in again"
    (host.home / ".codex/auth.json").unlink()
    host.seed("codex")
    assert not login.exists()


def test_other_projects_history_stays_behind(host):
    projects = {host.project.root: {"trusted": True}, "/other": {"history": SECRET}}
    host.at_home(
        {
            "moved/.claude.json": json.dumps({"account": "me", "projects": projects}),
            "moved/projects/other/log.jsonl": SECRET,
            "moved/skills/one/run.sh": "#!/bin/sh",
            "private": SECRET,
        }
    )
    (host.home / "moved/skills/one/run.sh").chmod(0o755)
    (host.home / "moved/skills/one/link").symlink_to(host.home / "private")
    host.env["CLAUDE_CONFIG_DIR"] = str(host.home / "moved")
    home = host.seed("claude")
    assert not holds(home, SECRET)
    assert host.project.root in json.loads((home / ".claude.json").read_text())["projects"]
    assert os.access(home / ".claude/skills/one/run.sh", os.X_OK)
