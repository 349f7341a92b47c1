"""What sort of thing a version is. An absent one is none of them."""

from deltabox_fs.version import Kind, Version


def is_directory(version: Version | None) -> bool:
    return version is not None and version.kind is Kind.DIRECTORY


def is_leaf(version: Version | None) -> bool:
    return version is not None and version.kind is not Kind.DIRECTORY


def is_file(version: Version | None) -> bool:
    return version is not None and version.kind is Kind.FILE


def is_hollow(version: Version | None) -> bool:
    """Whether this is a file whose bytes the session never copied, and the project has lost."""
    return version is not None and version.kind is Kind.FILE and version.source is None
