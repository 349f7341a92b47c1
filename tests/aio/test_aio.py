import asyncio
import inspect
import threading

import anyio
import pytest

import deltabox
from deltabox import aio
from deltabox.aio._threads import Call


@pytest.fixture(params=["asyncio", "trio"])
def run(request):
    return lambda main: anyio.run(main, backend=request.param)


@pytest.mark.parametrize("name", ["Project", "Session", "Files", "Process", "ReviewScope"])
def test_each_class_has_what_its_blocking_twin_has(name):
    ours, theirs = getattr(aio, name), getattr(deltabox, name)
    public = {each for each in vars(theirs) if each[0] != "_"} - {"attach"}
    assert {each for each in vars(ours) if each[0] != "_"} == public
    for each in filter(lambda each: callable(getattr(theirs, each)), public):
        parameters = [inspect.signature(getattr(kind, each)).parameters for kind in (ours, theirs)]
        assert list(parameters[0]) == list(parameters[1])


def test_a_task_from_start_to_commit(box, project, run):
    async def main():
        async with await aio.Project(project.root).create() as session:
            await session.files.write("in", "abc")
            async with await session.begin() as scope, session.project.claim("src/**"):
                assert (await session.exec("tr a-z A-Z < in > out")).ok
                assert [change.path for change in (await scope.diff()).changes] == ["out"]
            with pytest.raises(deltabox.NotFoundError):
                await session.files.read("absent")
            await session.land(gate="test -f out")
        async for event in session.project.follow(after=0):
            if event.kind == "commit":
                return event.paths, await session.project.sessions()

    assert run(main) == (("in", "out"), [])
    assert box.read("out") == "ABC"


def test_output_comes_to_the_task_and_may_be_awaited(session, run):
    seen = []

    async def on_output(stream, data):
        await anyio.sleep(0)
        seen.append((threading.current_thread(), data))

    result = run(lambda: aio.Session(session).exec("seq 50000", on_output=on_output))
    assert b"".join(data for _, data in seen) == result.stdout
    assert {thread for thread, _ in seen} == {threading.current_thread()}


def test_an_error_in_on_output_ends_the_command(session, run):
    with pytest.raises(ZeroDivisionError):
        run(lambda: aio.Session(session).exec("yes", on_output=lambda *_: 1 / 0))
    assert session.status().running == ()


@pytest.mark.parametrize("call", ["exec", "land", "swarm"])
def test_cancelling_ends_the_commands_before_it_returns(project, session, run, call):
    session.files.write("pending", "")
    script = "echo up; sleep 600"
    arguments = {"exec": {"command": script}, "land": {"gate": script}}.get(
        call, {"command": script, "n": 2}
    )

    async def main():
        with anyio.CancelScope() as scope:
            await getattr(aio.Session(session), call)(
                **arguments, on_output=lambda *_: scope.cancel()
            )
        return scope.cancelled_caught

    assert run(main)
    assert [(each.name, each.status().running) for each in project.sessions()] == [("work", ())]
    assert project.log() == []


def test_anyio_does_not_spin_while_a_cancelled_call_cleans_up():
    scope, cleaned = None, threading.Event()

    async def call():
        nonlocal scope
        with anyio.CancelScope() as scope:
            await Call().run(cleaned.wait, cleans_up=True)

    async def main():
        task = asyncio.create_task(call())
        for turn in range(100):
            await asyncio.sleep(0)
            if turn == 0:
                scope.cancel()
        requests = task.cancelling()
        cleaned.set()
        await task
        return requests

    assert asyncio.run(main()) == 1 and scope.cancelled_caught


def test_a_cancelled_block_still_cleans_up(project, run):
    async def main():
        with anyio.CancelScope() as scope:
            async with await aio.Project(project.root).create() as session:
                process = await session.spawn("sleep 600")
                with anyio.move_on_after(0.01):
                    await process.wait()
                assert process.poll() is None
                scope.cancel()
                await session.files.write("never", "")

    run(main)
    assert project.sessions() == []


def test_asyncios_own_timeout_ends_the_command(session):
    async def main():
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(aio.Session(session).exec("sleep 600"), 0.2)

    asyncio.run(main())
    assert session.status().running == ()


def test_each_form_leads_to_the_other(session):
    assert aio.Session(session).blocking is session
    assert aio.Session(session).project.blocking is session.project


def test_many_long_commands_starve_no_other_call(session):
    async def main():
        twin, started = aio.Session(session), asyncio.Queue()
        tasks = [
            asyncio.create_task(twin.exec("echo; sleep 600", on_output=lambda *_: started.put(1)))
            for _ in range(45)
        ]
        for _ in tasks:
            await started.get()
        return len((await twin.status()).running)

    assert asyncio.run(main()) == 45
    assert session.status().running == ()
