"""Importing trio and pyfuse3 without the parts that a helper never uses.

A first command waits for these imports, and TLS and package metadata are a fifth of them.
"""

import ctypes.util
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from types import ModuleType
from typing import Any, NoReturn


def import_sparingly() -> None:
    """For a process of our own only: the libraries keep what they were given here."""
    find_library = ctypes.util.find_library
    ctypes.util.find_library = lambda name: None  # trio would run ldconfig, to name its threads
    try:
        with _standing_in("hmac"), _standing_in("idna"), _standing_in("ssl"):
            import_module("trio")
    finally:
        ctypes.util.find_library = find_library
    unknown = {"version": _no_version, "PackageNotFoundError": LookupError}
    # A session that needs FUSE will say what is missing.
    with suppress(Exception), _standing_in("importlib.metadata", **unknown):
        import_module("pyfuse3")


@contextmanager
def _standing_in(name: str, **known: object) -> Iterator[None]:
    """Within the block, importing `name` gives a module that imports the real one when used."""
    stand_in = ModuleType(name)

    def withdraw() -> None:
        if sys.modules.get(name) is stand_in:
            del sys.modules[name]

    def forward(attribute: str) -> Any:
        if attribute == "__path__":  # `from name import ...` asks
            raise AttributeError(attribute)
        withdraw()
        return getattr(import_module(name), attribute)

    vars(stand_in).update(known, __getattr__=forward)
    sys.modules.setdefault(name, stand_in)
    try:
        yield
    finally:
        withdraw()


def _no_version(name: str) -> NoReturn:
    raise LookupError(name)
