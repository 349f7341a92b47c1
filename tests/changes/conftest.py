import pytest

from tests.support.crew import Crew


@pytest.fixture
def crew(box, view, monkeypatch):
    """Sibling sessions in this process, on each private view."""
    for name, value in box.env.items():
        monkeypatch.setenv(name, value)
    return Crew(box, view)
