import os
from pathlib import Path

import pytest

from bayesacq.saving import save


def test_a_failed_write_leaves_the_earlier_file_and_no_draft(tmp_path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    (path := tmp_path / "report.html").write_bytes(b"earlier")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=r"No space.*report\.html"):
        save(path, b"later")
    assert [(p.name, p.read_bytes()) for p in tmp_path.iterdir()] == [("report.html", b"earlier")]


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX modes")
def test_a_private_file_stays_private_and_a_link_stays_a_link(tmp_path):
    (path := tmp_path / "report.html").touch(0o600)
    (link := tmp_path / "link.html").symlink_to(path)
    save(link, b"later")
    assert (path.read_bytes(), path.stat().st_mode & 0o777) == (b"later", 0o600)
    assert link.is_symlink()


def test_a_file_in_a_folder_that_takes_no_draft_is_written_in_place(tmp_path, monkeypatch):
    (path := tmp_path / "report.html").write_bytes(b"earlier")
    inode = path.stat().st_ino
    monkeypatch.setattr(os, "access", lambda *_: False)  # modes do not stop root
    save(path, b"later")
    assert (path.read_bytes(), path.stat().st_ino) == (b"later", inode)


def test_a_write_in_place_that_fails_halfway_is_undone(tmp_path, monkeypatch):
    (path := tmp_path / "report.html").write_bytes(b"earlier")
    write = Path.write_bytes

    def until_full(self, content):
        write(self, content[:7])
        if len(content) > 7:
            raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "access", lambda *_: False)
    monkeypatch.setattr(Path, "write_bytes", until_full)
    with pytest.raises(OSError, match="No space"):
        save(path, b"much too long")
    assert path.read_bytes() == b"earlier"


def test_a_hard_link_sees_the_new_content(tmp_path):
    (path := tmp_path / "report.html").write_bytes(b"earlier")
    (tmp_path / "twin.html").hardlink_to(path)
    save(path, b"later")
    assert [p.read_bytes() for p in tmp_path.iterdir()] == [b"later"] * 2


@pytest.mark.skipif(os.name != "posix" or os.geteuid(), reason="only root can give a file away")
@pytest.mark.parametrize("may_give_away", [True, False])
def test_a_file_keeps_its_owner_and_group(may_give_away, tmp_path, monkeypatch):
    def refused(*_):
        raise PermissionError

    (path := tmp_path / "report.html").write_bytes(b"earlier")
    os.chown(path, 41, 42)
    if not may_give_away:
        monkeypatch.setattr(os, "chown", refused)
    save(path, b"later")
    assert (path.read_bytes(), path.stat().st_uid, path.stat().st_gid) == (b"later", 41, 42)
