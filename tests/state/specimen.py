"""A stored project with its state, as text that can be laid out again anywhere.

A specimen maps each path to `(mode, mtime, stamp, form, content)`. The views' binary files are
stored as the values that they hold, and framed again here, by code that is not the product's.
Three things differ between machines, and are put right on the way: the top directory, the stamps
of the files that the state describes, and the time of a `fuse` session's last sync.

`python -m tests.state.specimen [direct]` prints a new one. Never replace a released format's.
"""

import ast
import marshal
import os
import re
import sqlite3
import stat
import struct
import sys
import time
import zlib
from contextlib import closing
from pathlib import Path

import msgpack

from tests.support.background import kill_helper
from tests.support.box import Box
from tests.support.crew import lines

TOP, KEY = "@TOP@", "@KEY@"
_FRAME, _STAMP = struct.Struct("<III"), struct.Struct("<Qqqq")
_INDEX, _JOURNAL = b"deltabox index 2\n", b"deltabox journal 2\n"
_CHECKSUM = r'"checksum":\d+'
_DESCRIBED = re.compile(r"project/|.*/view/trees/")
_PASSING = re.compile(
    r"state/(servers|reserve|launcher)|.*/(sandbox|inside/deltabox|tmp/|trash/)|.*\.lock$"
)


def stored(suffix=""):
    """The specimens of every format: `format-1.txt`, or with a suffix `format-1-direct.txt`."""
    return sorted(Path(__file__).parent.glob(f"format-?{suffix}.txt"))


def lay_out(specimen, top):
    """Write the `project` and `state` of a specimen or its file. Returns each path's place."""
    names = {TOP: str(top), KEY: _key(top / "project")}
    stamps, places = {}, {}
    entries = specimen if isinstance(specimen, dict) else ast.literal_eval(specimen.read_text())
    for path in sorted(entries, key=lambda path: (not _DESCRIBED.match(path), path)):
        mode, mtime, stamp, form, content = entries[path]
        where = places[path] = top / _changed(path, names, stamps)
        where.parent.mkdir(parents=True, exist_ok=True)
        _write(where, form, _changed(content, names, stamps))
        if form != "symlink":
            where.chmod(mode)
        if mtime:
            os.utime(where, ns=(mtime, mtime), follow_symlinks=False)
        if stamp:
            stamps[stamp] = _stamp(where.lstat())
    return places


def _write(where, form, content):
    if form == "directory":
        where.mkdir(exist_ok=True)
    elif form == "symlink":
        where.symlink_to(content)
    elif form == "sqlite":
        with closing(sqlite3.connect(where)) as database:
            database.executescript(content)
    elif form in _JOURNALS:
        where.write_bytes(_JOURNALS[form]([_synced_now(*frame) for frame in content]))
    elif form in _INDEXES:
        where.write_bytes(_INDEXES[form](content))
    elif where.parent.name == "log" and '"checksum":' in str(content):
        start, notes = content.rstrip("\n").rsplit("\n", 1)
        checksum = f'"checksum":{zlib.crc32(start.encode() + bytes([10]))}'
        where.write_text(f"{start}\n{re.sub(_CHECKSUM, checksum, notes)}\n")
    else:
        where.write_bytes(content.encode() if form == "text" else content)


def _framed(bodies):
    return b"".join(_FRAME.pack(len(b), len(b) ^ 0xFFFFFFFF, zlib.crc32(b)) + b for b in bodies)


def _checked(magic, body):
    return magic + zlib.crc32(body).to_bytes(4) + body


def _journal(frames):
    framed = _framed(map(msgpack.packb, frames))
    end = len(_JOURNAL) + 16 + len(framed)
    return _JOURNAL + struct.pack("<QQ", end, end ^ 2**64 - 1) + framed


def _index(value):
    return _checked(_INDEX, msgpack.packb(value))


def _unpacked(body):
    return msgpack.unpackb(body, use_list=False, strict_map_key=False)


_JOURNALS = {
    "journal": lambda frames: _framed(marshal.dumps(frame, 2) for frame in frames),
    "journal 2": _journal,
}
_INDEXES = {
    "index": lambda value: _checked(b"deltabox index\n", marshal.dumps(value, 2)),
    "index 2": _index,
}


def _synced_now(counters, rows, mark):
    """Or every file of the project, being new, would read as an outside edit."""
    now = time.time_ns()
    return counters, [(k, (row[0], now, *row[2:]) if k == "meta" else row) for k, row in rows], mark


def _changed(value, names, stamps):
    """The value with other names, and other stamps in each of their spellings."""
    if isinstance(value, dict):
        return dict(_changed(list(value.items()), names, stamps))
    if isinstance(value, list | tuple):
        items = [_changed(item, names, stamps) for item in value]
        for at in range(len(items) - 3):
            four = tuple(items[at : at + 4])
            if all(isinstance(item, int) for item in four):
                items[at : at + 4] = stamps.get(four, four)
        return type(value)(items)
    if isinstance(value, bytes):
        for old, new in stamps.items():
            value = value.replace(_STAMP.pack(*old), _STAMP.pack(*new))
        return os.fsencode(_changed(os.fsdecode(value), names, {}))
    if isinstance(value, str):
        for old, new in names.items():
            value = value.replace(old, new)
        for old, new in stamps.items():
            for spelling in "[%d,%d,%d,%d]", "%x.%x.%x.%x":
                value = value.replace(spelling % old, spelling % new)
    return value


def _key(project):
    value = 0xCBF29CE484222325
    for byte in bytes(project):
        value = (value ^ byte) * 0x100000001B3 % 2**64
    return f"{value:016x}"


def _stamp(st):
    return st.st_ino, st.st_size, st.st_mtime_ns, st.st_ctime_ns


def capture(top):
    entries = {}
    for where in sorted([*top.glob("project/**/*"), *top.glob("state/**/*")]):
        path = str(where.relative_to(top))
        if _PASSING.match(path) or stat.S_ISSOCK((st := where.lstat()).st_mode):
            continue
        mtime = 0 if stat.S_ISDIR(st.st_mode) else st.st_mtime_ns
        stamp = _stamp(st) if mtime and _DESCRIBED.match(path) else None
        entries[path] = (stat.S_IMODE(st.st_mode), mtime, stamp, *_read(where))
    return _changed(entries, {str(top): TOP, _key(top / "project"): KEY}, {})


def _read(where):
    if where.is_symlink():
        return "symlink", os.readlink(where)
    if where.is_dir():
        return "directory", None
    data = where.read_bytes()
    if where.name == "history.db":
        with closing(sqlite3.connect(where)) as database:
            (version,) = database.execute("PRAGMA user_version").fetchone()
            return "sqlite", "\n".join([f"PRAGMA user_version = {version};", *database.iterdump()])
    if data.startswith(_INDEX):
        value = _unpacked(data[len(_INDEX) + 4 :])
        assert _index(value) == data
        return "index 2", value
    if where.name == "journal":
        frames = []
        while rest := data[len(_journal(frames)) :]:
            frames.append(_unpacked(rest[_FRAME.size :][: _FRAME.unpack_from(rest)[0]]))
        assert _journal(frames) == data
        return "journal 2", frames
    if where.name == "fast.log":  # it is made at its full size, and its tail is unused
        return "bytes", data[: len(data.rstrip(b"\0")) + 8]
    is_text = re.fullmatch(rb"[\t\n -~]*", data)
    return ("text", data.decode()) if is_text else ("bytes", data)


def _work(box):
    """Leave one of each thing that a user's state can hold."""
    box.env["PATH"] = os.defpath
    box.write({name: f"{name}\n" for name in ("contested", "deleted", "moved", "locked")})
    box.write({"merged": lines(), "shared": "1\n"})
    box.host("git init -q --template=; git add .; git commit -qm initial; echo A=1 > .env")
    (box.root / "policy.toml").write_text(
        '[filesystem]\nread_only = ["/locked"]\ndisposable = ["*.tmp"]\n[env]\nset = { MODE = "x" }'
    )
    box.run("run", "--commit", "-m", "first", "--", "sh", "-c", "echo 2 > shared; echo 1 > first")
    box.sh("echo 1 > aborted")
    box.run("abort")
    for view in "fuse", "clone":
        script = """
            git switch -qc topic; git commit -q --allow-empty -m inside
            echo ours > contested; sed -i 1s/.*/ours/ merged; rm deleted; mv moved renamed
            mkdir new; echo echo ran > new/tool; chmod +x new/tool; ln -s tool new/link; : > a.tmp
        """
        box.sh(script, view, "--view", view, "--policy", box.root / "policy.toml")
        box.run("checkpoint", view, "--label", "saved")
    box.run("run", "--commit", "-m", "second", "--", "sh", "-c", "echo theirs > contested")
    for view in "fuse", "clone":
        box.run("sync", view, status=3)
    script = "echo 3 > shared; sed -i 9s/.*/theirs/ merged"
    box.run("run", "--commit", "-m", "third", "--", "sh", "-c", script)
    box.run("history")  # what comes after this stays in the spool
    box.sh("echo 1 > new/last", "clone")

    # The helper dies with its last write only in the fast path's log, and the claim's holder too.
    script = "echo 1 > new/last; echo; exec cat"
    claim = "--lock-paths", "new/**", "--lock-owner", "loop"
    run = box.spawn("run", "-s", "fuse", *claim, "--", "sh", "-c", script, stdin=-1)
    run.stdout.readline()
    (claim,) = box.state.glob("projects/*/claims/*")
    held = claim.read_bytes()
    kill_helper(box, "fuse")
    run.communicate()
    box.stop_helpers()
    claim.write_bytes(held)


def _work_directly(box):
    """A `direct` session allows no siblings, so it has a specimen of its own."""
    box.env["PATH"] = os.defpath
    box.write({name: f"{name}\n" for name in ("edited", "deleted", "moved")})
    box.host("git init -q --template=; git add .; git commit -qm initial; echo A=1 > .env")
    box.sh("echo 1 > first", "direct", "--view", "direct")
    box.run("commit", "direct", "-m", "first")
    script = (
        "git commit -q --allow-empty -m inside; echo ours > edited; rm deleted; mv moved renamed"
    )
    box.sh(script, "direct")
    box.run("checkpoint", "direct", "--label", "saved")
    box.sh("echo 1 > last", "direct")
    box.stop_helpers()


if __name__ == "__main__":
    with Box(own_servers=True) as box:
        (_work_directly if sys.argv[1:] == ["direct"] else _work)(box)
        print("{", *(f"{path!r}: {it!r}," for path, it in capture(box.root).items()), "}", sep="\n")
