"""One view over a made-up project and the real publish log, with no session around it."""

import os
import subprocess
from pathlib import Path

from deltabox.state.layout import ProjectPaths
from deltabox.store.log import Log, Step
from deltabox.store.stage import Staging
from deltabox.store.transaction import publishing
from deltabox_fs.content import digested
from deltabox_fs.kinds import backend
from deltabox_fs.version import Kind, Version, open_version
from deltabox_fs.view import Settle, ViewConfig
from tests.support.trees import tree, write_files

DIRECTORY = Version(Kind.DIRECTORY, 0o755)
GIT = {".git/HEAD": "ref: refs/heads/main\n", ".git/refs/heads/main": "1", ".git/objects/aa/1": "1"}


class SecretRules:
    """Hides `.env` and `vault/`."""

    names = (b".env", b"vault", b".deltabox-stage-*")
    restricts_writes = False

    def hidden(self, path, is_dir):
        name = os.path.basename(path)
        return name == (b"vault" if is_dir else b".env") or name.startswith(b".deltabox-stage-")

    def read_only(self, path, is_dir):
        return False

    def asked_for(self, path):
        pass


def content(version):
    """A file's text, "-> target" for a symlink, else the kind."""
    if version is None:
        return None
    if version.kind is Kind.FILE:
        with open_version(version) as file:
            return file.read().decode()
    return f"-> {version.target.decode()}" if version.target else version.kind.value


def summary(changes):
    """`{path: (base, now)}` of the changes that are more than a touch."""
    rows = {}
    for path, base, now, *_ in changes:
        before, after = content(base), content(now)
        if before != after or (base and now and not now.target and base.mode != now.mode):
            rows[os.fsdecode(path)] = before, after
    return rows


def shell(script, cwd, **env):
    done = subprocess.run(
        ["sh", "-ec", f"umask 022\n{script}"],
        cwd=cwd,
        env={"PATH": os.environ["PATH"], **env},
        capture_output=True,
        text=True,
        timeout=60,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


class Rig:
    """Scripts find the outside root, if there is one, in $OUTSIDE."""

    def __init__(self, root, kind, directory="view"):
        self.root, self.kind = Path(root).resolve(), kind
        self.project, self.outside = self.root / "project", self.root / "outside.git"
        self.target = self.project  # which is the source
        self.directory = self.root / directory
        self.backend = backend(kind)
        self.paths = ProjectPaths.of(str(self.project), str(self.root / "state"))
        self.project.mkdir(exist_ok=True)
        os.makedirs(self.paths.directory, exist_ok=True)
        self.log = Log(self.paths)
        self.view = None
        self._forks = []

    @property
    def config(self):
        roots = (bytes(self.outside),) if self.outside.exists() else ()
        return ViewConfig(
            bytes(self.project),
            bytes(self.target),
            roots,
            bytes(self.directory),
            self.log,
            SecretRules(),
        )

    def start(self, files=(), script=None, *, baseline=None):
        write_files(self.project, dict(files))
        if script:
            self.host(script)
        self.backend.create(self.config, self.log.head if baseline is None else baseline)
        return self.reopen()

    def reopen(self):
        self.close()
        self.view = self.backend.open(self.config)
        return self.view

    def close(self):
        for fork in self._forks:
            fork.close()
        if self.view is not None:
            self.view.close()

    def fork(self):
        fork = type(self)(self.root, self.kind, f"{self.directory.name}-{len(self._forks)}")
        self.view.fork(bytes(fork.directory))
        fork.reopen()
        self._forks.append(fork)
        return fork

    def trees(self):
        """Where a command that starts now finds each root."""
        return [Path(os.fsdecode(at)) for at in self.backend.trees(self.config).values()]

    def sh(self, script):
        trees = self.trees()
        return shell(script, trees[0], OUTSIDE=str(trees[-1]))

    def host(self, script):
        return shell(script, self.project, OUTSIDE=str(self.outside))

    def tree(self):
        return tree(self.trees()[0], skip=())

    def pending(self):
        return summary(self.view.changes())

    def change(self, path):
        return next(change for change in self.view.changes() if change.path == path)

    def text(self, path, **options):
        return content(self.view.look(path, **options))

    def file(self, text, mode=0o644):
        source = self.root / f"source-{os.urandom(4).hex()}"
        source.write_text(text)
        return Version(Kind.FILE, mode, len(text), 10**18, source=bytes(source))

    def publish(self, afters):
        """Publish `{path: text, Version or None}` as a sibling would."""
        with Staging(self.paths) as staging, publishing(self.paths) as held:
            steps = []
            for path, after in afters.items():
                before = held.tree.look(os.fsencode(path), digest=True)
                version = self.file(after) if isinstance(after, str) else after
                steps.append(Step(os.fsencode(path), before, version))
            return held.publish(steps, staging, session="sibling", session_id="1").seq

    def land(self, changes):
        """Publish these changes. Returns the edits that tell the view so."""
        if self.backend.private:
            self.publish({change.path: change.now for change in changes})
        return [Settle(c.path, self.in_project(c.path), c.token) for c in changes]

    def commit(self):
        edits = self.land(self.view.changes(seal=True))
        return self.view.update(edits, baseline=self.log.head)

    def sync(self):
        return self.view.update([], baseline=self.log.head)

    def in_project(self, path):
        where = os.path.join(bytes(self.project), path)
        if not os.path.lexists(where):
            return None
        target = os.readlink(where) if os.path.islink(where) else None
        return digested(Version.of(os.lstat(where), where, target))
