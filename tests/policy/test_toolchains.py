import os

import pytest

from deltabox.policy.host import within_any
from deltabox.policy.toolchains import Toolchains
from tests.support.trees import write_files

PYTHON = {"py/bin/python3": "", "py/lib/python3.12/os.py": "", "py/notes.txt": ""}


def readable(host, files, path, **env):
    """Which of the home's `files` a session can read."""
    host.at_home(files)
    entries = ":".join(os.path.join(host.home, entry) for entry in path)
    found = Toolchains(host.project, {"HOME": str(host.home), "PATH": entries, **env})
    return {name for name in files if within_any(f"{host.home}/{name}", found.paths)}


def link(at, target):
    at.parent.mkdir(parents=True, exist_ok=True)
    at.symlink_to(target)


def test_toolchains_come_without_their_neighbours(host):
    wanted = {
        *(".cargo/bin/rustup", ".rustup/toolchains/x/bin/rustc", ".pyenv/shims/python"),
        *(".pyenv/versions/3/bin/python", ".nvm/versions/node/v2/bin/node", "bin/tool"),
        *(".nvm/versions/node/v2/lib/node_modules/npm/x.js", ".local/bin/x", ".local/lib/x"),
    }
    others = {".cargo/credentials.toml", ".local/share/keyrings/k", ".ssh/id", "share/x", "lib/x"}
    path = [".cargo/bin", ".pyenv/shims", ".nvm/versions/node/v2/bin", ".local/bin", "bin"]
    assert readable(host, dict.fromkeys(wanted | others, ""), path) == wanted


def test_a_version_manager_is_told_where_its_real_directory_is(host):
    host.at_home({".pyenv/shims/python": "", ".cargo/bin/rustup": ""})
    host.env["PATH"] = f"{host.home}/.pyenv/shims:{host.home}/.cargo/bin"
    assert dict(host.load().toolchain_env) == {
        "PYENV_ROOT": f"{host.home}/.pyenv",
        "RUSTUP_HOME": f"{host.home}/.rustup",
    }


def test_the_home_or_a_place_above_it_on_path_opens_nothing(host):
    link(host.home / "tools", host.home)
    assert readable(host, {".ssh/id": ""}, ["", "..", "/", "tools"]) == set()


def test_a_link_on_path_brings_its_virtual_environment_and_base_interpreter(host):
    venv = ".local/share/pipx/venvs/tool"
    files = {f"{venv}/bin/tool": "", f"{venv}/pyvenv.cfg": f"home = {host.home}/py/bin\n", **PYTHON}
    host.at_home(files)
    (host.home / venv / "bin/tool").chmod(0o755)
    link(host.home / ".local/bin/tool", host.home / venv / "bin/tool")
    assert readable(host, files, [".local/bin"]) == files.keys() - {"py/notes.txt"}


def test_the_projects_venv_brings_its_base_interpreter(host):
    host.box.write({".venv/pyvenv.cfg": f"home = {host.home}/py/bin\n"})
    assert readable(host, PYTHON, []) == PYTHON.keys() - {"py/notes.txt"}


def test_a_repository_cannot_point_the_search_at_private_files(host):
    private = {"work/bin/deploy": "", "work/lib/secret": ""}
    host.at_home(private)
    project = host.box.project
    host.box.write(
        {
            ".venv/pyvenv.cfg": f"home = {host.home}/work/bin\nhome = {project}/fake/bin\n",
            "fake/lib/python3.12/os.py": "",
        }
    )
    link(project / "fake/share", host.home / "work")
    link(project / "node_modules/.bin", host.home / "work/bin")
    link(project / "bin/deploy", host.home / "work/bin/deploy")
    assert readable(host, private, [project / "node_modules/.bin", project / "bin"]) == set()


def test_a_ca_bundle_named_by_a_variable_is_readable(host):
    files = {"my certs/ca.pem": "", "my certs/client.key": ""}
    bundle = f"{host.home}/my certs/ca.pem"
    assert readable(host, files, [], SSL_CERT_FILE=bundle) == {"my certs/ca.pem"}


@pytest.mark.parametrize("place", ["state/projects/x/home/default", "another-clone"])
def test_a_made_up_interpreter_does_not_open_what_its_links_lead_to(host, place):
    fake = host.root / place
    write_files(fake, {"lib/python3.12/os.py": ""})
    link(fake / "share", host.home / ".ssh")
    host.box.write({".venv/pyvenv.cfg": f"home = {fake}/bin\n"})
    assert readable(host, {".ssh/id": ""}, []) == set()
