import sys

import pytest

collect_ignore_glob = [] if sys.platform == "linux" else ["linux/*", "network/test_sessions.py"]


@pytest.fixture
def make_world():
    from tests.isolation.world import Route, World

    made = []

    def make(**route):
        made.append(World(Route(**route)))
        return made[-1]

    yield make
    for world in made:
        world.close()


@pytest.fixture(params=["user", "root"])
def namespaced(request, make_world):
    return make_world(root=request.param == "root")


@pytest.fixture(params=["user", "root", "user, in place", "root, in place"])
def world(request, make_world):
    return make_world(root="root" in request.param, namespaces="in place" not in request.param)
