"""A file's cells, as people save them: the header found, blank rows and stray spaces gone."""

import csv
import io
import os
import re
import zipfile
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from bayesacq.data import limits
from bayesacq.data.columns import fold

SEPARATORS = (",", ";", "\t", "|")
WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
END = "\x03"  # a last line, which an open quote would swallow with all the rows before it
UNNAMED = "unnamed column"
HEADER_WITHIN = 50  # lines


@dataclass(frozen=True)
class Format:
    """What a file may not show by itself. None is worked out, or refused if ambiguous."""

    separator: str | None = None
    decimal: str | None = None
    encoding: str = "utf-8-sig"
    sheet: str | None = None


def read_sheet(path: str | os.PathLike[str], names: Sequence[str], form: Format) -> pd.DataFrame:
    """The rows below the header, which is the line that has `names[0]`.

    Columns that match `names` but for case and spaces take those names. Text files give text;
    empty cells are None. The index is the line number.
    """
    path = Path(path)
    if not path.is_file():
        raise ValueError(f"There is no file {path}.")
    try:
        if path.suffix.lower() in (".parquet", ".pq"):
            frame = pd.read_parquet(path)
            frame = frame.reset_index(drop=frame.index.names == [None])
            return _named(frame, list(frame.columns), names, path)
        read = _read_workbook if path.suffix.lower() in WORKBOOKS else _read_text
        grid = read(path, names, form)
    except ImportError as error:
        extras = "bayesacq's `excel` or `parquet` extra"
        raise ValueError(
            f"Reading {path.name} needs another package, as in {extras}: {error}"
        ) from None
    except (zipfile.BadZipFile, csv.Error, KeyError) as error:
        raise ValueError(f"{path.name} is damaged, or is not what its name says: {error}") from None
    grid = grid.map(_stripped).astype(object)
    grid = grid.where(grid.notna(), None).dropna(how="all")
    return _named(grid.iloc[1:], list(grid.iloc[0]), names, path)


def _read_text(path: Path, names: Sequence[str], form: Format) -> pd.DataFrame:
    try:
        text = path.read_text(form.encoding)
    except (UnicodeError, LookupError):
        text = "\0"
    if "\0" in text:
        raise ValueError(
            f"{path.name} is not text in the encoding {form.encoding!r}. Save it as CSV UTF-8, or "
            'set `encoding`, for example to "cp1252" or "utf-16".'
        )
    limits.refuse_above(limits.ROWS + HEADER_WITHIN, text.count("\n"), "lines", "Use a sample.")
    lines = text.split("\n")
    found = {
        separator: _find_header(
            (
                next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
                for line in lines[:HEADER_WITHIN]
            ),
            names,
        )
        for separator in ([form.separator] if form.separator else SEPARATORS)
    }
    separator = max(found, key=found.__getitem__)
    matches, header = found[separator]
    if not matches:
        raise _no_header(path, names, "`separator`")
    body = "\n".join(lines[header:]) + f"\n{END}"
    rows = csv.reader(io.StringIO(body), delimiter=separator, skipinitialspace=separator != " ")
    *numbered, (_, last) = ((header + rows.line_num, cells) for cells in rows)
    if last != [END]:
        line = numbered[-1][0] + 1 if numbered else header + 1
        raise ValueError(f"Line {line} of {path.name} opens a quote that is never closed.")
    grid = {line: cells for line, cells in numbered if any(cell.strip() for cell in cells)}
    _check_widths(grid, path, separator)
    return pd.DataFrame(list(grid.values()), list(grid), dtype=object)


def _check_widths(grid: dict[int, list[str]], path: Path, separator: str) -> None:
    """pandas pads a short line in silence, which would shift or lose values."""
    header = next(iter(grid.values()))
    named = max(at for at, name in enumerate(header) if name.strip()) + 1
    for line, cells in grid.items():
        if len(cells) < named or any(cell.strip() for cell in cells[len(header) :]):
            raise ValueError(
                f"Line {line} of {path.name} has {len(cells)} cells, and the header has "
                f"{len(header)}. Remove it if it is a note, quote values that hold {separator!r}, "
                "or set `separator`."
            )


def _read_workbook(path: Path, names: Sequence[str], form: Format) -> pd.DataFrame:
    sheets = pd.read_excel(path, sheet_name=None, header=None, dtype=object, na_filter=False)
    if form.sheet is not None:
        if form.sheet not in sheets:
            raise ValueError(f"`sheet` is {form.sheet!r}, but {path.name} has {list(sheets)}.")
        sheets = {form.sheet: sheets[form.sheet]}
    found = {
        name: _find_header(grid.to_numpy()[:HEADER_WITHIN], names) for name, grid in sheets.items()
    }
    most = max(matches for matches, _ in found.values())
    if not most:
        raise _no_header(path, names, "`sheet`")
    name, *others = (name for name in found if found[name][0] == most)
    if others:
        raise ValueError(f"Sheets {[name, *others]} of {path.name} all hold a table. Set `sheet`.")
    grid = sheets[name].iloc[found[name][1] :]
    return grid.set_axis(grid.index + 1)


def _find_header(
    rows: Iterable[Collection[Any]], names: Sequence[str]
) -> tuple[tuple[int, int] | tuple[()], int]:
    """How well the best line matches (by known names, then by cells), and its position."""
    wanted = {fold(name) for name in names}
    best: tuple[tuple[int, int] | tuple[()], int] = (), 0
    for at, row in enumerate(rows):
        cells = {fold(cell) for cell in row} - {""}
        known = len(cells & wanted)
        if (fold(names[0]) in cells or known > 1) and (known, len(cells)) > best[0]:
            best = (known, len(cells)), at
    return best


def _no_header(path: Path, names: Sequence[str], setting: str) -> ValueError:
    return ValueError(
        f"{path.name} has no header with the column {names[0]!r} in its first {HEADER_WITHIN} "
        f"lines. Check that name, or set {setting}."
    )


def _stripped(cell: Any) -> Any:
    return (cell.strip() or None) if isinstance(cell, str) else cell


def _named(body: pd.DataFrame, header: list[Any], names: Sequence[str], path: Path) -> pd.DataFrame:
    spelled = {fold(name): name for name in names}
    columns = {}
    for at, written in enumerate(header):
        if written is None and body.iloc[:, at].isna().all():
            continue
        name = f"{UNNAMED} {at + 1}" if written is None else str(written)
        name = name if name in names else spelled.get(fold(name), name)
        if name in columns:
            raise ValueError(f"Column {name!r} is in {path.name} twice.")
        columns[name] = body.iloc[:, at]
    return pd.DataFrame(columns)


def as_text(value: Any) -> Any:
    """Text that a spreadsheet would run, or turn into a number or a date, behind an apostrophe."""
    if not isinstance(value, str) or re.fullmatch(r"0|[1-9]\d{0,10}", value):
        return value
    return f"'{value}" if re.match(r"\s*[=+\-@'\d.]", value) else value
