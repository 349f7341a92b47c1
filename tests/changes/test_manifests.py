import pytest

from deltabox.changes.manifests import merge_entries
from deltabox.changes.merge import Unmergeable


def merged(name, template, base, ours, theirs, prefer_ours=False):
    sides = (template.replace("@", side).encode() for side in (base, ours, theirs))
    return merge_entries(name.encode(), *sides, prefer_ours=prefer_ours).decode()


JSON = '{\r\n\t"name": "é",\r\n\t"dependencies": {\r\n\t\t@\r\n\t}\r\n}\r\n'
LIST = "[project] # ours\ndependencies = [\n@]\n"
TABLE = '[package]\nname = "x"\n\n[dependencies] # why\n@'


@pytest.mark.parametrize(
    ("name", "template", "base", "ours", "theirs", "result"),
    [
        (
            "package.json",
            JSON,
            '"m": "1"',
            '"a": "1", "m": "1"',
            '"b": "1", "m": "2"',
            '"a": "1",\r\n\t\t"b": "1",\r\n\t\t"m": "2"',
        ),
        (
            "pyproject.toml",
            LIST,
            '    "old",\n    "six",\n',
            '    "b>=1",\n    "six",\n',
            '    "a",\n    "old",\n    "six>=2",\n',
            '    "a",\n    "b>=1",\n    "six>=2",\n',
        ),
        ("Cargo.toml", TABLE, "", 'b = { version = "1" }\n', 'a = "1" # kept\n', None),
        (
            "go.mod",
            "module m\ngo 1.22\n@",
            "",
            "require b v1.0.0\n",
            "require (\n\ta v1.0.0 // indirect\n)\n",
            "require a v1.0.0 // indirect\nrequire b v1.0.0\n",
        ),
    ],
)
def test_both_sides_entries_are_kept_in_the_files_own_layout(
    name, template, base, ours, theirs, result
):
    expected = template.replace("@", result or theirs + ours)
    assert merged(name, template, base, ours, theirs) == expected


@pytest.mark.parametrize(
    ("name", "template", "ours", "theirs"),
    [
        ("package.json", JSON, '"a": "1"', '"a": "2"'),
        ("pyproject.toml", LIST, '"a>=1",\n', '"A>=2",\n'),
        ("Cargo.toml", TABLE, 'a = "1"\n', 'a = "2"\n'),
        ("go.mod", "module m\n@", "require a v1\n", "require a v2\n"),
    ],
)
def test_two_versions_of_one_package_are_a_conflict(name, template, ours, theirs):
    with pytest.raises(Unmergeable):
        merged(name, template, "", ours, theirs)
    text = merged(name, template, "", ours, theirs, prefer_ours=True)
    assert ours.strip() in text and theirs.strip() not in text


@pytest.mark.parametrize("name", ["package.json", "Cargo.toml", "requirements.txt"])
def test_what_cannot_be_read_does_not_merge(name):
    with pytest.raises(Unmergeable):
        merged(name, "@", "", "[" * 5000, "{}")
