from difflib import unified_diff
from pathlib import Path

import pytest


@pytest.fixture
def pinned(tmp_path):
    """Compare lines with the listing of that name in this directory."""

    def compare(name, lines):
        listing, found = Path(__file__).with_name(name), tmp_path / name
        found.write_text("".join(f"{line}\n" for line in lines))
        sides = (path.read_text().splitlines() for path in (listing, found))
        if changes := "\n".join(unified_diff(*sides, "promised", "found", lineterm="")):
            pytest.fail(
                f"{changes}\n\nNothing in {name} may be removed or changed. To promise an addition "
                f"for good:\n  cp {found} {listing}",
                pytrace=False,
            )

    return compare
