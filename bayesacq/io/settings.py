"""A table file and its TOML settings. The keys are listed in docs/files.md."""

import os
import re
import tomllib
import warnings
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import pandas as pd

from bayesacq.arguments import require
from bayesacq.data.annotators import Annotator
from bayesacq.data.columns import as_number, fold, is_gap
from bayesacq.data.decimals import with_decimal_points
from bayesacq.data.table import Table
from bayesacq.io.sheets import UNNAMED, Format, read_sheet

_NUMBER = int, float
_KEYS: dict[str, tuple[type, ...]] = {
    "label": (str,), "id": (str,), "outcome": (str,), "classes": (list,), "targets": (list,),
    "views": (dict,), "prices": (dict,), "setup_prices": (dict,), "annotators": (dict,),
    "panels": (dict,), "fees": (dict,),
    "categorical": (list,), "missing": (list,), "transforms": (dict,),
    "separator": (str,), "decimal": (str,), "encoding": (str,), "sheet": (str,),
    "loss": (*_NUMBER, dict), "population": _NUMBER, "budget": _NUMBER, "kinds": (list,),
}  # fmt: skip
_WORDS = {str: "text in quotes", list: "a list in brackets", dict: "a [section]", int: "a number"}
_SUMMARIES = frozenset({"total", "totals", "grand total", "sum", "mean", "average"})


def read_table(table_path: str | os.PathLike[str], settings_path: str | os.PathLike[str]) -> Table:
    """Read a CSV, TSV, Excel or Parquet file as the TOML settings describe it."""
    return Settings.read(settings_path).table(table_path)


@dataclass(frozen=True)
class Settings:
    values: dict[str, Any]

    @classmethod
    def read(cls, path: str | os.PathLike[str]) -> "Settings":
        try:
            values = tomllib.loads(Path(path).read_text("utf-8-sig"))
        except (OSError, UnicodeError, tomllib.TOMLDecodeError) as error:
            raise ValueError(f"The settings in {path} cannot be read as TOML: {error}") from None
        for key, value in values.items():
            require(key, _KEYS, "The key", "a setting")
            _check_type(key, value, _KEYS[key])
        if "label" not in values:
            raise ValueError("The settings lack `label`, the column to predict.")
        for view, columns in values.get("views", {}).items():
            _check_type(f"views.{view}", columns, (list,))
            for column in columns:
                _check_type(f"a column of views.{view}", column, (str,))
        for section, types in {"prices": (*_NUMBER, str), "setup_prices": _NUMBER}.items():
            for item, price in values.get(section, {}).items():
                _check_type(f"{section}.{item}", price, types)
        if values.get("decimal", ".") not in (".", ","):
            raise ValueError('The setting `decimal` must be "." or ",".')
        if len(values.get("separator", ",")) != 1:
            raise ValueError('The setting `separator` must be one character, such as ";" or "\\t".')
        return cls(values)

    @property
    def loss(self) -> Any:
        if "loss" not in self.values:
            raise ValueError("The settings lack `loss`: what one wrong prediction is worth.")
        return _matrix("loss", self.values["loss"])

    def table(self, path: str | os.PathLike[str]) -> Table:
        get, label = self.values.get, self.values["label"]
        views = get("views")
        features = [column for columns in (views or {}).values() for column in columns]
        names = [label, get("id", "id"), *features, *get("categorical", []), *get("prices", {})]
        form = Format(
            **{f.name: self.values[f.name] for f in fields(Format) if f.name in self.values}
        )
        cells = self._indexed(read_sheet(path, [str(name) for name in names], form))
        require(label, cells.columns, "The setting `label`:", "a column")
        for column in get("categorical", []):
            require(column, cells.columns, "The setting `categorical`:", "a column")

        missing = {_gap_spelling(word) for word in get("missing", [])}
        codes = [c for c in get("categorical", []) if c != label]
        modelled = [c for c in cells if c in features or c == label or not views]
        if unnamed := [c for c in modelled if c.startswith(UNNAMED)]:
            raise ValueError(f"The table has an {unnamed[0]}. Name it, or list the `[views]`.")
        texts = [c for c in modelled if cells[c].dtype == object and c not in codes]
        cells[texts] = with_decimal_points(cells[texts], form.decimal)
        if missing:
            cells = cells.mask(cells.map(_gap_spelling).isin(missing))
        df = pd.DataFrame(
            {name: (_as_codes if name in codes else _typed)(c) for name, c in cells.items()}
        )
        by_text = {str(row): row for row in df.index}
        return Table(
            df,
            label=label,
            views=views,
            prices=get("prices"),
            classes=get("classes"),
            outcome=get("outcome", "classes"),
            transforms=get("transforms"),
            targets=get("targets") and [by_text.get(str(row), row) for row in get("targets", [])],
            setup_prices=get("setup_prices"),
            panels=get("panels"),
            fees=get("fees"),
            annotators={name: _annotator(name, a) for name, a in get("annotators", {}).items()},
        )

    def _indexed(self, cells: pd.DataFrame) -> pd.DataFrame:
        """Ids stay as written, unless all are plain whole numbers."""
        name = self.values.get("id", "id")
        named = "id" in self.values or name in cells
        for line, first in cells[name if name in cells else cells.columns[0]].tail(3).items():
            if fold(first).rstrip(":") in _SUMMARIES and (
                named or (cells.iloc[:, 0] == first).sum() == 1
            ):
                raise ValueError(f"Line {line} is a summary ({first!r}), not a row. Remove it.")
        if not named:
            return cells.reset_index(drop=True)
        require(name, cells.columns, "The setting `id`:", "a column")
        ids = cells.pop(name)
        for line, row in ids.items():
            if pd.isna(row):
                raise ValueError(f"Line {line} has no {name!r}. Give it one, or remove the line.")
        if len(cells) and cells.iloc[-1].isna().all():
            warnings.warn(f"The last row, {ids.iloc[-1]!r}, is empty. Is it a note?", stacklevel=4)
        if ids.dtype == object:
            whole = all(re.fullmatch(r"0|-?[1-9]\d{0,17}", str(row)) for row in ids)
            ids = ids.map(int) if whole else ids.infer_objects()
        return cells.set_axis(pd.Index(ids, name=name))


def _typed(cells: pd.Series) -> pd.Series:
    """Numbers or booleans where every cell is one. `Table` judges the rest."""
    if cells.dtype != object:
        return cells
    distinct = [cell for cell in cells.dropna().unique() if not is_gap(cell)]
    if distinct and {fold(cell) for cell in distinct} <= {"true", "false"}:
        return cells.map({cell: fold(cell) == "true" for cell in distinct}).astype("boolean")
    numbers = {cell: as_number(cell) for cell in distinct}
    if None in numbers.values() or (distinct and pd.isna(list(numbers.values())).all()):
        return cells.where(cells.isin(distinct), None)
    return cells.map(numbers).astype(float)


def _as_codes(cells: pd.Series) -> pd.Series:
    """Categories as written, so that `250.1` and `250.10` stay two."""
    spelled: dict[str, str] = {}
    texts = (None if is_gap(c) else f"{c:.15g}" if isinstance(c, float) else str(c) for c in cells)
    codes = [text and spelled.setdefault(fold(text), text) for text in texts]
    return pd.Series(codes, cells.index, dtype="category")


def _gap_spelling(cell: Any) -> Any:
    number = as_number(cell)
    return fold(cell) if number is None or pd.isna(number) else number


def _check_type(key: str, value: Any, types: tuple[type, ...]) -> None:
    if isinstance(value, bool) or not isinstance(value, types):
        hint = (
            " Settings that follow a [section] belong to it."
            if key.split(".")[-1] in _KEYS and "." in key
            else ""
        )
        raise ValueError(f"The setting `{key}` must be {_WORDS[types[0]]}, not {value!r}.{hint}")


def _matrix(key: str, value: Any) -> Any:
    """A number, or a section with a row for each class."""
    if not isinstance(value, dict):
        _check_type(key, value, _NUMBER)
        return value
    for row, by_column in value.items():
        _check_type(f"{key}.{row}", by_column, (dict,))
        for column, number in by_column.items():
            _check_type(f"{key}.{row}.{column}", number, _NUMBER)
    return pd.DataFrame.from_dict(value, orient="index")


def _annotator(name: str, values: Any) -> Annotator:
    if not isinstance(values, dict) or set(values) != {"price", "error"}:
        raise ValueError(f"The setting `annotators.{name}` needs just `price` and `error`.")
    return Annotator(values["price"], _matrix(f"annotators.{name}.error", values["error"]))
