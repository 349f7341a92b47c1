"""Numbers that make no sense are refused before anything runs."""

import math

import pytest

from deltabox import UsageError

NEVER = (-1, math.nan)


def claim(project, **terms):
    with project.claim("src", **terms):
        pass


def test_senseless_durations_counts_and_sizes_are_refused(box, project, session):
    calls = [
        (lambda n: session.exec("touch ran", timeout=n), (0, *NEVER)),
        (lambda n: session.exec("touch ran", max_output=n), NEVER),
        (lambda n: session.land(gate="true", timeout=n), (0, *NEVER)),
        (lambda n: session.land(gate="true", rounds=n), (0, 1.5, math.inf, *NEVER)),
        (lambda n: session.swarm("touch ran", n), (0, 1.5, math.inf, *NEVER)),
        (lambda n: session.swarm("touch ran", 2, timeout=n), (0, *NEVER)),
        (lambda n: session.files.upload(box.home, max_bytes=n), NEVER),
        (lambda n: project.create(ttl=n), (math.inf, *NEVER)),
        (lambda n: claim(project, ttl=n), (0, math.inf, *NEVER)),
        (lambda n: claim(project, wait=n), NEVER),
    ]
    for call, numbers in calls:
        for number in numbers:
            with pytest.raises(UsageError):
                call(number)
    assert [each.name for each in project.sessions()] == ["work"]
    assert not session.status().changed


def test_a_wait_for_a_command_may_be_endless_but_not_nan(session):
    with session.spawn("echo 123456", max_output=3.0) as process:
        with pytest.raises(UsageError):
            process.wait(math.nan)
        assert process.wait(math.inf).stdout == b"56\n"
