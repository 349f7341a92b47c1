import os

import pytest

from deltabox_fs.casefold import Folding, fold, folding_of
from tests.support.facilities import linux_only
from tests.support.mounts import ignoring_case


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (".git/HOOKS", ".GIT/hooks"),
        ("caf\u00e9", "CAFE\u0301"),
        (".ssh", ".\u017f\u017fh"),
        ("key.pem", "\u212aey.pem"),
        (".git", ".g\u200cit"),
    ],
)
def test_spellings_of_one_name_fold_together(one, other):
    assert fold(one.encode()) == fold(other.encode())


def test_different_names_stay_apart_even_if_they_are_not_utf8():
    names = [b"cafe", "café".encode(), b"caf\xe9", b"caf\xe8"]
    assert len(set(map(fold, names))) == len(names)


@linux_only
@pytest.mark.parametrize("names", [[], ["a"], ["a", "A"], ["1"]])
def test_an_ordinary_disk_folds_nothing(tmp_path, names):
    for name in names:
        (tmp_path / name).touch()
    assert not folding_of(tmp_path)


def test_a_disk_that_ignores_case_is_recognised_without_a_write():
    with ignoring_case() as disk:
        (disk / "empty").mkdir()
        (disk / "caf\u00e9").touch()
        before = os.stat(disk / "empty").st_mtime_ns
        assert folding_of(disk) == folding_of(disk / "empty") == Folding(case=True)
        assert os.stat(disk / "empty").st_mtime_ns == before


@pytest.mark.parametrize("other", ["STRA\u00dfE-\u00c9", "strasse-\u00e9", "stra\u00dfe-e\u0301"])
def test_keys_agree_with_the_disk(other):
    name = "stra\u00dfe-\u00e9"
    with ignoring_case() as disk:
        (disk / name).touch()
        key = folding_of(disk).key
        assert (key(name.encode()) == key(other.encode())) == (disk / other).exists()
