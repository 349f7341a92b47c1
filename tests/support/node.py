"""The npm packages as a user gets them: packed, and installed outside the checkout."""

import fcntl
import shutil
import subprocess

from release.bundle import CHECKOUT
from tests.support.facilities import require, require_program

WORKSPACE = CHECKOUT / "node"
# Mastra is the workspace's copy, so that these installs need no registry.
_OFFLINE = ("--offline", "--legacy-peer-deps", "--no-audit", "--no-fund")


def npm(*arguments, cwd):
    argv = [require_program("npm"), *arguments]
    done = subprocess.run(argv, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def install(*arguments, cwd):
    npm("install", *_OFFLINE, "--cache", cwd / ".npm", *arguments, cwd=cwd)


def installed(tmp_path_factory):
    """A project with the tarballs, which it has installed. All of a run's workers share it."""
    top = tmp_path_factory.getbasetemp()
    top = top.parent if top.name.startswith("popen-") else top
    project = top / "node-project"
    require((WORKSPACE / "node_modules").is_dir(), "npm ci in node/")
    with open(top / "node.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (project / "node_modules").exists():
            project.mkdir(exist_ok=True)
            (project / "package.json").write_text('{"type": "module"}')
            npm("pack", "--workspaces", "--pack-destination", project, cwd=WORKSPACE)
            install(*project.glob("*.tgz"), cwd=project)
            (project / "node_modules/@mastra").symlink_to(WORKSPACE / "node_modules/@mastra")
            for tests in WORKSPACE.glob("*/test"):
                shutil.copytree(tests, project / tests.relative_to(WORKSPACE))
    return project
