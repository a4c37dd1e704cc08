"""A file's cells, as people save them: the header found, blank rows and stray spaces gone."""

import csv
import os
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bayesacq.data import limits
from bayesacq.data.cells import appearance
from bayesacq.data.frames import as_frame
from bayesacq.io.damage import check_file, opening, refuse_misnamed
from bayesacq.io.workbooks import Workbook

SEPARATORS = (",", ";", "\t", "|")
WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
PARQUET = (".parquet", ".pq")
END = "\x03"  # a last line, which an open quote would swallow with all the rows before it
UNNAMED = "unnamed column"
MONTHS = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
HEADER_WITHIN = 50  # lines

type Match = tuple[int, int] | tuple[()]  # how many known names a line has, and how many cells


@dataclass(frozen=True)
class Format:
    """How to read a file. A field left as None is worked out, or refused if ambiguous."""

    separator: str | None = None
    encoding: str = "utf-8-sig"
    sheet: str | None = None
    any_name: bool = False  # any one of the names marks the header, and not only the first
    all_modelled: bool = False  # so that too many columns can be refused before they are read


def read_sheet(path: str | os.PathLike[str], names: Sequence[str], form: Format) -> pd.DataFrame:
    """The rows below the header, which is the line that has `names[0]`.

    Columns that match `names` but for case and spaces take those names. Text files give text;
    empty cells are None. The index is the line number, and `attrs["header"]` the header's.
    """
    check_file(path := Path(path))
    if path.suffix.lower() in PARQUET:
        with opening(path):
            frame = as_frame(pd.read_parquet(path), path.name)
        _check_column_count(frame.shape[1], form)
        is_numbered = frame.index.names == [None] or set(frame.index.names) <= set(frame.columns)
        return _named(frame := frame.reset_index(drop=is_numbered), list(frame), names, path)
    read = _read_workbook if path.suffix.lower() in WORKBOOKS else _read_text
    try:
        with _cells_of_any_length():
            grid = read(path, names, form)
    except csv.Error as error:
        raise ValueError(f"{path.name} is damaged, or is not what its name says: {error}") from None
    stripped = {line: [_stripped(cell) for cell in cells] for line, cells in grid.items()}
    filled = {line: cells for line, cells in stripped.items() if any(c is not None for c in cells)}
    columns = np.array(list(zip_longest(*filled.values())), object)
    frame = pd.DataFrame(columns.T, list(filled), dtype=object)
    sheet = _named(frame.iloc[1:], list(frame.iloc[0]), names, path)
    sheet.attrs["header"] = frame.index[0]
    return sheet


@contextmanager
def _cells_of_any_length() -> Iterator[None]:
    usual = csv.field_size_limit(2**31 - 1)
    try:
        yield
    finally:
        csv.field_size_limit(usual)


def _read_text(path: Path, names: Sequence[str], form: Format) -> dict[int, list[Any]]:
    """The cells of a CSV file by line number, from the header on."""
    try:
        text = path.read_text(form.encoding)
    except LookupError:
        raise ValueError(
            f'`encoding` {form.encoding!r} is not known. Try "cp1252" or "utf-16".'
        ) from None
    except UnicodeError:
        text = "\0"
    if "\0" in text:
        refuse_misnamed(path)
        raise ValueError(
            f"{path.name} is damaged, or is not text in the encoding {form.encoding!r}. Save it as "
            'CSV UTF-8, or set `encoding`: "cp1252" for a CSV file from Excel on Windows, or '
            '"utf-16".'
        )
    limits.refuse_above(limits.ROWS + HEADER_WITHIN, text.count("\n"), "lines", "Use a sample.")
    lines = [f"{line}\n" for line in text.split("\n")]
    starts = range(min(len(lines), HEADER_WITHIN))
    found = {
        separator: _find_header((next(_rows(lines, at, separator)) for at in starts), names, form)
        for separator in ([form.separator] if form.separator else SEPARATORS)
    }
    separator = max(found, key=found.__getitem__)
    matches, header = found[separator]
    if not matches:
        raise _no_header(path, names, "`separator`")
    rows, start = _rows([*lines, END], header, separator), header
    grid: dict[int, list[str]] = {}
    for cells in rows:
        end = header + rows.line_num
        if end > len(lines) and cells != [END]:
            raise ValueError(f"Line {start + 1} of {path.name} opens a quote that is never closed.")
        if grid and end > start + 1 and _are_rows(lines[start:end], grid[header + 1], separator):
            raise ValueError(
                f"Line {start + 1} of {path.name} opens a quote that runs to line {end}, which "
                'would join these lines into one row. Remove the quote, or write it as "" '
                "within a quoted cell."
            )
        if end <= len(lines) and any(cell.strip() for cell in cells):
            grid[start + 1] = cells
        start = end
    _check_widths(grid, path, separator)
    return grid


def _rows(lines: list[str], start: int, separator: str, strict: bool = False) -> Any:
    rest = islice(lines, start, None)
    return csv.reader(rest, delimiter=separator, skipinitialspace=separator != " ", strict=strict)


def _are_rows(lines: list[str], header: list[str], separator: str) -> bool:
    """Whether a stray quote has joined these lines, and not a cell of several lines."""
    mark = re.escape(separator)
    try:
        list(_rows([re.sub(rf'" +(?={mark}|$)', '"', line) for line in lines], 0, separator, True))
    except csv.Error:
        return True
    unquoted = [re.sub(rf'(?<![^{mark}])"[^"]*"(?={mark}|$)', "", line) for line in lines]
    # In prose a space follows a comma, which tells it apart unless the cells are spaced too.
    outside = re.sub(r'"[^"]*"', "", "".join(lines))
    between_cells = mark if f"{separator} " in outside else rf"{mark}(?! )"
    return sum(len(re.split(between_cells, line)) == len(header) for line in unquoted) > 1


def _check_widths(grid: dict[int, list[str]], path: Path, separator: str) -> None:
    """Refuse a line with too few or too many cells, whose values may be shifted or lost."""
    header = next(iter(grid.values()))
    named = max(at for at, name in enumerate(header) if name.strip()) + 1
    for line, cells in grid.items():
        if len(cells) < named or any(cell.strip() for cell in cells[len(header) :]):
            is_cut = len(cells) < named and line == max(grid)
            raise ValueError(
                f"Line {line} of {path.name} has {len(cells)} cells, and the header has "
                f"{len(header)}. Remove it if it is a note, quote values that hold {separator!r}, "
                f"or set `separator`.{' The file may have been cut short.' * is_cut}"
            )


def _read_workbook(path: Path, names: Sequence[str], form: Format) -> dict[int, list[Any]]:
    with closing(Workbook(path)) as book:
        sheets = book.sheets
        if form.sheet is not None and form.sheet not in sheets:
            raise ValueError(f"`sheet` is {form.sheet!r}, but {path.name} has {sheets}.")
        found = {
            name: _find_header(book.first_rows(name, HEADER_WITHIN), names, form)
            for name in (sheets if form.sheet is None else [form.sheet])
        }
        most = max(matches for matches, _ in found.values())
        if not most:
            raise _no_header(path, names, "`sheet`")
        name, *others = (name for name in found if found[name][0] == most)
        if others:
            raise ValueError(
                f"Sheets {[name, *others]} of {path.name} all hold a table. Keep one, or for the "
                "history set `sheet`."
            )
        rows = book.rows(name)
    return dict(islice(enumerate(rows, 1), found[name][1], None))


def _find_header(
    rows: Iterable[Collection[Any]], names: Sequence[str], form: Format
) -> tuple[Match, int]:
    """The `Match` of the line that is most like a header, and its position. () if none is."""
    wanted = {_heading(name) for name in names}
    best: tuple[Match, int] = (), 0
    for at, row in enumerate(rows):
        cells = {_heading(cell) for cell in row if cell is not None} - {""}
        known = len(cells & wanted)
        is_header = _heading(names[0]) in cells or known > (not form.any_name)
        if is_header and (known, len(cells)) > best[0]:
            _check_column_count(len(cells), form)
            best = (known, len(cells)), at
    return best


def _heading(cell: Any) -> str:
    return appearance(cell).casefold()


def _check_column_count(count: int, form: Format) -> None:
    if form.all_modelled:
        features = count - 3  # the rest may be the ids, the label and the rows' weights
        advice = "List the columns to use under `[views]`."
        limits.refuse_above(limits.FEATURES, features, "or more features", advice)


def _no_header(path: Path, names: Sequence[str], setting: str) -> ValueError:
    return ValueError(
        f"{path.name} has no header with the column {names[0]!r} in its first {HEADER_WITHIN} "
        f"lines. Check that name, or set {setting}."
    )


def _stripped(cell: Any) -> Any:
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 2**63:
        return int(cell)  # as a spreadsheet shows it
    return (cell.strip() or None) if isinstance(cell, str) else cell


def _named(body: pd.DataFrame, header: list[Any], names: Sequence[str], path: Path) -> pd.DataFrame:
    """`body` under its headings, spelt as in `names`. An empty column without one is dropped."""
    spelled = {_heading(name): name for name in names}
    columns = {}
    for at, written in enumerate(header):
        if written is None and body.iloc[:, at].isna().all():
            continue
        name = f"{UNNAMED} {at + 1}" if written is None else str(written)
        name = name if name in names else spelled.get(_heading(name), name)
        if name in columns:
            raise ValueError(f"Column {name!r} is in {path.name} twice.")
        columns[name] = body.iloc[:, at]
    return pd.DataFrame(columns)


def as_text(value: Any) -> Any:
    """Put an apostrophe before text that a spreadsheet would take for a formula, number or date."""
    if not isinstance(value, str) or re.fullmatch(r"0|[1-9]\d{0,10}", value):
        return value
    return (
        f"'{value}"
        if re.match(rf"(?i)\s*(?:[=+\-@'\d.]|(?:{MONTHS})[a-z]*[-/ ]?\d+$)", value)
        else value
    )
