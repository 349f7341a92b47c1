import os

from deltabox_fs.delta.pins import new_epoch


def test_the_epoch_falls_between_the_edits_just_before_and_just_after_it(tmp_path):
    for i in range(30):
        before, after = tmp_path / f"before-{i}", tmp_path / f"after-{i}"
        before.touch()
        epoch = new_epoch(bytes(tmp_path))
        after.touch()
        assert os.stat(before).st_ctime_ns < epoch <= os.stat(after).st_ctime_ns
