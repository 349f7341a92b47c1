from tests.sdk.conftest import project, session

__all__ = ["project", "session"]
