"""`init`: a first deltabox.toml, from the files at the top of a project."""

import json
import os
import re
from contextlib import suppress

from deltabox.errors import UsageError
from deltabox.policy.host import read_regular
from deltabox.policy.landing import PROJECT_FILE, SHIPPED
from deltabox.sdk.failures import explaining
from deltabox.session.project_root import require_directory
from deltabox_fs.git.directories import git_dirs

_MAX_READ_BYTES = 1 << 20
_NODE_RUNNERS = {"pnpm-lock.yaml": "pnpm", "yarn.lock": "yarn", "bun.lock": "bun run"}
_PYTHON_RUNNERS = {"uv.lock": "uv run", "poetry.lock": "poetry run", ".venv": ".venv/bin/python -m"}
_TEST_COMMANDS = {
    "Cargo.toml": "cargo test",
    "go.mod": "go test ./...",
    "pom.xml": "mvn test",
    "gradlew": "./gradlew test",
}

_TEMPLATE = """\
# How `deltabox commit` lands work in this project.

[commit]
# Only what passes this lands. It runs confined, on the merged result. To skip it: --no-gate
{gate}
# Replay a session's git commits on the branch's tip. To skip that: --no-rebase
{rebase}

# When generated files conflict, a script makes them again.{built_in}
# [regenerate.client]
# paths = ["src/client/"]
# script = "make client"
"""


def write_project_file(root: str) -> tuple[str, str | None]:
    """Returns the new file's path, and the gate in it."""
    path = os.path.join(root, PROJECT_FILE)
    with explaining():
        require_directory(root)
        present = set(os.listdir(root))
        gate = _gate(root, present)
        rules = [rule for rule in SHIPPED if rule.lock_file in present]
        text = _TEMPLATE.format(
            gate=f'gate = "{gate}"' if gate else '# gate = "make test"',
            rebase="rebase = true" if git_dirs(os.fsencode(root)) else "# rebase = true",
            built_in="".join(f"\n# Built in for {r.lock_file}: {r.script}" for r in rules),
        )
        try:
            with open(path, "x") as file:
                file.write(text)
        except FileExistsError:
            raise UsageError(f"{path} already exists", "Edit it, or remove it first.") from None
    return path, gate


def _gate(root: str, present: set[str]) -> str | None:
    def text(*names: str) -> bytes:
        paths = (os.path.join(root, name) for name in names if name in present)
        return b"\n".join(read_regular(path, _MAX_READ_BYTES) or b"" for path in paths)

    def runner(known: dict[str, str], usual: str) -> str:
        return next((words for name, words in known.items() if name in present), usual)

    if target := re.search(
        rb"(?m)^(test|check) *:(?!=)", text("GNUmakefile", "makefile", "Makefile")
    ):
        return f"make {target[1].decode()}"
    gates = [command for name, command in _TEST_COMMANDS.items() if name in present]
    with suppress(ValueError, LookupError, TypeError, RecursionError):
        if "no test specified" not in json.loads(text("package.json"))["scripts"]["test"]:
            gates.append(f"{runner(_NODE_RUNNERS, 'npm')} test")
    settings = text(
        "pyproject.toml", "setup.cfg", "tox.ini", "requirements.txt", "requirements-dev.txt"
    )
    if b"pytest" in settings or present & {"pytest.ini", "conftest.py"}:
        gates.append(f"{runner(_PYTHON_RUNNERS, 'python3 -m')} pytest")
    return " && ".join(gates) or None
