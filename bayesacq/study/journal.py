"""An append-only file of JSON lines, each on disk before the call that wrote it returns."""

import json
import os
import warnings
import zlib
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from filelock import FileLock

FORMAT = "bayesacq journal"
VERSION = 1


class Journal:
    """A writer may append only while the file is as it last saw it.

    So a second writer is refused, yet nothing stays locked when a notebook is left open or dies.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).absolute()
        self._lines = 0
        self._size = 0  # of the whole lines
        self._tail = b""  # what a crash left after them
        self._unfinished = False  # the last line is whole but lacks its newline

    def create(self, start: dict[str, Any]) -> None:
        if not self.path.parent.is_dir():
            raise ValueError(f"The folder {self.path.parent} does not exist.")
        line = self._line({"format": FORMAT, "version": VERSION, **start})
        with self._lock():
            if self.path.exists() and self.path.stat().st_size:
                raise ValueError(
                    f"{self.path} already exists. Resume it with Study.load, or choose "
                    "another path."
                )
            self.path.touch()
            self._write(line)
        if os.name == "posix":  # the file's name must be on disk too
            folder = os.open(self.path.parent, os.O_RDONLY)
            os.fsync(folder)
            os.close(folder)

    def append(self, record: dict[str, Any]) -> None:
        with self._lock():
            self._write(self._line(record))

    def read(self) -> list[dict[str, Any]]:
        if not self.path.is_file():
            raise ValueError(f"There is no journal at {self.path}.")
        lines = self.path.read_bytes().splitlines(keepends=True)
        self._check_format(lines[0] if lines else b"")
        records: list[dict[str, Any]] = []
        for number, line in enumerate(lines, 1):
            record = _parse(line)
            if record is None and number == len(lines) > 1 and not line.endswith(b"\n"):
                warnings.warn(
                    f"The last line of {self.path} was torn by a crash. It was never "
                    "acknowledged, and is left out.",
                    stacklevel=3,
                )
                self._tail = line
                break
            self._size += len(line)
            if not line.strip():
                continue
            if record is None or record.pop("line") != len(records) + 1:
                raise ValueError(
                    f"{self.path} is damaged at line {number}: it was changed, or lines before it "
                    "were moved or removed. Restore it from a copy."
                )
            records.append(record)
            self._unfinished = not line.endswith(b"\n")
        self._lines = len(records)
        return records

    def _check_format(self, first: bytes) -> None:
        try:
            header = json.loads(first)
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

    def _line(self, record: dict[str, Any]) -> bytes:
        time = datetime.now(UTC).isoformat(timespec="seconds")
        record = {"line": self._lines + 1, "time": time, **record}
        return (_dumps({**record, "crc": _checksum(record)}) + "\n").encode()

    def _write(self, line: bytes) -> None:
        line = b"\n" * self._unfinished + line
        with self.path.open("r+b", buffering=0) as raw:
            raw.seek(self._size)
            if self.path.stat().st_size < self._size or raw.read() != self._tail:
                raise ValueError(
                    f"Another writer has changed {self.path} since this study read it. Nothing "
                    "was recorded: use Study.load again, then repeat this call."
                )
            raw.truncate(self._size)
            self._tail = b""
            raw.seek(self._size)
            try:
                written = 0
                while written < len(line):
                    written += raw.write(line[written:])
                os.fsync(raw.fileno())
            except BaseException:  # a full disk, or an interrupt
                raw.truncate(self._size)
                raise
        self._size, self._lines, self._unfinished = self._size + len(line), self._lines + 1, False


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
