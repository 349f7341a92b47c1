"""A podman store of the tests' own, with an image made of this host's Debian packages.

Nothing here reaches a registry, the host's own store or a daemon that it did not start.
"""

import atexit
import functools
import json
import os
import re
import shutil
import subprocess
import tarfile
import tempfile
from contextlib import contextmanager
from pathlib import Path

from tests.support.background import wait_until
from tests.support.box import ORDINARY_ID, Box, entering
from tests.support.facilities import require_program, require_root
from tests.support.trees import remove_tree, write_files

IMAGE = "localhost/debian"
SMALL_IMAGE = "localhost/busybox"

_PROGRAMS = ("bash", "curl", "git", "python3")
_TREES = ("/usr/share/git-core", "/usr/lib/python3.11")
_LEFT_OUT = re.compile(r"/(__pycache__|test|config-[^/]*|ensurepip|idlelib|lib2to3|pydoc_data)$")
_FILES = {"etc/passwd": "root:x:0:0::/root:/bin/sh\n", "etc/group": "root:x:0:\n"}


def _libraries(programs):
    listing = subprocess.run(["ldd", *programs], capture_output=True, text=True).stdout
    return set(re.findall(r"(/\S+) \(0x", listing))


@functools.cache
def _scratch():
    require_root()
    top = Path(tempfile.mkdtemp(prefix="images-"))
    top.chmod(0o755)
    atexit.register(remove_tree, top)
    return top


@functools.cache
def archive(image):
    """The image's files: Debian's busybox, and in the larger one some programs with libraries."""
    busybox, root = require_program("busybox"), _scratch() / os.path.basename(image)
    write_files(root, _FILES)
    (root / "bin").mkdir()
    shutil.copy(busybox, root / "bin")
    for name in subprocess.check_output([busybox, "--list"], text=True).split():
        if name != "busybox":
            (root / "bin" / name).symlink_to("busybox")
    with tarfile.open(path := f"{root}.tar", "w") as tar:
        tar.add(root, ".")
        if image == IMAGE:
            tar.dereference = True
            programs = [f"/usr/bin/{name}" for name in _PROGRAMS]
            modules = Path(_TREES[1], "lib-dynload").glob("*.so")
            for each in (*programs, *_libraries([*programs, *modules]), *_TREES):
                tar.add(each, filter=lambda it: None if _LEFT_OUT.search(it.name) else it)
    return path


def configure(top):
    """Write podman's settings for a store in `top`, and return the variables that choose them."""
    require_program("podman")
    write_files(
        top,
        {
            # slirp4netns, unlike a bridge, changes nothing in the host's network.
            "containers.conf": '[containers]\nnetns = "slirp4netns"\n'
            'default_ulimits = ["nofile=1024:1024", "nproc=4096:4096"]\n'
            '[engine]\nruntime = "runc"\ncgroup_manager = "cgroupfs"\nevents_logger = "none"\n'
            f'tmp_dir = "{top}/libpod"\nlock_type = "file"\n'
            f'[network]\nnetwork_config_dir = "{top}/networks"\n',
            "storage.conf": f'[storage]\ndriver = "overlay"\ngraphroot = "{top}/store"\n'
            f'rootless_storage_path = "{top}/store"\nrunroot = "{top}/run"\n',
            "registries.conf": "",
        },
    )
    return {
        "CONTAINERS_CONF": f"{top}/containers.conf",
        "CONTAINERS_STORAGE_CONF": f"{top}/storage.conf",
        "CONTAINERS_REGISTRIES_CONF": f"{top}/registries.conf",
        "DOCKER_HOST": f"unix://{top}/no-daemon.sock",
    }


@functools.cache
def store():
    """The variables that lead root's podman to a store with both images."""
    variables = configure(_scratch() / "podman")
    run = functools.partial(subprocess.run, env=os.environ | variables, capture_output=True)
    atexit.register(run, ["umount", "--lazy", _scratch() / "podman/store/overlay"])
    atexit.register(run, ["podman", "rm", "--all", "--force", "--time", "0"])
    for image in (IMAGE, SMALL_IMAGE):
        run(["podman", "import", archive(image), image], check=True)
    return variables


def podman(*arguments):
    done = subprocess.run(
        ["podman", *arguments], env=os.environ | store(), capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def containers():
    """`{name: state}` of all that the store has."""
    listed = json.loads(podman("ps", "--all", "--format", "json"))
    return {each["Names"][0]: each["State"] for each in listed}


def images():
    return set(podman("images", "--format", "{{.Repository}}:{{.Tag}}").split())


@contextmanager
def rootful(image=IMAGE):
    """A `Box` whose new sessions are in containers of root's podman."""
    with Box() as box:
        box.env |= store()
        box.flags = ("--image", image)
        try:
            yield box
        finally:
            box.stop_helpers()
            _remove_containers_of(box)


def _remove_containers_of(box):
    names = [f"deltabox-{each.stem}" for each in box.state.glob("projects/*/containers/*.json")]
    if names:
        podman("rm", "--force", "--time", "0", "--ignore", *names)


# An account with subordinate ids and shared mounts, as a desktop has, in a namespace of our own.
_DESKTOP = f"""
mount --make-rshared /
mount --bind "$0/fuse" /dev/fuse
(cat /etc/passwd; echo ordinary:x:{ORDINARY_ID}:{ORDINARY_ID}::/:/bin/sh) > "$0/passwd"
echo ordinary:200000:65536 > "$0/subuid"
for name in passwd subuid; do mount --bind "$0/$name" /etc/$name; done
mount --bind "$0/subuid" /etc/subgid
echo; read _
"""


@contextmanager
def rootless():
    """A `Box` of an ordinary user, with a podman of that user's own."""
    small = archive(SMALL_IMAGE)
    with Box(ordinary_user=True) as box:
        hold = [require_program("unshare"), "-m", "sh", "-ec", _DESKTOP, box.root]
        with subprocess.Popen(hold, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
            assert holder.stdout.readline(), "could not make the test's mount namespace"
            box.prefix = entering(holder.pid, ORDINARY_ID, "--mount")
            box.env |= configure(box.root / "podman") | {"XDG_RUNTIME_DIR": f"{box.root}/podman"}
            box.flags = ("--image", SMALL_IMAGE, "--network", "none")
            box.write({})
            try:
                box.host(f"podman import {small} {SMALL_IMAGE}")
                yield box
            finally:
                box.stop_helpers()
                pause = "$(find $XDG_RUNTIME_DIR -name pause.pid -exec cat {} +)"
                box.host(f"podman rm --all --force --time 0; kill {pause}")


@contextmanager
def docker_client():
    """A `Box` of an ordinary user, whose real `docker` reaches root's podman through its API."""
    require_program("docker")
    variables = store()
    with Box(ordinary_user=True) as box:
        address = box.root / "engine.sock"
        serve = ["podman", "system", "service", "--time", "0", f"unix://{address}"]
        with subprocess.Popen(serve, env=os.environ | variables) as service:
            try:
                wait_until(address.exists)
                address.chmod(0o666)
                box.env["DOCKER_HOST"] = f"unix://{address}"
                box.flags = ("--image", SMALL_IMAGE, "--engine", "docker", "--network", "none")
                box.service = service
                yield box
            finally:
                box.stop_helpers()
                service.terminate()
                _remove_containers_of(box)
