"""Pending purchases as a spreadsheet to fill in, and back."""

import hashlib
import json
import os
import warnings
from pathlib import Path
from typing import Any

import pandas as pd

from bayesacq.arguments import require
from bayesacq.data.columns import as_number, find_level, fold
from bayesacq.data.decimals import with_decimal_points
from bayesacq.data.purchases import Purchase, cells_of
from bayesacq.data.table import Cell
from bayesacq.io.sheets import Format, as_text, read_sheet
from bayesacq.study import answers, codec
from bayesacq.study.study import Study

HEADER = ["row", "item", "column", "value", "expects", "key"]
DECLINE_WORDS = ("decline", "declined")


def write_worklist(study: Study, path: str | os.PathLike[str]) -> None:
    """Write the pending purchases to a .csv or .xlsx file, with a blank `value` for each gap.

    An earlier worklist is replaced only if everything filled in it has been read.
    """
    path = Path(path)
    check_writable(study, path)
    lines = [
        (
            str(row),
            str(purchase.item),
            str(column),
            None,
            _expects(study, column),
            _key((row, column)),
        )
        for purchase in study.pending
        for row, column in study.state.open_cells(purchase)
    ]
    sheet = pd.DataFrame(lines, columns=HEADER, dtype=object)
    if path.suffix.lower() == ".csv":
        sheet.map(as_text).to_csv(path, index=False, encoding="utf-8-sig")
        return
    with pd.ExcelWriter(path, engine="openpyxl") as writer:
        sheet.to_excel(writer, sheet_name="worklist", index=False, freeze_panes=(1, 0))
        for name, cells in zip(HEADER, writer.sheets["worklist"].columns):
            width = max(len(str(cell.value)) for cell in cells)
            writer.sheets["worklist"].column_dimensions[cells[0].column_letter].width = (
                min(max(width, 12), 60) + 2
            )
            for cell in cells if name != "value" else ():
                cell.data_type, cell.number_format = "s", "@"  # or "=A1" becomes a formula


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
    """
    if decimal not in (None, ".", ","):
        raise ValueError(f'`decimal` must be "." or ",", not {decimal!r}.')
    values, declined = _read(study, path, Format(decimal=decimal, encoding=encoding))
    answers.new_cells(study.table, values)  # a refusal comes before any warning
    for (row, column), value in values.items():
        levels = study.table.columns[column].levels
        if levels and find_level(levels, value) is None:
            warnings.warn(
                f"{value!r} in row {row!r} is a new category of {column!r}. If it is a slip, "
                "mend it with `Study.correct`.",
                stacklevel=2,
            )
    return study.enter(values, declined)


def check_name(path: Path) -> None:
    if path.suffix.lower() not in (".csv", ".xlsx"):
        raise ValueError(f"A worklist's name ends in .csv or .xlsx, unlike {path.name}.")
    if not path.parent.is_dir():
        raise ValueError(f"The folder {path.parent} does not exist.")


def check_writable(study: Study, path: Path) -> None:
    check_name(path)
    if not path.exists() or not path.stat().st_size:
        return
    if all(_may_hold_news(study, path, decimal) for decimal in ".,"):
        raise ValueError(
            f"{path} holds values that this study has not been told. Read it in first, or write "
            "to another file."
        )


def _may_hold_news(study: Study, path: Path, decimal: str) -> bool:
    try:
        values, declined = _read(study, path, Format(decimal=decimal))
        return bool(answers.new_cells(study.table, values) or declined & _awaited(study))
    except ValueError:
        return True


def _awaited(study: Study) -> set[Cell]:
    return {cell for purchase in study.pending for cell in study.state.open_cells(purchase)}


def _read(
    study: Study, path: str | os.PathLike[str], form: Format
) -> tuple[dict[Cell, Any], set[Cell]]:
    """The filled values by cell, and the declined cells."""
    sheet = read_sheet(path, ["key", *HEADER], form)
    for name in ("key", "row", "column", "value"):
        require(name, sheet.columns, "The worklist's column", "there")
    state = study.state
    purchases = [*study.pending, *state.withdrawn, *(step.pick.purchase for step in state.steps)]
    asked = {_key(cell): cell for purchase in purchases for cell in cells_of(purchase)}
    values: dict[Cell, Any] = {}
    declined, superseded = set(), state.corrected - _awaited(study)
    for line, written in sheet.iterrows():
        if written["value"] is None:
            continue
        cell = asked.get(fold(written["key"]))
        if cell is None or not (
            _shows(written["row"], cell[0]) and _shows(written["column"], cell[1])
        ):
            raise ValueError(
                f"Line {line} (row {written['row']!r}, {written['column']!r}) is not one that "
                "this study asked for. Keep each line whole, with its key."
            )
        column = study.table.columns[cell[1]]
        if column.reads_as_gap(written["value"]) or cell in superseded:
            continue
        if (
            fold(written["value"]) in DECLINE_WORDS
            and find_level(column.levels or (), written["value"]) is None
        ):
            declined.add(cell)
        elif values.setdefault(cell, written["value"]) != written["value"]:
            raise ValueError(
                f"Line {line} gives a second value for {cell[1]!r} of row {cell[0]!r}."
            )
    numbers = with_decimal_points(
        pd.DataFrame({"value": list(values.values())}, dtype=object),
        form.decimal,
        typed_by_hand=True,
    )
    for cell, number in zip(list(values), numbers["value"]):
        if find_level(study.table.columns[cell[1]].levels or (), values[cell]) is None:
            values[cell] = number
    return values, declined


def _key(cell: Cell) -> str:
    """Names a cell in a way that no spreadsheet reformats, as it may the row's id."""
    return "k" + hashlib.sha256(json.dumps(codec.encode(cell)).encode()).hexdigest()[:12]


def _shows(written: Any, name: Any) -> bool:
    text = fold(name).lstrip("'")
    may_be_reformatted = as_text(text) != text and as_number(text) is None
    written = fold(written).lstrip("'")
    same_number = as_number(text) is not None and as_number(written) == as_number(text)
    return written == text or same_number or may_be_reformatted


def _expects(study: Study, column: Any) -> str:
    levels = study.table.columns[column].levels
    if levels is None:
        return "a value" if study.table.gaps([column]).all() else "a number"
    return "one of: " + " | ".join(map(str, levels[:12])) + " | …" * (len(levels) > 12)
