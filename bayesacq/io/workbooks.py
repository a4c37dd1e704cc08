"""A workbook's cells, with a mark for each that has no usable result."""

import re
from collections import defaultdict
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import pandas as pd

from bayesacq.io.damage import opening

UNCALCULATED = "#NOT CALCULATED!"  # stands for a formula that was saved without its result
_CONTROL = re.compile(r"_x(00[01][0-9A-Fa-f])_")  # how Excel stores a carriage return and the like


class Workbook:
    def __init__(self, path: Path) -> None:
        self._path = path
        with opening(path):
            self._book = pd.ExcelFile(path)
            self.sheets: list[str] = self._book.sheet_names
        if not self.sheets:
            self.close()
            raise ValueError(
                f"{path.name} shows no sheet of cells. If it is in the Strict Open XML format, "
                'save it again as "Excel Workbook (.xlsx)".'
            )

    def close(self) -> None:
        self._book.close()

    def first_rows(self, sheet: str, count: int | None) -> list[list[Any]]:
        """The first `count` rows, or all. An error cell is text here; pandas would leave a gap."""
        with opening(self._path):
            if self._book.engine != "openpyxl":
                grid = self._book.parse(
                    sheet, header=None, dtype=object, na_filter=False, nrows=count
                )
                return grid.where(grid.notna(), "#ERROR!").to_numpy().tolist()
            (page := self._book.book[sheet]).reset_dimensions()  # some programs save wrong ones
            return [list(map(_unescaped, row)) for row in islice(page.values, count)]

    def rows(self, sheet: str) -> list[list[Any]]:
        """All rows, with `UNCALCULATED` for each formula that has no result."""
        rows = self.first_rows(sheet, None)
        if self._book.engine == "openpyxl":
            with opening(self._path):
                for row, column in self._uncalculated(sheet, rows):
                    rows[row][column] = UNCALCULATED
        return rows

    def _uncalculated(self, sheet: str, rows: list[list[Any]]) -> list[tuple[int, int]]:
        """The formulas that have no result, or only the zeros that a program wrote in its place."""
        import openpyxl

        formulas = defaultdict(list)
        with closing(openpyxl.load_workbook(self._path, read_only=True)) as book:
            (page := book[sheet]).reset_dimensions()
            for cell in (cell for row in page.rows for cell in row if cell.data_type == "f"):
                formulas[cell.column - 1].append(cell.row - 1)
        zeros = [
            (row, column)
            for column, own in formulas.items()
            if all(rows[row][column] == 0 for row in own)
            for row in own
        ]
        empty = {(r, c) for c, own in formulas.items() for r in own if rows[r][c] is None}
        lacking = [
            (row, column)
            for row, cells in enumerate(self._book.book[sheet].rows if empty else ())
            for column, cell in enumerate(cells)
            if (row, column) in empty and cell.data_type == "n"  # empty text has the type "str"
        ]
        return lacking + (zeros if zeros and self._asks_to_be_calculated() else [])

    def _asks_to_be_calculated(self) -> bool:
        """Whether `fullCalcOnLoad` is set. It is read raw, since openpyxl defaults it to true."""
        with ZipFile(self._path) as parts:
            own = [name for name in parts.namelist() if name.endswith("workbook.xml")]
            return any(re.search(rb'fullCalcOnLoad="(1|true)"', parts.read(name)) for name in own)


def _unescaped(cell: Any) -> Any:
    return _CONTROL.sub(lambda code: chr(int(code[1], 16)), cell) if isinstance(cell, str) else cell
