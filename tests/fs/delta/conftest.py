import sys
from contextlib import closing

import pytest

from tests.fs.rig import Rig

collect_ignore_glob = [] if sys.platform == "linux" else ["test_*.py"]


@pytest.fixture
def rig(tmp_path):
    """The `fuse` view with no server and no mount."""
    with closing(Rig(tmp_path, "fuse")) as rig:
        yield rig
