import os
import tempfile
import traceback
from contextlib import closing

import pytest

from tests.fs.rig import Rig
from tests.support.box import ORDINARY_ID
from tests.support.trees import remove_tree


@pytest.fixture
def rig(tmp_path):
    with closing(Rig(tmp_path, "clone")) as rig:
        yield rig


@pytest.fixture
def as_ordinary_user():
    """Calls a function, with a directory of its own, in a child that modes apply to."""
    root = tempfile.mkdtemp(dir="/tmp")

    def call(function):
        if (child := os.fork()) == 0:
            try:
                if os.geteuid() == 0:
                    os.chown(root, ORDINARY_ID, ORDINARY_ID)
                    os.setgid(ORDINARY_ID)
                    os.setuid(ORDINARY_ID)
                function(root)
            except BaseException:
                traceback.print_exc()
                os._exit(1)
            os._exit(0)
        assert os.waitpid(child, 0)[1] == 0

    yield call
    remove_tree(root)
