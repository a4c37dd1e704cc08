"""A table file and its TOML settings. The keys are listed in docs/files.md."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from bayesacq.arguments import require
from bayesacq.criteria.precision import Precision
from bayesacq.criteria.risk import RiskReduction
from bayesacq.data.cells import as_number, fold, is_gap, refuse_error
from bayesacq.data.censoring import parted
from bayesacq.data.columns import read_numbers
from bayesacq.data.new_rows import stray_columns
from bayesacq.data.notation import Notation, notation_of, read_notations
from bayesacq.data.plausibility import warn
from bayesacq.data.structure import check_width
from bayesacq.data.table import Table
from bayesacq.io.estimate_settings import read_precision
from bayesacq.io.keys import read_keys, where
from bayesacq.io.loss_settings import read_annotator, read_loss_setting
from bayesacq.io.marks import settle_marks, without_signs
from bayesacq.io.sheets import PARQUET, UNNAMED, WORKBOOKS, Format, read_sheet
from bayesacq.models.formula.model import Formula
from bayesacq.outcomes.survival import Survival

_AS_FOR_TABLE = (
    "label", "classes", "outcome", "transforms", "categorical", "prices", "setup_prices", "panels",
    "fees", "auxiliary", "censored",
)  # fmt: skip
_SUMMARIES = frozenset({"total", "totals", "grand total", "sum", "mean", "average"})


def read_table(table_path: str | os.PathLike[str], settings_path: str | os.PathLike[str]) -> Table:
    """Read a CSV, TSV, Excel or Parquet file as the TOML settings describe it.

    Examples
    --------
    >>> df.to_csv("patients.csv", index=False)
    >>> from pathlib import Path
    >>> _ = Path("study.toml").write_text('label = "diagnosis"')
    >>> ba.read_table("patients.csv", "study.toml").classes
    ('ill', 'well')
    """
    return Settings.read(settings_path).table(table_path)


def read_cases(
    path: str | os.PathLike[str],
    table: Table,
    settings_path: str | os.PathLike[str] | None = None,
    weights: Any = None,
) -> pd.DataFrame:
    """A file of other rows, read as the table's were. A feature that it lacks is all gaps.

    The settings give the file's separator and encoding. `weights` names a column of weights.
    """
    given = {} if settings_path is None else Settings.read(settings_path).values
    id_name = table.ids.name if isinstance(table.ids.name, str) else "id"
    names = {str(name): name for name in (*table.features, *table.label_columns, *table.covariates)}
    form = replace(_format(given), sheet=None, any_name=True)
    cells = _indexed(read_sheet(path, [*names, id_name], form), id_name, required=False)
    cells = cells.rename(columns=names)
    absent = [name for name in table.features if name not in cells]
    for name, near in stray_columns(table, cells.columns).items():
        hint = f"The cases lack {absent}." if near is None else f"Did you mean {near!r}?"
        warn(f"Column {name!r} is not in the table and is ignored. {hint}")
    prices = [price for price in table.prices.values() if isinstance(price, str)]
    may_be_numbers = [
        *prices,
        weights,
        *(n for n, column in table.columns.items() if not column.verbatim),
    ]
    numbers = {name: cells[name] for name in may_be_numbers if name in cells}
    notations = settle_marks(
        without_signs(table, numbers), {name: table.reader.notation(name) for name in numbers}
    )
    meant = {name: table.read_cells(name, cells[name], notations.get(name)) for name in cells}
    words = {name for name, column in table.columns.items() if column.levels is not None}
    words.update(table.groups, table.label_columns[1:])
    typed = {name: own if name in words else _typed(own) for name, own in meant.items()}
    return pd.DataFrame(typed, cells.index).reindex(columns=[*cells, *absent])


@dataclass(frozen=True)
class Settings:
    values: dict[str, Any]

    @classmethod
    def read(cls, path: str | os.PathLike[str]) -> "Settings":
        return cls(read_keys(path))

    def criterion(self, table: Table) -> RiskReduction | Precision:
        if "estimate" in self.values:
            for key in sorted(self.values.keys() & {"loss", "population", "row_weights"}):
                warn(f"The setting `{key}` is for predictions, and has no effect on an [estimate].")
            return read_precision(self.values["estimate"])
        if "loss" not in self.values:
            hint = where(self.values, "loss")
            raise ValueError(f"The settings lack `loss`: what one wrong prediction is worth.{hint}")
        options = {}
        if name := self.values.get("row_weights"):
            weights = pd.Series(read_numbers(name, table.frame[name]), table.ids, name=name)
            if len(lacking := table.targets.intersection(weights.index[weights.isna()])):
                raise ValueError(f"Target {lacking.tolist()[0]!r} has no weight in {name!r}.")
            options["row_weights"] = weights.dropna()
        loss = read_loss_setting(self.values["loss"])
        return RiskReduction(loss, self.values.get("population"), **options)

    def table(self, path: str | os.PathLike[str]) -> Table:
        get, label, cells = self.values.get, self.values["label"], self._cells(path)
        sources = label, *get("annotators", {})
        given = {key: value for key, value in self.values.items() if key in _AS_FOR_TABLE}
        if "event" in self.values or get("outcome") == "survival":
            if "event" not in self.values or get("outcome", "survival") != "survival":
                raise ValueError('The settings `event` and `outcome = "survival"` go together.')
            given["outcome"] = Survival(event=get("event"))
        others = *sources, *self._amounts, *self._statuses
        views = get("views", {c: [c] for c in cells if c not in others})
        modelled = {*sources, *get("auxiliary", []), *(c for view in views.values() for c in view)}
        if unnamed := [c for c in cells if c in modelled and c.startswith(UNNAMED)]:
            raise ValueError(f"The table has an {unnamed[0]}. Name it, or list the `[views]`.")
        for name, own in get("annotators", {}).items():
            if name not in cells and read_annotator(name, own).price is None:
                raise ValueError(
                    f"The setting `annotators.{name}` lacks `price`, and has no column."
                )
        in_formula = self.model.columns if self.model else ()
        df, notations = self._read_cells(
            cells, modelled.union(self._amounts, self._statuses, in_formula)
        )
        by_text = {str(row): row for row in df.index}
        return Table(
            df,
            views=views,
            targets=get("targets") and [by_text.get(str(row), row) for row in get("targets", [])],
            annotators={name: read_annotator(name, a) for name, a in get("annotators", {}).items()},
            **given,
        ).with_notations(notations)

    @property
    def model(self) -> Formula | None:
        return Formula(self.values["formula"]) if "formula" in self.values else None

    @property
    def _statuses(self) -> list[str]:
        return [self.values[key] for key in ("event", "censored") if key in self.values]

    @property
    def _amounts(self) -> list[str]:
        """The columns that hold prices or weights."""
        get = self.values.get
        asked = [read_annotator(name, own).price for name, own in get("annotators", {}).items()]
        given = get("row_weights"), *get("prices", {}).values(), *asked
        return [name for name in given if isinstance(name, str)]

    def _cells(self, path: str | os.PathLike[str]) -> pd.DataFrame:
        get = self.values.get
        features = [column for columns in get("views", {}).values() for column in columns]
        check_width(len(features))
        required: dict[str, Any] = {
            key: [get(key)] for key in ("label", "row_weights") if key in self.values
        }
        names = [get("label"), get("id", "id"), *features, *self._amounts, *get("annotators", {})]
        names += [*self._statuses, *(self.model.columns if self.model else ())]
        for key in ("categorical", "auxiliary"):
            required[key] = get(key, [])
            names += required[key]
        for key in ("prices", "transforms", "missing", "substitutes", "decimal"):
            names += get(key, {}) if isinstance(get(key), dict) else []
        form = replace(_format(self.values), all_modelled="views" not in self.values)
        sheet = read_sheet(path, [str(name) for name in names], form)
        _warn_of_idle_keys(self.values, Path(path))
        cells = _indexed(sheet, get("id", "id"), required="id" in self.values)
        for key, columns in required.items():
            for column in columns:
                require(column, cells.columns, f"The setting `{key}`:", "a column")
        return cells

    def _read_cells(
        self, cells: pd.DataFrame, used: set[str]
    ) -> tuple[pd.DataFrame, dict[Any, Notation]]:
        """The cells as they are meant, and the notations for later ones."""
        get, label = self.values.get, self.values["label"]
        given = read_notations(cells.columns, get("missing"), get("decimal"), get("substitutes"))
        declared = {name: notation_of(name, given, label, get("annotators", {})) for name in cells}
        codes = set(get("categorical", [])) - {label}
        numbers = {name: own for name, own in cells.items() if name in used and name not in codes}
        if self._statuses:
            numbers[label] = parted(cells[label])[0]
        settled, columns = settle_marks(numbers, declared), {}
        for name, own in cells.items():
            if name == label and self._statuses:
                columns[name] = _typed(settled[name].read_bounds(name, own))
            elif name in settled:
                classes = get("classes", []) if name in (label, *get("annotators", {})) else []
                columns[name] = _typed(settled[name].read(name, own, classes), classes)
            elif name in codes and name in used:
                columns[name] = declared[name].read(name, own, verbatim=True)
            else:
                meant = declared[name].read_unused(name, own)
                columns[name] = meant if name in codes else _typed(meant)
            if name in codes:
                _warn_of_float_codes(name, columns[name])
        # Later values may come from other hands, so a comma that was only found stays in doubt.
        found = {
            name: replace(notation, assumed=True)
            for name, notation in settled.items()
            if notation.decimal == "," and not declared[name].decimal
        }
        return pd.DataFrame(columns, cells.index), given | found


def _format(settings: dict[str, Any]) -> Format:
    return Format(**{k: settings[k] for k in ("separator", "encoding", "sheet") if k in settings})


def _warn_of_idle_keys(settings: dict[str, Any], path: Path) -> None:
    is_workbook = path.suffix.lower() in WORKBOOKS
    is_text = not is_workbook and path.suffix.lower() not in PARQUET
    for key, applies in {"sheet": is_workbook, "separator": is_text, "encoding": is_text}.items():
        if key in settings and not applies:
            kind = "a workbook" if key == "sheet" else "a text file"
            warn(f"The setting `{key}` has no effect on {path.name}, which is not {kind}.")


def _warn_of_float_codes(name: str, cells: pd.Series) -> None:
    """They may be versions, or whole numbers that a program saved as floats."""
    codes = [cell for cell in cells.dropna().unique() if not is_gap(cell)]
    if codes and all(isinstance(code, str) and re.fullmatch(r"\d+\.0", code) for code in codes):
        warn(
            f"Every code in {name!r} ends in .0, and is kept as written: {codes[0]!r}. If they "
            "are whole numbers, save them without the decimal."
        )


def _indexed(cells: pd.DataFrame, name: str, required: bool) -> pd.DataFrame:
    """Ids stay as written, unless all are plain whole numbers."""
    named = required or name in cells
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
        refuse_error(name, row)
        if pd.isna(row):
            raise ValueError(f"Line {line} has no {name!r}. Give it one, or remove the line.")
    if len(cells) and cells.iloc[-1].isna().all():
        warn(f"The last row, {ids.iloc[-1]!r}, is empty. Is it a note?")
    if ids.dtype == object:
        whole = all(re.fullmatch(r"0|-?[1-9]\d{0,17}", str(row)) for row in ids)
        ids = ids.map(int) if whole else ids.infer_objects()
    return cells.set_axis(pd.Index(ids, name=name))


def _typed(cells: pd.Series, classes: Sequence[Any] = ()) -> pd.Series:
    """Numbers or booleans where every cell is one. `Table` judges the rest."""
    if cells.dtype != object or any(isinstance(c, str) for c in classes):
        return cells
    if not all(map(pd.api.types.is_scalar, cells)):
        return cells
    distinct = [cell for cell in cells.dropna().unique() if not is_gap(cell)]
    if distinct and {fold(cell) for cell in distinct} <= {"true", "false"}:
        return cells.map({cell: fold(cell) == "true" for cell in distinct}).astype("boolean")
    numbers = {cell: as_number(cell) for cell in distinct}
    if None in numbers.values() or (distinct and pd.isna(list(numbers.values())).all()):
        return cells.where(cells.isin(distinct), None)
    return cells.map(numbers).astype(float)
