from tests.runtime.ways import live, way

__all__ = ["live", "way"]
