"""An append-only file of JSON lines, each on disk before the call that wrote it returns."""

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
VERSION = 2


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
        """The file appears with its first line whole, or not at all."""
        if not self.path.parent.is_dir():
            raise ValueError(f"The folder {self.path.parent} does not exist.")
        line = _line(1, {"format": FORMAT, "version": VERSION, **start})
        draft = self.path.with_name(f".{self.path.name}.draft")
        try:
            with interrupts_deferred(), self._lock():
                if self.path.exists() and (self.path.stat().st_size or not self.path.is_file()):
                    raise ValueError(
                        f"{self.path} already exists. Resume it with Study.load, or choose "
                        "another path."
                    )
                self._end = _End.after(line, 1, 0)
                with draft.open("wb", buffering=0) as file:
                    _write(file, line)
                draft.replace(self.path)
                _sync_folder(self.path.parent)
        except BaseException:
            if self._end.lines:  # the caller gets no study, so the path must be free again
                (self.path if self.is_on_disk() else draft).unlink(missing_ok=True)
            raise

    def append(self, record: dict[str, Any]) -> None:
        """If this raises, go on with a copy made before, unless the line `is_on_disk`."""
        line = _line(self._end.lines + 1, record)
        with self._lock(), self.path.open("r+b", buffering=0) as file:
            is_unchanged = self._seek_end(file)
            blank, newline, torn = file.read().rpartition(b"\n")
            if not is_unchanged or blank.strip() or _parse(torn):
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

    def read(self) -> Iterator[dict[str, Any]]:
        """The records, in order. Appending may start once all are read."""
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
                if number == 1 or number < len(lines) or line.endswith(b"\n"):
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
        try:
            header = json.loads(lines[0])
            name, version = header["format"], int(header["version"])
        except (ValueError, TypeError, KeyError):
            name = None
        if name != FORMAT:
            raise ValueError(f"{self.path} is not a bayesacq journal, or is damaged at line 1.")
        if version > VERSION:
            raise ValueError(
                f"{self.path} has format version {version}, newer than the {VERSION} that this "
                "bayesacq reads. Upgrade bayesacq."
            )

    def _lock(self) -> FileLock:
        return FileLock(f"{self.path}.lock", timeout=30)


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


def _parse(line: bytes) -> dict[str, Any] | None:
    try:
        record = json.loads(line)
        return record if record.pop("crc") == _checksum(record) else None
    except (ValueError, TypeError, KeyError, AttributeError):
        return None
