"""A made-up home, project and state directory, driven through the installed command."""

import atexit
import functools
import json
import os
import shlex
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

from tests.support.facilities import require_program
from tests.support.trees import remove_tree, tree, write_files

COMMAND = os.path.join(os.path.dirname(sys.executable), "deltabox")
ORDINARY_ID = 54321
REF_FORMAT = os.environ.get("DELTABOX_TEST_REF_FORMAT", "files")
_SHARING = threading.RLock()  # several threads may bring a box's first command
_PASSED_ON = (
    "DELTABOX_FAST_PATH",
    "DELTABOX_SERVER",
    "ASAN_OPTIONS",
    "UBSAN_OPTIONS",
    "LD_PRELOAD",
)

# Some hosts keep /dev/fuse for root. This shows an open node in a private mount namespace.
_HOLD_NAMESPACE = '[ ! -e /dev/fuse ] || mount --bind "$0" /dev/fuse; echo; read _'


def entering(holder, user, *namespaces):
    """A prefix that runs a command as `user` in the namespaces of the process `holder`."""
    enter = [
        require_program("nsenter"),
        f"--target={holder}",
        *namespaces,
        f"-S{user}",
        f"-G{user}",
    ]
    # Entering a mount namespace moves a process to its root directory.
    return ["sh", "-c", f'exec {shlex.join(enter)} env -C "$PWD" "$@"', "sh"]


@functools.cache
def _warm_servers():
    """Starting its own would be most of what a test costs, so boxes share these."""
    owner = Box(own_servers=True)
    atexit.register(owner.close)
    for _ in range(2):
        owner.run("run", "--abort", "--", "true")
    owner.run("session", "list")  # on macOS, `run` starts none
    return owner.state / "servers"


class Box:
    """`under` puts the box on a chosen filesystem. `view`, once set, applies to new sessions.

    With `own_servers`, the first command finds no state and nothing warm, as a new user's does.
    """

    def __init__(self, under=None, *, ordinary_user=False, view=None, own_servers=False):
        self.root = Path(tempfile.mkdtemp(prefix="box-", dir=under)).resolve()
        self.home, self.project, self.state = (self.root / n for n in ("home", "project", "state"))
        self.home.mkdir()
        self.project.mkdir()
        self.view = view
        write_files(
            self.home,
            {
                ".gitconfig": "[user]\nname = Test\nemail = test@example.invalid\n"
                f"[init]\ndefaultBranch = main\ndefaultRefFormat = {REF_FORMAT}\n[gc]\nauto = 0\n"
            },
        )
        self.env = {
            "HOME": str(self.home),
            "PATH": os.path.dirname(sys.executable) + os.pathsep + os.environ["PATH"],
            "LANG": "C.UTF-8",
            "DELTABOX_STATE_DIR": str(self.state),
            **{name: os.environ[name] for name in _PASSED_ON if name in os.environ},
        }
        self.flags = ()  # for every new session
        self.prefix = []  # goes before every command line
        self._spawned = []
        self._hand_over = ordinary_user and os.geteuid() == 0
        if self._hand_over:
            node = self.root / "fuse"
            os.mknod(node, 0o20666, os.makedev(10, 229))
            node.chmod(0o666)
            self._chown()
        self._own_servers = own_servers or self._hand_over

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        for process in self._spawned:
            if process.poll() is None:
                process.kill()
                process.wait()
        self.stop_helpers()
        remove_tree(self.root)

    def stop_helpers(self):
        """End this box's session helpers, and its warm servers if it has its own."""
        if (self.state / "servers").is_symlink():
            (self.state / "servers").unlink()
        state = self.env["DELTABOX_STATE_DIR"]
        if os.path.isdir(state):
            from deltabox.client.control import stop_all

            stop_all(state)

    def write(self, files):
        """Write files in the project, as a person outside deltabox would."""
        write_files(self.project, files)
        self._chown()

    def read(self, path):
        return (self.project / path).read_text()

    def tree(self):
        return tree(self.project)

    def git_project(self, files):
        self.write(files)
        self.host("git init -q && git add -A && git commit -qm initial --allow-empty")

    def host(self, script, **options):
        """Run a shell script in the project, outside deltabox, and return its output."""
        return self._complete(["sh", "-ec", script], **options).stdout

    def run(self, *arguments, **options):
        """Run deltabox. It must exit with `status`, 0 unless given (None: any)."""
        return self._complete(self.command(*arguments), **options)

    def json(self, verb, *arguments, **options):
        """Run a verb, such as "diff" or "session list", with --json."""
        return json.loads(self.run(*verb.split(), "--json", *arguments, **options).stdout)

    def sh(self, script, session="default", *flags, **options):
        """Run a shell script in a session, and return its output."""
        return self.run("run", "-s", session, *flags, "--", "sh", "-ec", script, **options).stdout

    def changes(self, session="default"):
        """`{path: kind}` of what is pending."""
        return {c["path"]: c["kind"] for c in self.json("diff", session)["changes"]}

    def spawn(self, *arguments, **options):
        """Start deltabox in the background, with pipes for its output."""
        return self._popen(self.command(*arguments), **options)

    def command(self, *arguments):
        words = [os.fspath(word) for word in arguments]
        verb = 1 if words[:1] == ["run"] else 2 if words[:2] == ["session", "start"] else 0
        if verb and self.view and "--view" not in words:
            words[verb:verb] = ["--view", self.view]
        words[verb:verb] = self.flags if verb else ()
        with _SHARING:
            self._share_servers()
        return [COMMAND, *words]

    def _share_servers(self):
        servers = self.state / "servers"
        if self._own_servers or self.prefix or os.path.lexists(servers):
            return
        number, current = self.state / "format", (_warm_servers().parent / "format").read_bytes()
        if not self.state.exists():
            self.state.mkdir(0o700)
            number.write_bytes(current)
        elif number.exists() and number.read_bytes() != current:
            return  # they would pass for an older release's
        servers.symlink_to(_warm_servers())

    def _become_ordinary(self):
        hold = [require_program("unshare"), "-m", "sh", "-ec", _HOLD_NAMESPACE, self.root / "fuse"]
        holder = subprocess.Popen(hold, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self._spawned.append(holder)
        assert holder.stdout.readline(), "could not make the test's mount namespace"
        self.prefix = entering(holder.pid, ORDINARY_ID, "--mount")

    def _popen(self, argv, *, env=None, cwd=None, text=True, **options):
        if self._hand_over and not self.prefix:
            self._become_ordinary()
        streams = {"stdin": subprocess.DEVNULL, "stdout": -1, "stderr": -1, **options}
        process = subprocess.Popen(
            [*self.prefix, *argv],
            env={**self.env, **(env or {})},
            cwd=cwd or self.project,
            errors="surrogateescape" if text else None,
            **streams,
        )
        self._spawned.append(process)
        return process

    def _complete(self, argv, *, status=0, input=None, timeout=180, **options):
        if input is not None:
            options["stdin"] = subprocess.PIPE
        process = self._popen(argv, **options)
        out, err = process.communicate(input, timeout)
        report = f"{argv} exited with {process.returncode}\n{out}\n{err}"
        assert status in (None, process.returncode), report
        return subprocess.CompletedProcess(argv, process.returncode, out, err)

    def _chown(self):
        if not self._hand_over:
            return
        for directory, _, files in os.walk(self.root):
            for path in (directory, *(os.path.join(directory, name) for name in files)):
                if os.lstat(path).st_uid == 0:
                    os.lchown(path, ORDINARY_ID, ORDINARY_ID)
