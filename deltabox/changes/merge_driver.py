"""Running a merge driver from the person's git config, confined in the session.

Its three files go in as an archive on standard input and the result comes out on standard output,
so deltabox opens no path that the session's commands can reach.
"""

import os
import re
import shlex
import tarfile
from collections.abc import Sequence
from tempfile import TemporaryFile

from deltabox.changes.workspace import Workspace
from deltabox.errors import DeltaboxError
from deltabox.git.attributes import FileAttributes
from deltabox.text import printable

MAX_DRIVER_SECONDS = 60
_TIMED_OUT = 124
_COMPLAINT_BYTES = 200
# Its arguments: the driver's command, the word in that for the files' directory, and the file's
# path if it has a filter, since a driver works on what git stores.
_SCRIPT = """
set -e
files=$(mktemp -d "$TMPDIR/merge.XXXXXX")
trap 'rm -rf "$files"' EXIT
tar -xf - -C "$files"
aside() { GIT_OBJECT_DIRECTORY=$files git "$@"; }
for side in ${3:+session base project}; do
    blob=$(aside hash-object -w --path="$3" "$files/$side")
    aside cat-file blob "$blob" >"$files/$side"
done
sh -c "$(printf %s "$1" | sed "s|$2|$files|g")" </dev/null >&2
if [ -z "$3" ]; then
    cat "$files/project"
else
    blob=$(aside hash-object -w --no-filters "$files/project")
    aside cat-file --filters --path="$3" "$blob"
fi
"""


def run_driver(
    workspace: Workspace, attributes: FileAttributes, inputs: Sequence[bytes], output: bytes
) -> str | None:
    """Merge the session's, the base's and the project's file. Returns why not, if it did not.

    The project's is the current version (`%A`), as when git merges or rebases a branch into it.
    """
    assert workspace.run_confined is not None
    name, area = f"its merge driver '{printable(attributes.merge)}'", os.path.dirname(output)
    with (
        TemporaryFile(dir=area) as archive,
        TemporaryFile(dir=area) as errors,
        open(output, "wb") as merged,
    ):
        with tarfile.open(fileobj=archive, mode="w") as tar:
            for side, path in zip(("session", "base", "project"), inputs, strict=True):
                member = tarfile.TarInfo(side)
                member.size = os.path.getsize(path)
                with open(path, "rb") as file:
                    tar.addfile(member, file)
        archive.seek(0)
        try:
            status = workspace.run_confined(
                ["/bin/sh", "-c", _SCRIPT, "merge-driver", *_arguments(attributes)],
                os.fsdecode(attributes.top),
                (archive.fileno(), merged.fileno(), errors.fileno()),
                MAX_DRIVER_SECONDS,
            )
        except DeltaboxError as error:
            return f"{name} could not start: {error.message}"
        errors.seek(max(0, errors.seek(0, os.SEEK_END) - _COMPLAINT_BYTES))
        said = errors.read().strip().rpartition(b"\n")[2]
    if status == _TIMED_OUT:
        return f"{name} took over {MAX_DRIVER_SECONDS} s"
    complaint = f": {printable(said)}" if said else ""
    return f"{name} exited with {status}{complaint}" if status else None


def _arguments(attributes: FileAttributes) -> tuple[str, str, str]:
    files, name = os.urandom(8).hex(), os.fsdecode(attributes.name)
    words = {"O": f"{files}/base", "A": f"{files}/project", "B": f"{files}/session"}
    words |= {"S": "base", "X": "project", "Y": "session", "%": "%"}
    words |= {"P": shlex.quote(name), "L": attributes.marker_size}
    command = re.sub(r"%(.)", lambda at: words.get(at[1], at[0]), attributes.driver or "")
    return command, files, name if attributes.is_filtered else ""
