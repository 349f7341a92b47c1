import os

import pytest

from deltabox.policy.home import seed_home
from deltabox.policy.loader import load_policy
from deltabox.policy.model import PolicyOptions, save_policy
from deltabox.policy.rules import PathRules
from deltabox.state.layout import ProjectPaths
from tests.support.trees import write_files


class Host:
    """A box's made-up home and project, with the policy's functions called in this process."""

    def __init__(self, box):
        self.box, self.home, self.root = box, box.home, box.root
        self.env = {**box.env, "PATH": os.defpath + ":" + os.environ["PATH"]}
        self.project = ProjectPaths.of(str(box.project), str(box.state))

    def at_home(self, files):
        write_files(self.home, files)

    def own_policy(self, text):
        self.at_home({".config/deltabox/policy.toml": text})

    def load(self, text=None, *, command=(), **options):
        if text is not None:
            write_files(self.root, {"named.toml": text})
            options["file"] = str(self.root / "named.toml")
        return load_policy(
            self.project, PolicyOptions(**options), command=command, environ=self.env
        )

    def rules(self, text=None, **options):
        return PathRules(self.load(text, **options), self.project)

    def seed(self, *profiles):
        return self.root / seed_home(self.project, self.load(profiles=profiles), self.env)

    def session(self, policy):
        session = self.project.session("s")
        os.makedirs(session.directory, exist_ok=True)
        save_policy(session, policy)
        return session


@pytest.fixture
def host(box, monkeypatch):
    monkeypatch.chdir(box.project)
    return Host(box)
