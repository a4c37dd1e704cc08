"""Pending purchases as a spreadsheet to fill in, and back."""

import hashlib
import io
import json
import os
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from math import isclose
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import numpy as np
import pandas as pd

from bayesacq.arguments import require
from bayesacq.data.annotators import UNSURE
from bayesacq.data.cells import as_number, find_level, fold
from bayesacq.data.columns import Column
from bayesacq.data.decimals import MARKS, check_mark
from bayesacq.data.purchases import Purchase, cells_of
from bayesacq.data.reader import by_column
from bayesacq.data.table import Cell, Table
from bayesacq.io.marks import settle_marks, without_signs
from bayesacq.io.sheets import Format, as_text, read_sheet
from bayesacq.saving import save
from bayesacq.study import codec, intake
from bayesacq.study.study import Study

HEADER = ["row", "item", "column", "value", "expects", "key"]
CHANCE = "chance"  # a last column, where purchases were drawn. It is never read back
DECLINE_WORDS = ("decline", "declined")


def write_worklist(study: Study, path: str | os.PathLike[str]) -> None:
    """Write the pending purchases to a .csv or .xlsx file, with a blank `value` for each gap.

    An earlier worklist is replaced only if its values have been read, and nothing was added to it.

    Examples
    --------
    >>> batch = study.ask_batch(2)
    >>> _ = ba.write_worklist(study, "week1.csv")
    >>> len(pd.read_csv("week1.csv"))
    2
    """
    path, table = Path(path), study.table
    check_writable(study, path)
    state = study.state
    asked = [(p, c) for p in state.pending for c in _lines(table, state.open_cells(p.purchase))]
    cells = [(pick.purchase.item, cell) for pick, cell in asked]
    lines = [
        (*map(_printable, (row, item, name)), None, _expects(table, name), _key((row, name)))
        for item, (row, name) in cells
    ]
    sheet = pd.DataFrame(lines, columns=HEADER, dtype=object)
    if any(pick.chance > 0 for pick, _ in asked):
        chances = [float(f"{p.chance:.4g}") if p.chance > 0 else None for p, _ in asked]
        sheet[CHANCE] = pd.Series(chances, dtype=object)
    if path.suffix.lower() == ".csv":
        save(path, sheet.map(as_text).to_csv(index=False).encode("utf-8-sig"))
    else:
        expects_text = [_column(table, name).levels is not None for _, (_, name) in cells]
        save(path, _workbook(sheet, expects_text))


def _workbook(sheet: pd.DataFrame, expects_text: list[bool]) -> bytes:
    """The sheet as .xlsx. Cells are text, or "=A1" would become a formula and "1-2" a date."""
    with pd.ExcelWriter(content := io.BytesIO(), engine="openpyxl") as writer:
        sheet.to_excel(writer, sheet_name="worklist", index=False, freeze_panes=(1, 0))
        page = writer.sheets["worklist"]
        for name, cells in zip(sheet.columns, page.columns):
            width = max(len(str(cell.value)) for cell in cells)
            page.column_dimensions[cells[0].column_letter].width = min(max(width, 12), 60) + 2
            for cell, is_text in zip(cells[1:], expects_text):
                if name != "value":
                    cell.data_type = "s"
                if name != "value" or is_text:
                    cell.number_format = "@"
    return content.getvalue()


def read_worklist(
    study: Study,
    path: str | os.PathLike[str],
    *,
    decimal: str | None = None,
    encoding: str = "utf-8-sig",
) -> list[Purchase]:
    """Tell the study a filled worklist, whole or in part. Reading it again changes nothing.

    Blank values stay pending, and the word "decline" declines. If any value is refused, none is
    recorded. Returns the purchases that got new values.

    Examples
    --------
    >>> purchase = study.ask()
    >>> _ = ba.write_worklist(study, "week1.csv")
    >>> pd.read_csv("week1.csv").assign(value=2.5).to_csv("week1.csv", index=False)
    >>> _ = ba.read_worklist(study, "week1.csv")
    >>> study.pending
    []
    """
    check_mark(decimal)
    values, declined = _read(study, _read_lines(path, encoding), decimal)
    return study.enter(values, declined)


def check_name(path: Path) -> None:
    if path.suffix.lower() not in (".csv", ".xlsx"):
        raise ValueError(f"A worklist's name ends in .csv or .xlsx, unlike {path.name}.")
    if not path.parent.is_dir():
        raise ValueError(f"The folder {path.parent} does not exist.")


def check_writable(study: Study, path: Path) -> None:
    """Refuse to overwrite a worklist that holds unread values, or anything that a person added."""
    check_name(path)
    if not path.exists() or not path.stat().st_size:
        return
    try:
        sheet = _read_lines(path, "utf-8-sig")
    except ValueError as error:
        raise ValueError(
            f"{path} is left as it is, since it cannot be checked for unread values. Write to "
            f"another file. {error}"
        ) from None
    if all(_may_hold_news(study, sheet, decimal) for decimal in (None, *MARKS)):
        raise ValueError(
            f"{path} holds values that this study has not been told. Read it in first, or write "
            "to another file."
        )
    if added := _additions(sheet, path):
        raise ValueError(
            f"Writing {path} again would erase what was added to it: {', '.join(added)}. Write to "
            "another file."
        )


def _may_hold_news(study: Study, sheet: pd.DataFrame, decimal: str | None) -> bool:
    """Whether the sheet, read with this decimal mark, is unreadable or would change the study."""
    with suppress(ValueError):
        values, declined = _read(study, sheet, decimal)
        return bool(intake.unseen_cells(study.table, values) or declined & _awaited(study))
    return True


def _additions(sheet: pd.DataFrame, path: Path) -> list[str]:
    """Phrases for what the file holds beyond what `write_worklist` wrote."""
    added = [f"the column {name!r}" for name in sheet if name not in (*HEADER, CHANCE)]
    added += [f"line {line}" for line in sheet.index[sheet["key"].isna()][:3]]
    if sheet.attrs["header"] > 1:
        added.append("lines above the header")
    if path.suffix.lower() == ".xlsx":
        import openpyxl

        book = openpyxl.load_workbook(path)
        if len(book.sheetnames) > 1:
            added += [f"the sheet {name!r}" for name in book.sheetnames if name != "worklist"]
        comments = (cell for row in book.worksheets[0].rows for cell in row if cell.comment)
        added += [f"the comment on {cell.coordinate}" for cell in comments][:3]
        with ZipFile(path) as parts:
            if any(name.startswith(("xl/media/", "xl/charts/")) for name in parts.namelist()):
                added.append("a picture or a chart")
    return added


def _awaited(study: Study) -> set[Cell]:
    return {cell for purchase in study.pending for cell in study.state.open_cells(purchase)}


def _read_lines(path: str | os.PathLike[str], encoding: str) -> pd.DataFrame:
    sheet = read_sheet(path, ["key", *HEADER, CHANCE], Format(encoding=encoding))
    for name in ("key", "row", "column", "value"):
        require(name, sheet.columns, "The worklist's column", "there")
    return sheet


def _read(
    study: Study, sheet: pd.DataFrame, decimal: str | None
) -> tuple[dict[Cell, Any], set[Cell]]:
    """The filled values by cell, and the declined cells."""
    state, table = study.state, study.table
    purchases = [*study.pending, *state.withdrawn, *(step.pick.purchase for step in state.steps)]
    asked = {_key(cell): cell for p in purchases for cell in _lines(table, cells_of(p))}
    names = {_shown(name) for cell in asked.values() for name in cell}
    values: dict[Cell, Any] = {}
    declined, superseded = set(), set(_lines(table, state.corrected - _awaited(study)))
    for line, key, row, name, value in sheet[["key", "row", "column", "value"]].itertuples():
        if value is None:
            continue
        cell = asked.get(fold(key))
        if cell is None or not (_shows(row, cell[0], names) and _shows(name, cell[1], names)):
            raise ValueError(
                f"Line {line} (row {row!r}, {name!r}) is not one that this study asked for. Keep "
                "each line whole, with its key."
            )
        column = _column(table, cell[1])
        if cell in superseded or (column.reads_as_gap(value) and cell in values):
            continue
        if fold(value) in DECLINE_WORDS and column.find(value) is None:
            declined.add(cell if cell[1] in table.columns else (cell[0], table.label))
            continue
        value = _as_typed(column, value, line)
        if cell in values and values[cell] != value and not column.reads_as_gap(values[cell]):
            raise ValueError(
                f"Line {line} gives a second value for {cell[1]!r} of row {cell[0]!r}."
            )
        values[cell] = value
    return _as_meant(table, values, decimal), declined


def _as_typed(column: Column, value: Any, line: int) -> Any:
    """A value without the apostrophe that keeps it from being reformatted."""
    if not isinstance(value, str) or column.find(value) is not None:
        return value
    if value.startswith("'"):
        return value[1:]
    if column.verbatim and (at := find_level(column.levels or (), value)) is not None:
        code = (column.levels or ())[at]
        if len(value) < len(str(code)):
            raise ValueError(
                f"Line {line} has {value!r}, which may be what a spreadsheet made of the code "
                f"{code!r}. Write '{code} or '{value}, with the apostrophe."
            )
    return value


def _as_meant(table: Table, values: dict[Cell, Any], decimal: str | None) -> dict[Cell, Any]:
    """The values that are not gaps, as the table reads them but with this file's decimal mark."""
    told = by_column(values)
    numbers = {
        name: own[[value not in (table.columns[name].levels or ()) for value in own]]
        for name, own in told.items()
        if not _column(table, name).verbatim
    }
    notations = {name: table.reader.notation(name) for name in numbers}
    if decimal:
        notations = {
            n: replace(own, decimal=decimal, assumed=False) for n, own in notations.items()
        }
    notations = settle_marks(without_signs(table, numbers), notations, typed_by_hand=not decimal)
    return {
        (row, name): value
        for name, own in told.items()
        for row, value in table.read_cells(name, own, notations.get(name)).items()
        if not _column(table, name).reads_as_gap(value)
    }


def _lines(table: Table, cells: Iterable[Cell]) -> list[Cell]:
    """The cells that get a line each: these, and the status of a label that may be censored."""
    names = {table.label: table.label_columns}
    return [(row, each) for row, name in cells for each in names.get(name, [name])]


def _column(table: Table, name: Any) -> Column:
    """The table's column of that name, or for the statuses an empty column of codes."""
    return table.columns.get(name) or Column(name, np.empty(0), (), verbatim=True)


def _key(cell: Cell) -> str:
    """Names a cell in a way that no spreadsheet reformats, as it may the row's id.

    Worklists that are out carry it, so it must never change. A time's unit is no part of it.
    """
    text = re.sub(r', "unit": "\w+"}', "}", json.dumps(codec.encode(cell)))
    return "k" + hashlib.sha256(text.encode()).hexdigest()[:12]


def _printable(name: Any) -> str:
    """The name as a workbook's cell can hold it: without control characters, and cut short."""
    return re.sub(r"[\x00-\x1f\ud800-\udfff\ufffe\uffff]", " ", str(name))[:32_000]


def _shown(name: Any) -> str:
    return "" if name is None else fold(_printable(name)).lstrip("' ")


def _shows(cell: Any, name: Any, names: set[str]) -> bool:
    """Whether a cell is `name` or what a spreadsheet makes of it, and not another of `names`."""
    written, text = _shown(cell), _shown(name)
    if written == text:
        return True
    number, shown = as_number(text), as_number(written.replace(",", "."))
    is_long = len(text) > 15  # a spreadsheet keeps no more digits
    if number is not None and number == shown and not is_long:
        return True
    if written in names:
        return False
    if number is None:
        return as_text(text) != text
    precision = 5e-3 if "e" in written else 1e-14  # as in 1.23E+11
    return shown is not None and isclose(number, shown, rel_tol=precision)


def _expects(table: Table, name: Any) -> str:
    """The text that tells whoever fills in a line what kind of value it takes."""
    if table.censoring and name == table.censoring.column:
        return table.censoring.expects
    if levels := table.columns[name].levels:
        text = "one of: " + " | ".join(map(str, levels[:12])) + " | …" * (len(levels) > 12)
    else:
        text = "a value" if table.gaps([name]).all() else "a number"
    return _printable(text + f", or {UNSURE}" * (name in table.annotators))
