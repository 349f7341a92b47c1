from tests.support.ways import live, way

__all__ = ["live", "way"]
