import pytest

from deltabox.policy.environment import command_environment
from deltabox.policy.model import Policy

DEFAULT = Policy()


def filtered(caller, policy=DEFAULT, **options):
    return command_environment(policy, caller, home="/h", tmp="/t", session="s", **options)


@pytest.mark.parametrize(
    "name",
    [
        "TERM",
        "LC_ALL",
        "GIT_AUTHOR_NAME",
        "PIP_INDEX_URL",
        "PIP_NO_CACHE_DIR",
        "npm_config_registry",
        "https_proxy",
        "SSL_CERT_DIR",
        "PYTHONPATH",
        "VIRTUAL_ENV",
    ],
)
def test_ordinary_settings_pass(name):
    assert filtered({name: "x"})[name] == "x"


@pytest.mark.parametrize(
    "name",
    [
        "AWS_SECRET_ACCESS_KEY",
        "DATABASE_URL",
        "SSH_AUTH_SOCK",
        "ANTHROPIC_API_KEY",
        "CARGO_REGISTRY_TOKEN",
        "npm_config__auth",
        "UV_INDEX_X_PASSWORD",
        "npm_config_cache",
        "CARGO_HOME",
        "PIP_CACHE_DIR",
        "GIT_DIR",
        "XDG_CACHE_HOME",
        "DELTABOX_STATE_DIR",
        "LD_PRELOAD",
    ],
)
def test_secrets_and_places_on_the_host_do_not(name):
    assert name not in filtered({name: "x"})


@pytest.mark.parametrize(
    ("value", "kept"),
    [
        ("https://me:p@ss@a.test/s https://t@b.test/", "https://a.test/s https://b.test/"),
        ("https://a.test/@scope/?v=1&token=abc", "https://a.test/@scope/?v=1&"),
        ("me:made-up@proxy.test:3128", "proxy.test:3128"),
        ("https://a.test/ghp_" + "x" * 30, None),
    ],
)
def test_credentials_are_cut_out_of_values(value, kept):
    assert filtered({"PIP_INDEX_URL": value}).get("PIP_INDEX_URL") == kept


def test_a_secret_passes_by_its_exact_name_but_not_by_a_pattern():
    caller = {"APP_MODE": "1", "APP_TOKEN": "2", "APP_KEY": "3"}
    environment = filtered(caller, Policy(env_pass=("APP_*", "APP_KEY")))
    assert environment.keys() & caller.keys() == {"APP_MODE", "APP_KEY"}


def test_a_profile_brings_its_own_key_only():
    caller = {"ANTHROPIC_API_KEY": "1", "OPENAI_API_KEY": "2"}
    environment = filtered(caller, Policy(profiles=("claude",)))
    assert environment.keys() & caller.keys() == {"ANTHROPIC_API_KEY"}


def test_env_beats_the_policy_which_beats_the_caller():
    policy = Policy(env_set=(("TZ", "policy"), ("CI", "policy")))
    environment = filtered({"TZ": "caller", "HOME": "/real"}, policy, extra={"CI": "flag"})
    assert [environment[name] for name in ("TZ", "CI", "HOME")] == ["policy", "flag", "/h"]


def test_the_hosts_proxy_is_dropped_where_it_cannot_be_reached():
    assert "NO_PROXY" not in filtered({"NO_PROXY": "*"}, Policy(network="allowlist"))


def test_paths_into_the_project_follow_a_moved_view():
    environment = filtered({"PATH": "/p/.venv/bin:/p2/bin:/p"}, moved=("/p", "/view"))
    assert environment["PATH"] == "/view/.venv/bin:/p2/bin:/view:/h/.local/bin"
