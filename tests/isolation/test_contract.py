"""What every sandbox does, through its interface and the real launcher."""

import inspect
import os
import shutil
import signal
import socket
import sys
import uuid
from contextlib import asynccontextmanager, closing
from functools import wraps

import pytest
import trio

from deltabox.client import wire
from deltabox.client.launcher import start_runner
from deltabox.client.wire import Ending
from deltabox.helper.commands import Peer
from deltabox_isolation import factory
from deltabox_isolation.confinement import Bind, Confinement, ContainerOptions, Limits, Network
from deltabox_isolation.container.record import Container, Record
from deltabox_isolation.container.sandbox import ContainerSandbox
from deltabox_isolation.errors import IsolationError
from deltabox_isolation.process import Command
from deltabox_isolation.sandbox import Sandbox
from tests.support import containers
from tests.support.background import PATIENCE, process_states, wait_until
from tests.support.facilities import linux_only
from tests.support.trees import write_files

# Each kind that this platform has, and what it takes besides a confinement.
if sys.platform == "linux":
    ABI = factory.kernel_abi()
    KINDS = {factory.NamespaceSandbox: (ABI,), factory.InPlaceSandbox: (ABI, "by the test")}
    KINDS[ContainerSandbox] = ()
else:
    KINDS = {factory.SeatbeltSandbox: ()}


class Site:
    """A made-up project, a view of it, and a file that no command is given."""

    def __init__(self, kind, root):
        self.kind, self.root, self.project = kind, root, str(root / "project")
        write_files(root, {"project/file": "real", "view/file": "view", "secret": "made up"})
        (root / "tmp").mkdir()
        self.container, self.python = None, sys.executable

    def open(self, **wishes):
        root = self.root
        confinement = Confinement(
            str(root / "sandbox"),
            read=(sys.prefix, sys.base_prefix, sys.executable),
            binds=(
                Bind(str(root / "view"), self.project, view=True),
                Bind(str(root / "tmp"), "/tmp"),
            ),
            **wishes,
        )
        if self.container:
            confinement = confinement._replace(
                read=(),
                binds=(*confinement.binds, Bind(str(root / "home"), "/home/me")),
                container=ContainerOptions(self.container.path, "/home/me"),
            )
        return self.kind(confinement, *KINDS[self.kind]).open()

    def use_a_container(self):
        (self.root / "home").mkdir()
        locators, program = containers.store(), shutil.which("podman")
        record = Record("s", "podman", program, locators, containers.IMAGE, {})
        self.container = Container(str(self.root / f"{uuid.uuid4().hex}.json"), record)
        self.container.save()
        self.python = "python3"

    @asynccontextmanager
    async def built(self, **wishes):
        with closing(self.open(**wishes)) as self.sandbox:
            await self.sandbox.build()
            async with trio.open_nursery() as nursery:
                nursery.start_soon(self.sandbox.serve)
                yield self.sandbox
                nursery.cancel_scope.cancel()

    @asynccontextmanager
    async def spawn(self, *argv, env=()):
        """Yields the process and its output. On leaving, it has ended as `self.outcome` says."""
        sandbox = self.sandbox
        environment = sandbox.environment({"PATH": os.defpath, **dict(env)})
        directory = sandbox.locate(self.project)
        command = Command("id", b"", directory, wire.join(argv), wire.join_environment(environment))
        (helper, client), (channel, runners) = socket.socketpair(), socket.socketpair()
        reading, writing = os.pipe()

        def act_as_client():
            with client, runners, open(writing), open(os.devnull) as nothing:
                grant = wire.receive(client)
                runner = start_runner(runners, foreground=False)
                fds = [nothing.fileno(), writing, writing, client.fileno()]
                wire.send(channel, "run", "background", 0, fds=fds)
                wire.send(channel, grant.kind, *grant.fields, fds=grant.fds)
                wire.close_all(grant.fds)
            runner.wait()

        async def wait():
            with helper:
                self.outcome = await process.wait()

        with channel, closing(trio.lowlevel.FdStream(reading)) as output:
            process = sandbox.spawn(command, Peer(helper))
            async with trio.open_nursery() as nursery:
                nursery.start_soon(wait)
                nursery.start_soon(trio.to_thread.run_sync, act_as_client)
                yield process, output

    async def run(self, *argv, **options):
        async with self.spawn(*argv, **options) as (_, output):
            text = b"".join([data async for data in output]).decode()
        return self.outcome[0], text

    async def sh(self, script, *arguments, **options):
        return await self.run("sh", "-ec", script, "sh", *map(str, arguments), **options)


@pytest.fixture(params=KINDS, ids=lambda kind: kind.__name__)
def site(request, tmp_path):
    site = Site(request.param, tmp_path.resolve())
    if request.param is ContainerSandbox:
        site.use_a_container()
    yield site
    if site.container:
        Container.load(site.container.path).remove()


def in_trio(test):
    @wraps(test)
    def run(**fixtures):
        async def limited():
            with trio.fail_after(PATIENCE):
                await test(**fixtures)

        trio.run(limited)

    return run


def gaps_of(sandbox):
    return {gap.id for gap in sandbox.gaps}


def test_every_kind_that_can_be_chosen_is_tested():
    classes = [each for each in vars(factory).values() if inspect.isclass(each)]
    chosen = {each for each in classes if issubclass(each, Sandbox)}
    assert chosen - {Sandbox} == KINDS.keys() - {ContainerSandbox}  # which is imported late


@in_trio
async def test_the_view_is_where_the_sandbox_says_and_nothing_else_is_reached(site):
    async with site.built() as sandbox:
        at = sandbox.locate(site.project)
        assert (at == site.project) == sandbox.own_root == ("namespaces" not in gaps_of(sandbox))
        assert await site.sh("pwd -P; cat file; echo > new") == (0, f"{at}\nview")
        assert await site.sh('echo > "$1"', sandbox.locate("/tmp/new")) == (0, "")
        assert (await site.sh('cat "$1"', site.root / "secret"))[0] == 1
        assert (await site.sh('grep real "$1/file"', site.project))[0] != 0
        await site.sh('echo changed > "$1"', site.root / "secret")
    made = {path.parent.name for path in site.root.glob("*/new")}
    assert made == {"view", "tmp"} and (site.root / "secret").read_text() == "made up"


@in_trio
async def test_waiting_gives_the_status_that_a_shell_would(site):
    async with site.built():
        assert await site.sh("exit 7") == (7, "")
        assert site.outcome == (7, Ending.ENDED_ITSELF)
        assert (await site.sh("kill -KILL $$"))[0] == 128 + signal.SIGKILL
        assert (await site.run("no-such-program"))[0] == 127


@pytest.mark.parametrize(
    ("name", "ending"), [("cancel", Ending.CANCELLED), ("stop", Ending.SESSION_STOPPED)]
)
@in_trio
async def test_a_signal_to_end_reaches_all_that_the_command_started(site, name, ending):
    async with site.built(), site.spawn("sh", "-c", "sleep 999 & echo; wait") as (process, output):
        assert await output.receive_some()
        await process.signal(name).wait()
        assert site.outcome[1] == ending
        assert await output.receive_some() == b""


@in_trio
async def test_a_pause_and_a_resume_have_taken_effect_when_they_say_so(site):
    marker = uuid.uuid4().hex
    script = "(sleep 999; :) & echo; wait"
    async with site.built(), site.spawn("sh", "-c", script, marker) as (process, output):
        assert await output.receive_some()
        await process.signal("pause").wait()
        paused = process_states(marker)
        await process.signal("resume").wait()
        resumed = process_states(marker)
        process.signal("cancel")
    assert paused == {"T"} and resumed and "T" not in resumed


@linux_only
@in_trio
async def test_a_pause_stops_a_process_that_is_waiting_for_its_child_to_exec(site):
    marker, first, second = uuid.uuid4().hex, site.root / "view/first", site.root / "view/second"
    os.mkfifo(first)
    os.mkfifo(second)
    program = """if True:
        import os
        gates = [(os.POSIX_SPAWN_OPEN, 0, name, os.O_RDONLY, 0) for name in ("first", "second")]
        os.posix_spawnp("sleep", ["sleep", "999"], os.environ, file_actions=gates)
    """
    argv = "sh", "-c", '"$@"; :', "sh", site.python, "-c", program, marker
    async with site.built(), site.spawn(*argv) as (process, _):
        await trio.Path(first).write_bytes(b"")  # the child now waits at the second
        pausing = process.signal("pause")
        await trio.to_thread.run_sync(wait_until, lambda: "T" in process_states(marker))
        with open(second, "r+b", buffering=0):  # once the shell has stopped
            await pausing.wait()
        paused = process_states(marker)
        process.signal("cancel")
    assert paused == {"T"}


@in_trio
async def test_a_signal_waits_behind_a_command_too_large_to_send_at_once(site):
    large = {f"V{number}": "x" * 100_000 for number in range(6)}
    async with site.built(), site.spawn("sleep", "999", env=large) as (process, _):
        process.signal("cancel")
    assert site.outcome[1] == Ending.CANCELLED


@in_trio
async def test_a_restricted_network_has_its_own_loopback_or_names_the_gap(site):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        code = f"import socket; socket.create_server({taken.getsockname()})"
        for mode in ("open", "none"):
            async with site.built(network=Network(mode)) as sandbox:
                status, _ = await site.run(site.python, "-ISc", code)
            assert (status == 0) == sandbox.own_loopback
    assert sandbox.own_loopback == ("loopback" not in gaps_of(sandbox))


@in_trio
async def test_an_allowlist_sets_the_proxy_and_keeps_the_callers_options(site):
    async with site.built(network=Network("allowlist")):
        script = 'echo "$https_proxy $NODE_OPTIONS"'
        _, text = await site.sh(script, env={"https_proxy": "other", "NODE_OPTIONS": "--own"})
    assert text.startswith("http://127.0.0.1:") and text.endswith('.cjs" --own\n')


def test_a_protection_can_be_required_unless_it_is_a_gap(site):
    limits = Limits(max_processes=100)
    with closing(site.open(limits=limits)) as sandbox:
        gaps = gaps_of(sandbox)
    site.open(limits=limits, require=tuple({"namespaces", "signals"} - gaps)).close()
    for gap in gaps:
        with pytest.raises(IsolationError, match=f"lacks: {gap}"):
            site.open(limits=limits, require=(gap,))


@in_trio
async def test_closing_leaves_nothing_on_the_host(site):
    def links():
        names = [f"/tmp/{name}" for name in os.listdir("/tmp") if name.startswith("deltabox-")]
        return [name for name in names if os.path.realpath(name) == str(site.root / "tmp")]

    descriptors = os.listdir("/dev/fd")
    async with site.built(network=Network("allowlist")) as sandbox:
        assert sandbox.visible_to_host or not links()
    assert not links() and os.listdir("/dev/fd") == descriptors
