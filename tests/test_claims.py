import itertools
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from fnmatch import fnmatchcase

import pytest
from hypothesis import given
from hypothesis import strategies as st

from deltabox.claims import _live, claim_paths, normalised, overlap, split_patterns
from deltabox.errors import BusyError, UsageError
from deltabox.state.layout import ProjectPaths


def live_claims(project):
    return _live(project.file("claims"))


@pytest.fixture
def project(tmp_path):
    return ProjectPaths.of(str(tmp_path / "project"), str(tmp_path / "state"))


@pytest.fixture
def queue(project):
    """Ask for a claim in another thread, and return once it waits. It is let go when granted."""
    with ThreadPoolExecutor(4) as pool:

        def ask(patterns, owner, granted=lambda: None):
            waiting = threading.Event()

            def take():
                options = {"owner": owner, "wait": 60, "on_wait": lambda _: waiting.set()}
                with claim_paths(project, patterns, **options):
                    granted()

            future = pool.submit(take)
            assert waiting.wait(60)
            return future

        yield ask


def test_an_overlap_is_refused_with_the_owners_name_and_claims_nothing(project):
    with claim_paths(project, ["src/**"], owner="first"):
        with pytest.raises(BusyError, match=r"src/a\.py: first .* holds src/\*\*"):
            claim_paths(project, ["docs", "src/a.py"], wait=0.01).__enter__()
        with claim_paths(project, ["docs"], owner="second"):
            assert [claim.owner for claim in live_claims(project)] == ["first", "second"]
    assert live_claims(project) == []


def test_waiters_are_served_in_order(project, queue):
    order = []
    with claim_paths(project, ["src/a.py"]):
        wide = queue(["src"], "wide", lambda: order.append("wide"))
        narrow = queue(["src/b.py"], "narrow", lambda: order.append("narrow"))
    wide.result(), narrow.result()
    assert order == ["wide", "narrow"]


def test_a_holder_is_not_queued_behind_those_who_wait_for_it(project, queue):
    with claim_paths(project, ["src/a.py"], owner="one"):
        wide = queue(["src"], "wide")
        with claim_paths(project, ["src/b.py"], owner="one") as claim:
            assert claim.held
    wide.result()


def test_the_waiter_that_closes_a_cycle_is_refused_and_the_rest_go_on(project, queue):
    with claim_paths(project, ["a"], owner="A"):
        with claim_paths(project, ["b"], owner="B"), claim_paths(project, ["c"], owner="C"):
            waiters = [queue(["b"], "A"), queue(["c"], "B")]
            with pytest.raises(BusyError, match="C waits for A waits for B waits for C"):
                claim_paths(project, ["a"], owner="C", wait=60).__enter__()
        for waiter in waiters:
            waiter.result()


def test_one_owners_parallel_runs_take_turns_but_a_thread_cannot_wait_for_itself(project, queue):
    with claim_paths(project, ["a"], owner="bot"):
        with pytest.raises(BusyError, match="never end"):
            claim_paths(project, ["a"], owner="bot", wait=60).__enter__()
        other = queue(["a"], "bot")
    other.result()


def test_a_claim_lapses_after_its_time(project, monkeypatch):
    with claim_paths(project, ["a"], ttl=1800):
        with pytest.raises(BusyError, match="more at most"):
            claim_paths(project, ["a"]).__enter__()
        later = time.time() + 1801
        monkeypatch.setattr(time, "time", lambda: later)
        with claim_paths(project, ["a"], owner="next"):
            assert [claim.owner for claim in live_claims(project)] == ["next"]


def test_a_dead_owners_claim_lapses_even_if_its_forked_child_lives(project):
    script = f"""
import os, sys
from deltabox.claims import claim_paths
from deltabox.state.layout import ProjectPaths
with claim_paths({project!r}, ["a"], owner="doomed"):
    if os.fork() == 0:
        print(flush=True)
    sys.stdin.read()
"""
    with subprocess.Popen([sys.executable, "-c", script], stdin=-1, stdout=-1) as holder:
        holder.stdout.readline()
        assert [claim.owner for claim in live_claims(project)] == ["doomed"]
        holder.kill()
        holder.wait()
        with claim_paths(project, ["a"]) as claim:
            assert live_claims(project) == [claim]


def test_racing_claims_exclude_each_other(project, tmp_path):
    counter = tmp_path / "counter"
    counter.write_text("0")

    def add_one(_):
        with claim_paths(project, ["counter"], wait=60):
            counter.write_text(str(int(counter.read_text()) + 1))

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(add_one, range(24)))
    assert counter.read_text() == "24"


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ("src/**", "src/a/b.py", True),
        ("src", "./src/a.py", True),
        ("packages/*", "packages/api/a.py", True),
        ("**/*.py", "docs/**", True),
        ("src/a*.py", "src/*b.py", True),
        ("src/[a-c].py", "src/b.py", True),
        (".", "anything.txt", True),
        ("src/**", "docs/**", False),
        ("src", "src2", False),
        ("**/*.py", "**/*.md", False),
        ("*.py", "src/a.py", False),
        ("src/[!b].py", "src/b.py", False),
        ("Makefile", "**/*.py", False),
    ],
)
def test_patterns_overlap_if_one_path_can_match_both(tmp_path, first, second, expected):
    (tmp_path / "Makefile").touch()
    first, second = (normalised(pattern, str(tmp_path)) for pattern in (first, second))
    assert overlap(first, second) == overlap(second, first) == expected


_NAMES = ["".join(name) for size in range(7) for name in itertools.product("ab", repeat=size)]
_GLOB = st.text("ab*?", min_size=1, max_size=3).filter(lambda glob: glob != "**")


@given(_GLOB, _GLOB)
def test_overlap_agrees_with_trying_every_name(first, second):
    both = any(fnmatchcase(name, first) and fnmatchcase(name, second) for name in _NAMES)
    assert overlap(first, second) == both


@pytest.mark.parametrize("text", ["", " , ", "src/{a,b}", "../x", "/etc", "!src", "a" * 600])
def test_a_pattern_that_would_claim_nothing_is_refused(text):
    with pytest.raises(UsageError):
        [normalised(pattern, "/made-up") for pattern in split_patterns(text)]
