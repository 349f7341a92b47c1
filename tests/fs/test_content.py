import random

import pytest
from blake3 import blake3

from deltabox_fs.content import CHUNK, copy_and_digest, digested
from deltabox_fs.version import Hold, Kind, Version


@pytest.mark.parametrize("hold", [Hold.STABLE, Hold.MOVABLE])
@pytest.mark.parametrize("size", [0, 1, CHUNK + 1, 16 * CHUNK - 1, 17 * CHUNK + 5])
def test_a_digest_is_the_blake3_of_the_whole_file_at_any_size(tmp_path, size, hold):
    data = random.Random(size).randbytes(size)
    (tmp_path / "file").write_bytes(data)
    version = Version(Kind.FILE, 0o644, size, source=bytes(tmp_path / "file"), hold=hold)
    assert digested(version).digest == blake3(data).hexdigest()


@pytest.mark.parametrize("hole", [0, 8 * CHUNK])
@pytest.mark.parametrize("size", [0, 1, 5 * CHUNK + 7])
def test_a_copy_that_digests_gives_the_same_bytes_holes_and_digest(tmp_path, size, hole):
    data = random.Random(size).randbytes(size)
    with open(tmp_path / "a", "w+b", buffering=0) as source, open(tmp_path / "b", "wb") as target:
        source.write(data)
        source.truncate(size + hole)
        digest = copy_and_digest(source.fileno(), target.fileno())
    assert (tmp_path / "b").read_bytes() == data + bytes(hole)
    assert (tmp_path / "b").stat().st_blocks * 512 < size + CHUNK
    assert digest == blake3(data + bytes(hole)).hexdigest()
