"""Every link, source path and test that the README and the manual name exists."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FOLDERS = r"deltabox|fs|isolation|native|tests|bench|release|scripts|examples|\.ci|\.github"
GENERATED = {"bench/results/"}
SOURCE_PATH = re.compile(rf"(({FOLDERS})/[a-z0-9_./-]*|[a-z_/]+/[a-z_]+\.(py|c))(::\w+)?")


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.M | re.S)


def anchors(page):
    """As GitHub makes them from headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def relative_links(page):
    return [link for link in re.findall(r"\]\(([^)\s]+)\)", prose(page)) if ":" not in link]


def leads_somewhere(page, link):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


def source_paths(text):
    """Paths in backticks, but not those with a PLACEHOLDER. One may end in `::name`."""
    words = [word for span in re.findall(r"`([^`]+)`", text) for word in span.split()]
    return [word for word in words if SOURCE_PATH.fullmatch(word) and word not in GENERATED]


def is_in_the_source(name):
    path, _, symbol = name.partition("::")
    if not (ROOT / path).exists():
        return False
    return not symbol or re.search(rf"^ *(def |class )?{symbol}\b", (ROOT / path).read_text(), re.M)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_no_link_is_broken(page):
    assert [link for link in relative_links(page) if not leads_somewhere(page, link)] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_each_source_path_and_test_that_is_named_exists(page):
    assert [name for name in source_paths(prose(page)) if not is_in_the_source(name)] == []


def test_a_wrong_path_or_name_is_noticed():
    wrong = ["tests/absent/", "publish/commit.py", "deltabox/errors.py::NoSuchError"]
    right = ["deltabox/errors.py::BusyError", "deltabox/cli/VERB.py", "log/intent"]
    text = " ".join(f"`{name}`" for name in wrong + right)
    assert [name for name in source_paths(text) if not is_in_the_source(name)] == wrong


def test_the_readme_lists_every_page():
    listed = {ROOT / link.partition("#")[0] for link in relative_links(PAGES[0])}
    assert set(PAGES[1:]) - listed == set()
