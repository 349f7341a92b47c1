import signal

import pytest
from hypothesis import HealthCheck, settings

from tests.support.box import Box
from tests.support.facilities import require_view

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=HealthCheck
)
settings.load_profile("seeded")

# A shell starts a background job with these ignored, and every command under test would inherit it.
signal.signal(signal.SIGINT, signal.default_int_handler)
for number in (signal.SIGQUIT, signal.SIGHUP, signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU):
    signal.signal(number, signal.SIG_DFL)


@pytest.fixture
def box():
    """A made-up home, project and state directory, and the real command."""
    with Box() as box:
        yield box


@pytest.fixture
def user_box():
    """The same, with commands run by an ordinary user even if the tests run as root."""
    with Box(ordinary_user=True) as box:
        yield box


@pytest.fixture(params=["fuse", "clone"])
def view(request):
    """Each view that keeps a session private, for `--view` or `box.view`."""
    require_view(request.param)
    return request.param
