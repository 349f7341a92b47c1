from tests.support.repository import repo  # noqa: F401
