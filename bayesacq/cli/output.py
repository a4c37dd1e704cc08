"""Printing that suits whatever is at the other end: any encoding, a narrow terminal, or nothing."""

import codecs
import shutil
import sys
import textwrap
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from io import StringIO
from typing import Any

PLAIN = str.maketrans(
    {"±": "+/-", "×": "x", "≤": "<=", "≥": ">=", "─": "-", "│": "|", "├": "|", "└": "`"}
)


class _Lenient:
    """A text stream that spells out what its encoding lacks, as in "<=" or "\\u0141"."""

    def __init__(self, stream: Any) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        spelt = text
        while True:
            try:
                self._stream.write(spelt)
            except UnicodeEncodeError as error:
                if (lacking := error.object[error.start]).isascii():
                    raise
                plain = lacking.translate(PLAIN).encode("ascii", "backslashreplace").decode()
                spelt = spelt.replace(lacking, plain)
            else:
                return len(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


@contextmanager
def lenient_streams() -> Iterator[None]:
    """Within this, no character is an error, and what goes to a closed or absent stream is lost."""
    out, err = (
        StringIO() if stream is None or getattr(stream, "closed", False) else _Lenient(stream)
        for stream in (sys.stdout, sys.stderr)
    )
    with redirect_stdout(out), redirect_stderr(err):
        yield


@contextmanager
def utf8_stdout() -> Iterator[None]:
    """Within this, standard output is UTF-8, so that the ids in a CSV can be read back."""
    if not hasattr(sys.stdout, "buffer"):
        yield
        return
    sys.stdout.flush()
    writer: Any = codecs.getwriter("utf-8")(sys.stdout.buffer)
    with redirect_stdout(writer):
        yield


def say(text: str) -> None:
    """Print prose, broken between words where the terminal is too narrow for a line."""
    for line in text.split("\n"):
        print(textwrap.fill(line, _width(), break_long_words=False, break_on_hyphens=False))


def print_table(frame: Any, index: bool = True) -> None:
    """Print a DataFrame of text as a table, or row by row if the terminal is too narrow."""
    table = frame.to_string(index=index, col_space={name: len(str(name)) + 2 for name in frame})
    if max(map(len, table.splitlines())) <= _width():
        print(table)
        return
    for place, row in frame.iterrows():
        for at, (name, cell) in enumerate(row.items()):
            lead = "" if at else f"{place}." if index else "-"
            print(
                textwrap.fill(
                    f"{name}: {cell}",
                    _width(),
                    initial_indent=f"{lead:3} ",
                    subsequent_indent=" " * 6,
                )
            )


def print_csv(frame: Any) -> None:
    """Print a DataFrame without its index, and guard the text that a spreadsheet would change."""
    from bayesacq.io.sheets import as_text

    frame.rename(columns=as_text).map(as_text).to_csv(sys.stdout, index=False, lineterminator="\n")


def print_result(frame: Any, as_csv: bool) -> None:
    """Print the figures of `estimate` or `evaluate`: as CSV, or as a table with four digits."""
    from bayesacq.data.numerals import numeral

    if as_csv:
        print_csv(frame.reset_index())
    else:
        print_table(frame.map(lambda value: numeral(value, 4), na_action="ignore").fillna("-"))


def _width() -> int:
    """The terminal's width, or COLUMNS if that is set. A file or a pipe has no limit."""
    return shutil.get_terminal_size((sys.maxsize, 0)).columns
