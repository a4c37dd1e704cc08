"""An append-only file of JSON lines, each on disk before the call that wrote it returns."""

import codecs
import errno
import json
import os
import signal
import threading
import warnings
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from io import FileIO
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock

FORMAT = "bayesacq journal"
VERSION = 3


class _End(NamedTuple):
    """Where the last line ends, before its newline."""

    lines: int = 0
    size: int = 0
    checksum: bytes = b""  # the bytes just before that point

    @classmethod
    def after(cls, line: bytes, lines: int, start: int) -> "_End":
        return cls(lines, start + len(line.rstrip()), line.rstrip()[-10:])


@dataclass(init=False)
class Journal:
    """A writer may append only while the file is as it last saw it.

    So a second writer is refused, yet nothing stays locked when a notebook is left open or dies.
    """

    path: Path
    _end: _End

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path, self._end = Path(path).resolve(), _End()

    def create(self, start: dict[str, Any]) -> None:
        """The file appears with its first line whole, or not at all.

        An empty file is written in place, so that it keeps its owner and its permissions.
        """
        if not self.path.parent.is_dir():
            raise ValueError(f"The folder {self.path.parent} does not exist.")
        line = _line(1, {"format": FORMAT, "version": VERSION, **start})
        draft = self.path.with_name(f".{self.path.name}.draft")
        try:
            with interrupts_deferred(), self._writing():
                in_place = self.path.exists()
                if in_place and (self.path.stat().st_size or not self.path.is_file()):
                    raise ValueError(
                        f"{self.path} already exists. Resume it with Study.load, or choose "
                        "another path."
                    )
                draft.unlink(missing_ok=True)  # one that a crash left has permissions of its own
                self._end = _End.after(line, 1, 0)
                with (self.path if in_place else draft).open("wb", buffering=0) as file:
                    _write(file, line)
                if not in_place:
                    draft.replace(self.path)
                _sync_folder(self.path.parent)
        except BaseException:
            # The caller gets no study, so the path must be free again.
            with suppress(OSError):  # the first error says more
                if self._end.lines and in_place:
                    os.truncate(self.path, 0)
                elif self._end.lines:
                    (self.path if self.is_on_disk() else draft).unlink(missing_ok=True)
            raise

    def append(self, record: dict[str, Any]) -> None:
        """Write one more line, over any that a crash tore.

        If this raises, the caller goes on with a copy of the journal made before the call, unless
        the line `is_on_disk`.
        """
        line = _line(self._end.lines + 1, record)
        with self._writing(), self.path.open("r+b", buffering=0) as file:
            is_unchanged = self._seek_end(file)
            blank, newline, torn = file.read().rpartition(b"\n")
            if not is_unchanged or blank.strip() or _is_whole(torn):
                raise ValueError(
                    f"Another writer has changed {self.path} since this study read it. Nothing "
                    "was recorded: use Study.load again, then repeat this call."
                )
            start = file.seek(self._end.size + len(blank + newline))
            line = line if newline else b"\n" + line
            self._end = _End.after(line, self._end.lines + 1, start)
            try:
                file.truncate()
                _write(file, line)
            except BaseException:
                with suppress(OSError):  # the first error says more
                    file.truncate(start)
                raise

    def is_on_disk(self) -> bool:
        """Whether the file holds the last line that this journal read or tried to write."""
        with suppress(OSError), self.path.open("rb", buffering=0) as file:
            return self._seek_end(file)
        return False

    @contextmanager
    def reading(self) -> Iterator[Iterator[dict[str, Any]]]:
        """Yields `read()`. A record that its reader can make nothing of is reported by its line."""
        try:
            yield self.read()
        except (LookupError, TypeError, AttributeError) as error:
            raise ValueError(
                f"{self.path} cannot be read at line {self._end.lines}, whose fields are not "
                f"those of a journal ({error!r}). Restore it from a copy, or upgrade bayesacq."
            ) from error

    def read(self) -> Iterator[dict[str, Any]]:
        """The records, in order. Appending may start once all are read."""
        if self.path.is_dir():
            raise ValueError(f"{self.path} is a folder. Name the journal's file.")
        if not self.path.is_file():
            raise ValueError(f"There is no journal at {self.path}.")
        lines = self.path.read_bytes().splitlines(keepends=True)
        self._check_format(lines)
        start, self._end = 0, _End()
        for number, line in enumerate(lines, 1):
            if record := _parse(line):
                if record.pop("line", None) != self._end.lines + 1:
                    raise self._damaged(number)
                self._end = _End.after(line, self._end.lines + 1, start)
                yield record
            elif line.strip():
                if number == 1 or number < len(lines) or line.endswith(b"\n") or _is_whole(line):
                    raise self._damaged(number)
                warnings.warn(
                    f"The last line of {self.path} was torn by a crash. It was never "
                    "acknowledged, and is left out.",
                    skip_file_prefixes=(str(Path(__file__).parent),),
                    stacklevel=2,
                )
            start += len(line)

    def __setstate__(self, stored: dict[str, Any]) -> None:
        if "_end" not in stored:  # pickled by a release that wrote format 1
            size = stored["_size"] - (not stored["_unfinished"])
            stored = {"path": stored["path"], "_end": _End(stored["_lines"], size, b"}")}
        vars(self).update(stored)

    def _seek_end(self, file: FileIO) -> bool:
        """Move to the end of the last known line, and say whether the file still has it there."""
        file.seek(self._end.size - len(self._end.checksum))
        return file.read(len(self._end.checksum)) == self._end.checksum

    def _damaged(self, number: int) -> ValueError:
        return ValueError(
            f"{self.path} is damaged at line {number}: it was changed, or lines before it were "
            "moved or removed. Restore it from a copy."
        )

    def _check_format(self, lines: list[bytes]) -> None:
        if not lines:
            raise ValueError(f"{self.path} is empty. Delete it, and start the study again.")
        if lines[0].startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            raise ValueError(f"{self.path} was saved as UTF-16. A journal is UTF-8: save it so.")
        try:
            header = _loads(lines[0])
            name, version = header["format"], int(header["version"])
        except (ValueError, TypeError, KeyError, OverflowError):
            name = None
        if name != FORMAT:
            raise ValueError(f"{self.path} is not a bayesacq journal, or is damaged at line 1.")
        if version > VERSION:
            raise ValueError(
                f"{self.path} has format version {version}, newer than the {VERSION} that this "
                "bayesacq reads. Upgrade bayesacq."
            )

    @contextmanager
    def _writing(self) -> Iterator[None]:
        """Holds a lock that is open to those who may open the journal, and to no others."""
        mode = self.path.stat().st_mode & 0o666 | 0o600 if self.path.exists() else 0o644
        try:
            with FileLock(f"{self.path}.lock", timeout=30, mode=mode):
                yield
        except OSError as error:
            if error.errno not in (errno.EACCES, errno.EPERM, errno.EROFS):
                raise
            raise type(error)(
                error.errno,
                f"Nothing was recorded, since the journal or its folder is read-only "
                f"({error.strerror}). Keep the journal where you may write",
                str(self.path),
            ) from None


@contextmanager
def interrupts_deferred() -> Iterator[None]:
    """Ctrl-C takes effect when the block ends, however often it is pressed."""
    handler = signal.getsignal(signal.SIGINT)
    if not callable(handler) or threading.current_thread() is not threading.main_thread():
        yield  # no interrupt is raised here
        return
    received = []
    try:
        signal.signal(signal.SIGINT, lambda *arguments: received.append(arguments))
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        if received:
            handler(*received[0])


def _write(file: FileIO, line: bytes) -> None:
    written = 0
    while written < len(line):
        written += file.write(line[written:])
    try:
        os.fsync(file.fileno())
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # some shares cannot sync
            raise


def _sync_folder(folder: Path) -> None:
    """Puts a new file's name on disk. Windows and many network shares do not allow it."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _line(number: int, record: dict[str, Any]) -> bytes:
    record = {"line": number, "time": datetime.now(UTC).isoformat(timespec="seconds"), **record}
    return (_dumps({**record, "crc": _checksum(record)}) + "\n").encode()


def _dumps(record: dict[str, Any]) -> str:
    return json.dumps(record, ensure_ascii=False, allow_nan=False)


def _checksum(record: dict[str, Any]) -> str:
    return f"{zlib.crc32(_dumps(record).encode()):08x}"


def _loads(line: bytes) -> Any:
    try:
        return json.loads(line.decode("utf-8-sig"))
    except RecursionError:
        raise ValueError("The line is nested too deeply.") from None


def _is_whole(line: bytes) -> bool:
    """No part of a record is JSON by itself, so a line that is was not torn."""
    with suppress(ValueError):
        return isinstance(_loads(line), dict)
    return False


def _parse(line: bytes) -> dict[str, Any] | None:
    try:
        record = _loads(line)
        return record if record.pop("crc") == _checksum(record) else None
    except (ValueError, TypeError, KeyError, AttributeError):
        return None
