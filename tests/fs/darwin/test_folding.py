import pytest

from deltabox_fs.darwin.folding import fold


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
