"""A helper server leaves out imports that it never uses, and loses nothing by that."""

import subprocess
import sys

from tests.support.facilities import linux_only

SCRIPT = """
import sys
from deltabox.client.imports import import_sparingly

import_sparingly()
import deltabox.helper.daemon, deltabox_fs.fuse.server
assert not {"hmac", "idna", "ssl", "_ssl", "importlib.metadata"} & set(sys.modules)

import trio
class Echo:
    async def getaddrinfo(self, host, *rest):
        return host
async def resolve(name):
    trio.socket.set_custom_hostname_resolver(Echo())
    return await trio.socket.getaddrinfo(name, 80)
assert trio.run(resolve, "b\\xfccher.invalid") == b"xn--bcher-kva.invalid"

import importlib.metadata
assert importlib.metadata.version("trio") == trio.__version__
"""


@linux_only
def test_what_was_left_out_is_imported_when_it_is_used():
    subprocess.run([sys.executable, "-c", SCRIPT], check=True)
