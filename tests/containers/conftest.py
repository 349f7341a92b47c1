import pytest

from tests.support import containers


@pytest.fixture
def box():
    """A box whose new sessions run in containers of root's podman."""
    with containers.rootful() as box:
        yield box
