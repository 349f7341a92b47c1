import random

import pytest
from blake3 import blake3

from deltabox_fs.content import CHUNK, digested
from deltabox_fs.version import Hold, Kind, Version


@pytest.mark.parametrize("hold", [Hold.STABLE, Hold.MOVABLE])
@pytest.mark.parametrize("size", [0, 1, CHUNK + 1, 16 * CHUNK - 1, 17 * CHUNK + 5])
def test_a_digest_is_the_blake3_of_the_whole_file_at_any_size(tmp_path, size, hold):
    data = random.Random(size).randbytes(size)
    (tmp_path / "file").write_bytes(data)
    version = Version(Kind.FILE, 0o644, size, source=bytes(tmp_path / "file"), hold=hold)
    assert digested(version).digest == blake3(data).hexdigest()
