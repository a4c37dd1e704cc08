"""Writing a file so that a failure leaves the earlier one whole."""

import os
import shutil
from contextlib import suppress
from pathlib import Path
from uuid import uuid4


def save(path: Path, content: bytes) -> None:
    """Write a draft beside `path` and move it there.

    An earlier file keeps its permissions, owner, group and hard links. Where a move would lose
    them, the draft only shows that the content fits, and the file is then written in place.
    """
    path = path.resolve()  # a link stays a link
    if path.exists():
        path.open("r+b").close()  # a move would also replace a file that may not be written
        if not os.access(path.parent, os.W_OK):
            _overwrite(path, content)
            return
    draft = path.with_name(f".{uuid4().hex}.draft")
    try:
        with draft.open("xb") as file:
            may_move = not path.exists() or _stands_in(draft, path)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        if may_move:
            draft.replace(path)
        else:
            draft.unlink()
            _overwrite(path, content)
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(path)) from None
    finally:
        if draft.exists():
            draft.unlink()


def _stands_in(draft: Path, path: Path) -> bool:
    """Give the draft the file's owner, group and mode; return whether it can replace the file."""
    old = path.stat()
    with suppress(OSError, AttributeError):  # not permitted, or Windows
        os.chown(draft, old.st_uid, old.st_gid)
    shutil.copymode(path, draft)
    new = draft.stat()
    return (old.st_uid, old.st_gid, old.st_nlink) == (new.st_uid, new.st_gid, 1)


def _overwrite(path: Path, content: bytes) -> None:
    """Write in place. The earlier content is put back if that fails."""
    earlier = path.read_bytes()
    try:
        path.write_bytes(content)
    except BaseException:
        path.write_bytes(earlier)
        raise
