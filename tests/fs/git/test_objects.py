import random

import pytest
from dulwich.repo import Repo

from deltabox_fs.git.objects import blob_id, is_packed, loose_object


@pytest.mark.parametrize("object_format", ["sha1", "sha256"])
def test_blobs_are_named_and_found_as_git_and_dulwich_name_and_find_them(box, object_format):
    generator = random.Random(5)
    files = {f"{n:02}": generator.randbytes(n * 99) for n in range(40)}
    box.write(files)
    box.host(f"git init --object-format={object_format}; git add 0* 1*; git repack -d; git add 2*")
    ids = [blob_id([data[:7], data[7:]], len(data), object_format) for data in files.values()]
    assert ids == box.host("git hash-object *", text=False).split()
    stores = [bytes(box.project / ".git/objects")]
    places = [(is_packed(stores, each), bool(loose_object(stores, each))) for each in ids]
    assert places == [(True, False)] * 20 + [(False, True)] * 10 + [(False, False)] * 10
    with Repo(box.project) as other:
        store = other.object_store
        assert places == [(store.contains_packed(each), store.contains_loose(each)) for each in ids]
