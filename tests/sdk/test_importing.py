import subprocess
import sys

import pytest

import deltabox


def test_an_unknown_name_is_an_attribute_error():
    with pytest.raises(AttributeError, match="Sesion"):
        _ = deltabox.Sesion


def loaded_by(code):
    script = f"import sys; before = set(sys.modules); {code}; print(*set(sys.modules) - before)"
    return set(subprocess.check_output([sys.executable, "-c", script], text=True).split())


def test_importing_the_package_loads_nothing_else():
    assert loaded_by("import deltabox") == {"deltabox"}


def test_warming_loads_no_event_loop_and_no_filesystem():
    loaded = loaded_by("from deltabox.cli.verbs import warm; warm()")
    assert "deltabox.changes.commit" in loaded
    assert not loaded & {"trio", "pyfuse3", "asyncio", "tarfile"}
