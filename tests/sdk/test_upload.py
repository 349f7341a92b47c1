import io
import os
import tarfile
import zipfile

import pytest

import deltabox
from tests.support.trees import write_files

FILE, DIRECTORY = tarfile.REGTYPE, tarfile.DIRTYPE
SYMLINK, HARD_LINK = tarfile.SYMTYPE, tarfile.LNKTYPE


def tar(*members, compression=""):
    """Each member is (name, type, content or target). A harmless file comes first."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode=f"w:{compression}") as archive:
        for name, kind, value in ("first", FILE, "1"), *members:
            member = tarfile.TarInfo(name)
            member.type, member.mode = kind, 0o4755
            member.size, member.linkname = (len(value), "") if kind == FILE else (0, value)
            archive.addfile(member, io.BytesIO(value.encode()))
    return io.BytesIO(buffer.getvalue())


def test_a_directory_is_copied_without_its_secrets_or_its_repository(box, project, view):
    source = box.root / "source"
    write_files(source, {"lib/x": "x", ".env": "K=1", ".env.example": "K=", ".git/HEAD": "h"})
    write_files(source, {"ca.pem": "-----BEGIN CERTIFICATE", "k.pem": "made-up PRIVATE KEY"})
    os.symlink("lib/x", source / "link")
    session = project.create(view=view)
    result = session.files.upload(source, "to")
    assert result.written == ("to/.env.example", "to/ca.pem", "to/lib/x", "to/link")
    assert result.left_out == ("to/.env", "to/.git", "to/k.pem")
    assert session.exec("cat to/link").text == "x"


def test_a_tar_archive_keeps_links_and_modes_but_no_set_id_bit(session):
    members = ("./d/f", FILE, "f"), ("hard", HARD_LINK, "d/f"), ("d/up", SYMLINK, "../first")
    session.files.upload(tar(*members, compression="gz"))
    assert (session.files.read("hard"), session.files.read("d/up")) == (b"f", b"1")
    assert session.files.stat("d/f").mode == 0o755


@pytest.mark.parametrize(
    ("stored", "system", "name"),
    [
        ("caf\xe9/\u65e5".encode(), 3, "caf\xe9/\u65e5"),
        ("caf\xe9".encode("cp437"), 0, "caf\xe9"),
        (b"dir\\file", 0, "dir/file"),
        (b"odd\\name", 3, "odd\\name"),
    ],
)
def test_a_zip_name_with_no_utf8_flag_is_read_as_it_was_meant(session, stored, system, name):
    member = zipfile.ZipInfo("#" * len(stored))
    member.create_system = system
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr(member, "zipped")
    data = buffer.getvalue().replace(member.filename.encode(), stored)
    assert session.files.upload(io.BytesIO(data)).written == (name,)


def test_a_zip_archive_is_held_to_the_same_rules(box, session):
    def zipped(name):
        with zipfile.ZipFile(box.root / "upload.zip", "w") as archive:
            archive.writestr(name, "zipped")
        return box.root / "upload.zip"

    with pytest.raises(deltabox.UsageError, match=r"\.\."):
        session.files.upload(zipped("../x"))
    assert session.files.upload(zipped("d/x")).written == ("d/x",)
    assert session.files.read("d/x") == b"zipped"


REFUSED = {
    "dot-dot": [("d/../../x", FILE, "x")],
    "absolute": [("/made-up/x", FILE, "x")],
    "device": [("null", tarfile.CHRTYPE, "")],
    "fifo": [("pipe", tarfile.FIFOTYPE, "")],
    "absolute link": [("link", SYMLINK, "/made-up")],
    "link upwards": [("d/link", SYMLINK, "../..")],
    "link through a link": [("here", SYMLINK, "."), ("link", SYMLINK, "here/..")],
    "file below a link": [("link", SYMLINK, "src"), ("link/x", FILE, "x")],
    "hard link outwards": [("link", HARD_LINK, "../x")],
    "file over a directory": [("src", FILE, "x")],
    "directory over a file": [("a.txt", DIRECTORY, "")],
    "file below a file": [("a.txt/x", FILE, "x")],
    "overlong name": [("n" * 256, FILE, "x")],
}


def test_one_bad_entry_refuses_the_whole_upload(box, session):
    for why, members in REFUSED.items():
        with pytest.raises(deltabox.UsageError, match="refused"):
            session.files.upload(tar(*members))
        assert not session.diff(), why
    assert not list(box.state.glob("projects/*/incoming/*"))


def test_a_cut_or_foreign_archive_writes_nothing(session):
    whole = tar(("second", FILE, "2" * 2000)).getvalue()
    for data in whole[:1024], whole[:1100], whole[:2000], b"not an archive", b"", b"PK\3\4cut":
        with pytest.raises(deltabox.UsageError, match="archive"):
            session.files.upload(io.BytesIO(data))
    assert not session.diff()


def test_a_damaged_header_is_not_taken_for_the_end(session):
    whole = tar(("first", FILE, ""), ("second", FILE, "2")).getvalue()
    with pytest.raises(deltabox.UsageError, match="bad checksum"):
        session.files.upload(io.BytesIO(whole.replace(b"second", b"damage")))
    assert not session.diff()


@pytest.mark.parametrize("kind", b"LKxXg", ids=chr)
def test_a_huge_extended_header_is_refused_unread_even_after_another(session, kind):
    huge = tarfile.TarInfo("huge")
    huge.type, huge.size = bytes([kind]), 1 << 32
    long_name = tarfile.TarInfo("n" * 200).tobuf(tarfile.GNU_FORMAT)[:1024]
    for before in b"", long_name:
        with pytest.raises(deltabox.UsageError, match="header is over"):
            session.files.upload(io.BytesIO(before + huge.tobuf(tarfile.GNU_FORMAT)))


def test_an_upload_past_its_limit_is_refused(session):
    with pytest.raises(deltabox.UsageError, match="past"):
        session.files.upload(tar(("big", FILE, "x" * 2000), compression="gz"), max_bytes=1000)
    with pytest.raises(deltabox.UsageError, match="header is over"):
        session.files.upload(tar(("n" * (2 << 20), FILE, "x"), compression="gz"))
    assert not session.diff()
