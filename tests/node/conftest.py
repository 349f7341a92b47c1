import pytest

from tests.support import node


@pytest.fixture(scope="session")
def installed(tmp_path_factory):
    return node.installed(tmp_path_factory)
