"""A table file and its TOML settings. The keys are listed in docs/files.md."""

import os
from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from bayesacq.arguments import require
from bayesacq.criteria.precision import Precision
from bayesacq.criteria.risk import RiskReduction
from bayesacq.data.annotators import Annotator
from bayesacq.data.censoring import parted
from bayesacq.data.columns import read_numbers
from bayesacq.data.new_rows import stray_columns
from bayesacq.data.notation import Notation, notation_of, read_notations
from bayesacq.data.plausibility import warn
from bayesacq.data.structure import check_width
from bayesacq.data.table import Table
from bayesacq.io.conversion import warn_of_float_codes, with_dtype, with_ids
from bayesacq.io.keys import read_keys, where
from bayesacq.io.marks import settle_marks, without_signs
from bayesacq.io.sections import read_annotator, read_loss_setting, read_precision
from bayesacq.io.sheets import PARQUET, UNNAMED, WORKBOOKS, Format, read_sheet
from bayesacq.models.formula.model import Formula
from bayesacq.outcomes.survival import Survival

_AS_FOR_TABLE = (
    "label", "classes", "outcome", "transforms", "categorical", "prices", "setup_prices", "panels",
    "fees", "auxiliary", "censored",
)  # fmt: skip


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
    cells = with_ids(read_sheet(path, [*names, id_name], form), id_name, required=False)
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
    typed = {name: own if name in words else with_dtype(own) for name, own in meant.items()}
    return pd.DataFrame(typed, cells.index).reindex(columns=[*cells, *absent])


@dataclass(frozen=True)
class Settings:
    """A settings file's checked `values`, and the table, model and criterion that they state."""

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
        get, label, cells = self.values.get, self.values["label"], self._sheet(path)
        annotators = self._annotators
        sources = label, *annotators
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
        for name, annotator in annotators.items():
            if name not in cells and annotator.price is None:
                raise ValueError(
                    f"The setting `annotators.{name}` lacks `price`, and has no column."
                )
        used = modelled.union(self._amounts, self._statuses, self._in_formula)
        df, notations = self._read_cells(cells, used)
        by_text = {str(row): row for row in df.index}
        return Table(
            df,
            views=views,
            targets=get("targets") and [by_text.get(str(row), row) for row in get("targets", [])],
            annotators=annotators,
            **given,
        ).with_notations(notations)

    @property
    def model(self) -> Formula | None:
        return Formula(self.values["formula"]) if "formula" in self.values else None

    @property
    def _in_formula(self) -> Collection[str]:
        return self.model.columns if self.model else ()

    @property
    def _annotators(self) -> dict[str, Annotator]:
        sections = self.values.get("annotators", {})
        return {name: read_annotator(name, section) for name, section in sections.items()}

    @property
    def _statuses(self) -> list[str]:
        """The column that says which labels are censored, if there is one."""
        return [self.values[key] for key in ("event", "censored") if key in self.values]

    @property
    def _amounts(self) -> list[str]:
        """The columns that hold prices or weights."""
        get = self.values.get
        asked = [annotator.price for annotator in self._annotators.values()]
        given = get("row_weights"), *get("prices", {}).values(), *asked
        return [name for name in given if isinstance(name, str)]

    def _sheet(self, path: str | os.PathLike[str]) -> pd.DataFrame:
        """The file's cells as written, by row id, with the columns named as the settings do."""
        get = self.values.get
        features = [column for columns in get("views", {}).values() for column in columns]
        check_width(len(features))
        required: dict[str, Any] = {
            key: [get(key)] for key in ("label", "row_weights") if key in self.values
        }
        names = [get("label"), get("id", "id"), *features, *self._amounts, *get("annotators", {})]
        names += [*self._statuses, *self._in_formula]
        for key in ("categorical", "auxiliary"):
            required[key] = get(key, [])
            names += required[key]
        for key in ("prices", "transforms", "missing", "substitutes", "decimal"):
            names += get(key, {}) if isinstance(get(key), dict) else []
        form = replace(_format(self.values), all_modelled="views" not in self.values)
        sheet = read_sheet(path, [str(name) for name in names], form)
        _warn_of_idle_keys(self.values, Path(path))
        cells = with_ids(sheet, get("id", "id"), required="id" in self.values)
        for key, columns in required.items():
            for column in columns:
                require(column, cells.columns, f"The setting `{key}`:", "a column")
        return cells

    def _read_cells(
        self, cells: pd.DataFrame, used: set[str]
    ) -> tuple[pd.DataFrame, dict[Any, Notation]]:
        """The cells under their notations and with dtypes, and the notations for later cells.

        Only the `used` columns have a say in the decimal mark, or can be refused for it.
        """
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
                columns[name] = with_dtype(settled[name].read_bounds(name, own))
            elif name in settled:
                classes = get("classes", []) if name in (label, *get("annotators", {})) else []
                columns[name] = with_dtype(settled[name].read(name, own, classes), classes)
            elif name in codes and name in used:
                columns[name] = declared[name].read(name, own, verbatim=True)
            else:
                meant = declared[name].read_unused(name, own)
                columns[name] = meant if name in codes else with_dtype(meant)
            if name in codes:
                warn_of_float_codes(name, columns[name])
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
