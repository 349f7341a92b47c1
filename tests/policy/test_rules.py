import os
from fnmatch import fnmatchcase

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from deltabox.policy.model import Policy
from deltabox.policy.rules import PathRules, Patterns
from deltabox.state.layout import ProjectPaths

KEY = "-----BEGIN PRIVATE KEY-----\nmade-up\n-----END PRIVATE KEY-----\n"
CERTIFICATE = "-----BEGIN CERTIFICATE-----\nbWFkZS11cA==\n-----END CERTIFICATE-----\n"


def hidden_among(rules, paths):
    return {path for path in paths if rules.hidden(os.fsencode(path), os.path.isdir(path))}


def test_untracked_secrets_are_hidden_and_their_lookalikes_are_not(host):
    secrets = {".env": "A=1", "app/.env.local": "", "tls/server.pem": CERTIFICATE + KEY}
    secrets |= {"id_ed25519": KEY, "config/master.key": "0123abcd", "a.p12": b"\0"}
    others = {".env.example": "", ".env.local.sample": "", "ca.pem": CERTIFICATE, "env.py": ""}
    others |= {"node_modules/x/test.key": KEY, "v/site-packages/certifi/cacert.pem": CERTIFICATE}
    others |= {"id_rsa.pub": "", "talk.key": b"PK" * 9000, "tools/.env/pyvenv.cfg": ""}
    host.box.write(secrets | others)
    rules = host.rules()
    assert hidden_among(rules, [*secrets, *others, "tools/.env", ".env.absent"]) == set(secrets)
    for path in secrets:
        assert any(fnmatchcase(os.path.basename(path).encode(), name) for name in rules.names)


@pytest.mark.parametrize(
    ("init", "after"),
    [
        ("", ":"),
        ("", "git update-index --index-version 4"),
        ("--object-format=sha256", ":"),
        ("--object-format=sha256", "git update-index --index-version 4"),
        ("", "git -c splitIndex.maxPercentChange=100 update-index --split-index"),
        ("--separate-git-dir=../elsewhere", ":"),
    ],
)
def test_what_git_tracks_is_shown_in_every_index_format(host, init, after):
    long = "d" * 200
    tracked = [".env.test", f"{long}/.env", "z/.env"]
    host.box.write(dict.fromkeys([*tracked, ".env", ".env.new", "x/.env"], "A=1"))
    host.box.write({f"many/{n}": "" for n in range(150)})
    host.box.host(
        f"git init -q {init}; git add many x {' '.join(tracked)}; {after}; git add -N .env.new;"
        "git -c splitIndex.maxPercentChange=100 rm -q --cached x/.env"
    )
    untracked = {".env", ".env.new", "x/.env"}
    assert hidden_among(host.rules(), [*tracked, *untracked]) == untracked


def test_a_nested_repository_answers_for_its_own_files(host):
    host.box.git_project({"a": ""})
    host.box.write({"sub/.env.test": "", "sub/.env": ""})
    host.box.host("cd sub; git init -q; git add .env.test")
    assert hidden_among(host.rules(), ["sub/.env.test", "sub/.env"]) == {"sub/.env"}


def test_a_damaged_index_hides_and_no_git_config_is_run(host):
    host.box.git_project({".env": "A=1"})
    host.box.host("git config core.fsmonitor 'touch ran; :'")
    assert not host.rules().hidden(b".env", False)
    os.truncate(".git/index", 50)
    assert host.rules().hidden(b".env", False)
    assert not os.path.exists("ran")


def test_staging_other_bytes_under_a_secrets_name_does_not_show_it(host):
    host.box.git_project({"a": ""})
    host.box.write({".env": "A=made-up"})
    assert host.rules().hidden(b".env", False)
    host.box.host("git update-index --add --cacheinfo 100644,$(git rev-parse HEAD:a),.env")
    assert host.rules().hidden(b".env", False)
    host.box.host("git add .env")
    assert not host.rules().hidden(b".env", False)
    host.box.write({".env": "A=edited"})
    assert not host.rules().hidden(b".env", False)


def test_allow_read_shows_one_secret_but_nothing_that_is_denied(host):
    host.box.write({".env": "", ".env.prod": "", "certs/a.key": KEY, "certs/b.key": KEY})
    rules = host.rules("filesystem.deny = ['b.key']", allow_read=[".env", "certs"])
    paths = [".env", ".env.prod", "certs/a.key", "certs/b.key"]
    assert hidden_among(rules, paths) == {".env.prod", "certs/b.key"}


def test_deny_follows_gitignore(host):
    rules = host.rules("filesystem.deny = ['private/', '/top.txt', '*.sql', '!schema.sql']")
    assert rules.hidden(b"a/private", True) and not rules.hidden(b"a/private", False)
    assert rules.hidden(b"top.txt", False) and not rules.hidden(b"a/top.txt", False)
    assert rules.hidden(b"a\nb/\xff\n.sql", False) and not rules.hidden(b"db/schema.sql", False)
    assert rules.absent(b"a/private/deep/schema.sql", False)
    assert rules.hidden(b"a/.deltabox-stage-1", True)


def test_one_sources_exception_does_not_undo_anothers_pattern(host):
    host.own_policy("filesystem = {deny = ['*.sql'], read_only = ['docs']}")
    host.box.write({"deltabox.toml": "filesystem = {deny = ['!*.sql'], read_only = ['!docs']}"})
    rules = host.rules()
    assert rules.hidden(b"a.sql", False) and rules.read_only(b"docs/a", False)


def test_read_only_with_an_exception_leaves_git_and_caches_writable(host):
    rules = host.rules("filesystem.read_only = ['*', '!/packages/api/', '.git/hooks']")
    assert rules.restricts_writes and not host.rules().restricts_writes
    for path in (b"README", b"packages/web/a.js", b"packages/new", b".git/hooks/x"):
        assert rules.read_only(path, False), path
    for path in (b"packages/api/src/a.js", b".git/index", b"lib/__pycache__/a.pyc"):
        assert not rules.read_only(path, False), path


def test_disposable_covers_what_lies_below_but_nothing_of_git(host):
    rules = host.rules("filesystem.disposable = ['*.log', '/tmp/']")
    for path in (b"a/__pycache__/b.pyc", b".DS_Store", b"x/y.log", b"tmp/a/b"):
        assert rules.disposable(path, False), path
    for path in (b"a.py", b"x/tmp/a", b".git/refs/heads/fix.log"):
        assert not rules.disposable(path, False), path


_PIECES = st.sampled_from(["a", "é", "*", "?", "**", "/", "[!b]", "\\a"])


@given(
    pattern=st.lists(_PIECES, min_size=1, max_size=4).map("".join),
    parts=st.lists(st.text("aéb", min_size=1, max_size=2), min_size=1, max_size=3),
)
def test_the_name_filter_loses_nothing_that_a_pattern_matches(pattern, parts):
    assume("[" not in pattern or "/" not in pattern)
    path = "/".join(parts).encode()
    try:
        matched = Patterns(((pattern,),)).match(path, False)
    except ValueError:
        assume(False)
    rules = PathRules(Policy(deny=((pattern,),)), ProjectPaths.of("/made-up", "/made-up-state"))
    assert rules.absent(path, False) or not matched


def test_a_pattern_that_matches_a_directory_covers_all_below_it(host):
    rules = host.rules("filesystem.read_only = ['vendor/*', '!vendor/ours']")
    assert rules.read_only(b"vendor/a/b/c", False) and not rules.read_only(b"vendor/ours/c", False)
