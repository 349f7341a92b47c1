import os
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from deltabox.errors import PolicyError, StateError, UsageError
from deltabox.policy.document import parse_policy
from deltabox.policy.loader import Source, combine
from deltabox.policy.model import NETWORK_MODES, Origin, session_policy
from deltabox.policy.schema import KEYS, Context
from deltabox.state.files import save_json
from deltabox.state.layout import ProjectPaths

EVERY_KEY = """\
require = ["seccomp"]
browser = 6080

[filesystem]
read = ["~/data"]
write = ["~/out"]
sockets = ["~/db.sock"]
deny = [
  "private/",
  # "*.sql" is a dump
  "*.sql",
]
read_only = ["*", "!src/"]
disposable = [".coverage"]

[network]
mode = "allowlist"
allow = ["*.example.org"]
deny = ["bad.example.org"]
publish = ["8080:3000"]

[env]
secret = ["TOKEN=api.example.com"]
pass = ["MYAPP_*"]
set = { MODE = "test", PORT = 3000 }

[limits]
max_storage_bytes = "2 GiB"
max_processes = 64
max_open_files = 256
max_memory_bytes = "500 MB"

[container]
image = "debian:12"
engine = "podman"
cpus = 1.5
memory = "2G"
platform = "linux/arm64"
read_only = true
tmpfs = ["/var/cache"]
cap_add = ["SYS_PTRACE"]
cap_drop = ["KILL"]
docker = false
"""


@pytest.mark.parametrize(
    "saved",
    [
        EVERY_KEY,
        "\ufeff" + EVERY_KEY.replace("\n", "\r\n"),
        EVERY_KEY.replace('"', "'").replace("= 64", '= "64"').replace("allowlist", "Allowlist"),
    ],
    ids=["plain", "bom-crlf", "typed-loosely"],
)
def test_every_key_is_read_and_survives_being_saved(host, saved):
    policy = host.load(saved)
    assert {origin.key for origin in policy.origins} == set(KEYS)
    assert policy.read == (f"{host.home}/data",)
    assert policy.deny == (("private/", "*.sql"),)
    assert (policy.network, policy.publish) == ("allowlist", ((8080, 3000),))
    assert dict(policy.env_set) == {"MODE": "test", "PORT": "3000"}
    assert (policy.max_storage_bytes, policy.max_memory_bytes) == (2 << 30, 500_000_000)
    assert policy.max_processes == 64
    assert Origin("filesystem.deny", "*.sql", f"{host.root}/named.toml:11") in policy.origins
    assert session_policy(host.session(policy)) == policy


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("\n[network]\nalow = []", [":3:", "'network.allow'"]),
        ("\n\n[filesytem]\nread = []", [":3:", "'filesystem'"]),
        ("[filesystem]\nread-only = []", [":2:", "'filesystem.read_only'"]),
        ("[limits]\nrequire = []", [":2:", "top of the file"]),
        ("mode = 'none'", [":1:", "under [network]"]),
        ("#\nnetwork.mode = 'nome'", [":2:", "'none'"]),
        ("network = 'none'", [":1:", "[network]"]),
        ("[network]\nmode = none", [":2:", "not TOML"]),
        ("[network]\nallow = [\n'a.org',\n'https://b.org',\n]", [":4:", "URL"]),
        ("[network]\ndeny = ['a.org']", [":2:", "open network"]),
        ("[network]\npublish = ['80:99999']", [":2:", "65535"]),
        ("[limits]\nmax_memory_bytes = 'lots'", [":2:", "2 GiB"]),
        ("[limits]\nmax_processes = 0", [":2:", "above 0"]),
        ("[limits]\nmax_processes = true", [":2:", "whole number"]),
        ("require = ['landlok']", [":1:", "'landlock'"]),
        ("[env]\nset = ['A=b']", [":2:", "table"]),
        ("[env.set]\nA = 'a'\nDELTABOX_SESSION = 'x'", [":3:", "its own"]),
        ("[filesystem]\nread = ['$HOME/x']", ["only ~"]),
        ("[filesystem]\nread = ['~/*.csv']", ["not a pattern"]),
        ("[filesystem]\nread = ['../state/projects']", ["state"]),
        ("[filesystem]\nwrite = ['src']", ["lies in the project"]),
        ("[filesystem]\nwrite = ['..']", ["holds the project"]),
        ("[filesystem]\ndeny = ['~/.ssh']", ["inside the project"]),
        ("[filesystem]\ndeny = ['#x']", ["gitignore"]),
        ("[filesystem]\ndeny = ['" + "*a" * 9 + "']", ["wildcards"]),
        ("require = []".encode("utf-16"), ["UTF-8"]),
        pytest.param("#" * 70_000, ["64 KiB"], id="large"),
        pytest.param("a = " + "[" * 9000, ["at most 8 deep"], id="deep"),
        pytest.param("#\n" + "a." * 30_000 + "a = 1", [":2:", "at most 8 deep"], id="dotted"),
        pytest.param("[" + "'a' . " * 9000 + "a]", [":1:", "at most 8 deep"], id="quoted"),
        pytest.param("limits.max_processes = 0x" + "f" * 9000, ["256 characters"], id="number"),
        ("[network]\nmode\xa0= 'none'", [":2:", "no-break space", "plain space"]),
        ("[network]\n\u200bmode = 'none'", [":2:", "zero width space"]),
        ("[network]\nmode = \u201cnone\u201d", [":2:", "straight quotes"]),
        ("[network]\nmode = none # \xa0", [":2:", 'key = "text"']),
        ("[network]\rmode = 'none'\r", ["(CR)", "LF"]),
        ("# note\r[network]\rmode = 'none'\r", ["(CR)", "LF"]),
        ("```toml\nrequire = []\n```\n", [":1:", "Markdown code fence"]),
        ("require = []\n```", [":2:", "Markdown code fence"]),
        ("require = []\nrequire = []\n", [":2:", "once"]),
        ('filesystem.deny = ["a\\.b"]', [":1:", "single quotes"]),
        ("require = []".encode("utf-16-le"), ["UTF-8"]),
    ],
)
def test_a_mistake_names_its_line_and_the_fix(host, text, said):
    with pytest.raises(PolicyError) as caught:
        host.load(text)
    assert all(part in str(caught.value) for part in said), caught.value


def test_dots_and_brackets_in_strings_and_comments_are_not_nesting(host):
    text = "[{." * 20
    quoted = [f'"\\"{text}"', f"'{text}'", f'"""\n""{text}"""', f"'''\n''{text}'''"]
    lines = [f"V{number} = {value} # {text}" for number, value in enumerate(quoted)]
    values = [value for _, value in host.load("\n".join(["[env.set]", *lines])).env_set]
    assert values == [f'"{text}', text, f'""{text}', f"''{text}"]


@given(
    key=st.sampled_from(sorted(KEYS)),
    value=st.text(max_size=12).map(lambda text: f"'{text}'")
    | st.text("[]*!\\/-^a:.", max_size=8).map(lambda text: f"['{text}']")
    | st.sampled_from(["nan", "inf", "-1", "1e99", "{}", "[[]]", "[{a=1}]", "1979-05-27", "true"]),
)
def test_any_value_is_taken_or_refused_without_a_traceback(key, value):
    context = Context(ProjectPaths.of("/made-up/project", "/made-up/state"), {}, "/made-up")
    try:
        origins = parse_policy(f"{key} = {value}".encode(), "p.toml", context)
        combine([Source("p.toml", origins)])
    except PolicyError as error:
        assert error.message.startswith("p.toml")


def test_lists_add_up_and_the_last_single_value_wins(host):
    host.own_policy("network.mode = 'none'\nlimits.max_processes = 9\nenv.pass = ['A']")
    policy = host.load("limits.max_processes = 99\nenv.pass = ['B']", network="open")
    assert (policy.network, policy.max_processes, policy.env_pass) == ("open", 99, ("A", "B"))


def test_a_list_of_hosts_implies_an_allowlist(host):
    assert host.load("network.allow = ['a.org']").network == "allowlist"
    assert host.load("network.mode = 'open'", allow_hosts=["a.org"]).network == "allowlist"
    closed = host.load("network.mode = 'none'", allow_hosts=["a.org"])
    assert closed.network == "none"
    assert "no effect" in closed.notices[0]


@pytest.mark.parametrize(
    "options",
    [{"network": "off"}, {"allow_read": ["missing"]}, {"profiles": ["claud"]}, {"publish": ["x"]}],
)
def test_a_bad_flag_is_a_usage_error(host, options):
    with pytest.raises(UsageError, match="cannot be"):
        host.load(**options)


def test_a_projects_file_only_tightens(host):
    host.own_policy("network = {mode = 'allowlist', allow = ['a.org']}\nlimits.max_processes = 9")
    host.box.write({"deltabox.toml": EVERY_KEY})
    policy = host.load()
    assert not any((policy.read, policy.write, policy.sockets, policy.publish))
    assert not any((policy.env_pass, policy.env_set))
    assert (policy.allow_hosts, policy.max_processes) == (("a.org",), 9)
    assert (policy.deny_hosts, policy.max_open_files) == (("bad.example.org",), 256)
    assert policy.deny and policy.read_only and policy.require
    assert "filesystem.write" in policy.notices[0] and "--policy" in policy.notices[0]


def test_a_projects_file_widens_when_it_is_named(host):
    host.box.write({"deltabox.toml": EVERY_KEY})
    policy = host.load(file="deltabox.toml")
    assert policy.write == (f"{host.home}/out",)
    assert policy.deny == (("private/", "*.sql"),)


_NETWORKS = st.lists(
    st.sampled_from(
        [("network.mode", mode) for mode in NETWORK_MODES]
        + [("network.allow", host) for host in ("a.org", "b.org")]
    ),
    max_size=2,
    unique_by=lambda pair: pair[0],
)


@given(own=_NETWORKS, project=_NETWORKS, flags=_NETWORKS)
def test_no_projects_file_makes_another_host_reachable(own, project, flags):
    def source(pairs, name, trusted=True):
        names = {"network.mode": "--network", "network.allow": "--allow-host"}
        origins = [Origin(k, v, names[k] if name == "flags" else name) for k, v in pairs]
        return Source(name, origins, trusted)

    def reachable(*sources):
        policy = combine(sources)
        everything = {"a.org", "b.org", "c.org"}
        return {"open": everything, "allowlist": {*policy.allow_hosts}, "none": set()}[
            policy.network
        ]

    first, last = source(own, "own"), source(flags, "flags")
    assert reachable(first, source(project, "project", False), last) <= reachable(first, last)


def test_the_users_file_only_tightens_if_it_lies_in_the_project(host):
    host.box.write({"dotfiles/deltabox/policy.toml": "filesystem.read = ['~']"})
    (host.home / ".config").symlink_to(host.box.project / "dotfiles")
    assert host.load().read == ()


def test_a_link_in_the_project_does_not_steer_a_trusted_path(host):
    host.at_home({".ssh/keys/id": "made-up"})
    (host.box.project / "data").symlink_to(host.home / ".ssh")
    for path in ("data", "data/keys"):
        with pytest.raises(PolicyError, match="a link in the project"):
            host.load(f"filesystem.read = ['{path}']")


@pytest.mark.parametrize("plant", [os.mkfifo, lambda path: os.symlink("../home/.gitconfig", path)])
def test_a_projects_file_must_be_a_file_of_the_project(host, plant):
    plant("deltabox.toml")
    with pytest.raises(PolicyError, match="not a readable file inside the project"):
        host.load()


def test_a_saved_policy_with_an_unknown_rule_is_not_run_without_it(host):
    session = host.session(host.load())
    save_json(session.file("policy.json"), {"max_something_new": 1})
    with pytest.raises(StateError):
        session_policy(session)


def test_a_start_with_no_policy_file_imports_no_parser(host):
    host.seed()
    script = """
import os, sys
from deltabox.policy import confinement, environment, home, loader, reconcile, rules
project = loader.ProjectPaths.of(os.getcwd())
policy = loader.load_policy(project)
home.seed_home(project, policy)
rules.PathRules(policy, project).hidden(b"src/main.py", False)
print(*{"tomllib", "pathspec", "subprocess", "hashlib"} & set(sys.modules))
"""
    result = subprocess.run([sys.executable, "-c", script], env=host.env, capture_output=True)
    assert (result.stdout, result.stderr) == (b"\n", b"")


def test_options_take_path_objects_and_one_value_for_a_list(host):
    host.at_home({"policy.toml": 'require = ["seccomp"]', "data/a": "", "out/a": ""})
    data, out = host.home / "data", host.home / "out"
    policy = host.load(
        file=host.home / "policy.toml", allow_read=[data], allow_write=out, allow_hosts="a.example"
    )
    assert (policy.require, policy.allow_hosts) == (("seccomp",), ("a.example",))
    assert (policy.read, policy.write) == ((str(data),), (str(out),))
