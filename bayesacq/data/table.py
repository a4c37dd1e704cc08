"""The user's table: features, labels, views and prices, checked once and never changed."""

import copy
from collections.abc import Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import cache
from html import escape
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from bayesacq.arguments import check_type, plain, read_amount, require
from bayesacq.compat.names import former_members
from bayesacq.data.annotators import (
    UNSURE,
    Annotator,
    check_errors,
    read_annotators,
    says_unsure,
    warn_of_near_names,
)
from bayesacq.data.censoring import Censoring, censored_column, sides_of
from bayesacq.data.columns import Column
from bayesacq.data.description import describe_columns
from bayesacq.data.frames import as_frame
from bayesacq.data.labels import (
    check_classes,
    is_numeric,
    is_ordered,
    read_labels,
    read_measurements,
    support_of,
)
from bayesacq.data.notation import Notation, read_notations
from bayesacq.data.prices import column_prices, read_groups, read_price
from bayesacq.data.spelling import (
    find_groups,
    group_positions,
    spell_features,
    spell_labels,
    whole_codes,
)
from bayesacq.data.structure import (
    check_frame,
    check_width,
    read_columns,
    read_names,
    read_views,
    stored_column,
)

type Cell = tuple[Hashable, Hashable]  # a row's id, and a column or an annotator


def by_column(cells: Mapping[Cell, Any]) -> dict[Any, pd.Series]:
    """Each column's cells, by row."""
    grouped: dict[Any, dict[Any, Any]] = {}
    for (row, name), value in cells.items():
        grouped.setdefault(name, {})[row] = value
    return {
        name: pd.Series(
            list(own.values()), pd.Index(list(own), object, tupleize_cols=False), object
        )
        for name, own in grouped.items()
    }


def _cells_of(df: pd.DataFrame) -> dict[Cell, Any]:
    """Those that are no gaps."""
    return {(row, name): plain(v) for name, own in df.items() for row, v in own.dropna().items()}


def _covariates(df: pd.DataFrame, notations: Mapping[Any, Notation]) -> pd.DataFrame:
    read = df.copy()
    for name, cells in df.items():
        if name in notations and (meant := notations[name].read_unused(name, cells)) is not cells:
            read[name] = meant.infer_objects()
    return read


def _as_groups(cells: pd.Series, earlier: Sequence[Any] = ()) -> pd.Categorical:
    """Codes in no view as categories, after the `earlier` ones. Gaps leave whole numbers whole."""
    if isinstance(cells.dtype, pd.CategoricalDtype) and not earlier:
        return cells.array
    new = find_groups(cells[group_positions(earlier, cells) < 0].astype(object))
    groups = [*earlier, *(int(g) if isinstance(g, float) and g.is_integer() else g for g in new)]
    return pd.Categorical.from_codes(group_positions(groups, cells), groups)


@former_members
@dataclass(frozen=True, init=False, eq=False, repr=False)
class Table:
    """Rows with gaps in their features and labels, and the prices of filling them.

    Parameters
    ----------
    df : DataFrame
        Features in your own units, and the label. Its index names the rows. It is not changed.
        A polars or Arrow frame will do; its rows are numbered.
    label : str
        The column to predict.
    views : mapping, optional
        Name to the columns that are bought together. By default each feature is its own view.
        Columns in no view are carried along, not modelled.
    prices : mapping, optional
        The label column, a view, a column, a panel or a fee, to a number, a Series by row, or
        the name of a column that holds a price for each row. No price means not for sale.
    classes : sequence, optional
        Needed only when the labels seen so far do not show them all.
    targets : sequence, optional
        Ids of the rows whose predictions matter. By default, the rows without a label.
    setup_prices : mapping, optional
        View to the one-off price of a deployment, on top of its price per row. The label
        column or an annotator, to a one-off price that is charged with its first label.
    annotators : mapping, optional
        Name to `Annotator`. A column of that name holds its answers so far, and is no feature.
        A table with annotators needs no features.
    outcome : str or Outcome
        What a label is: "classes", "ordinal" (in the order of `classes`), "continuous",
        "positive" or "count". For the time to an event, `Survival`.
    transforms : mapping, optional
        Feature to "linear" or "log": the scale on which it enters the model. By default a
        numeric feature is nearly linear in its bulk and logarithmic in its tails.
    panels : mapping, optional
        Name to views or columns that are also sold together, at the price of that name.
    fees : mapping, optional
        Name to the views or columns that share a fee, such as tests on one blood draw. The price
        of that name is added to a purchase in a row that has none of them yet.
    categorical : sequence, optional
        Columns of codes: categories as written, even if they look like numbers. One in no
        view is a column of groups for a model of your own.
    missing : sequence, optional
        Further spellings of a gap, such as `[-999]`.
    substitutes : mapping, optional
        Text to what it means, such as `{"<0.01": 0.005}`.
    decimal : {".", ","}, optional
        The decimal mark of numbers that are given as text.
    auxiliary : sequence, optional
        Columns that help to fill the other features' gaps, and are not in the label's model: the
        label is taken to be independent of them, given those features. One in no view becomes
        its own. They can be priced and bought like any feature.
    censored : str, optional
        The column that is "left" where the label lies below the number given, as at a detection
        limit, "right" where it lies above, and otherwise "none". It is a part of the label. A
        label may also be written as "<0.01" or ">4500".

    Notes
    -----
    `missing`, `substitutes` and `decimal` may each be a mapping by column. They and `categorical`
    also hold for every value that is told, added or predicted from later.

    Examples
    --------
    >>> df = pd.DataFrame({"crp": ["<1", "12", "-999"], "name": list("ABC"), "ill": [0, 1, None]})
    >>> ba.Table(df, label="ill", views={"crp": ["crp"]}, missing={"crp": [-999]},
    ...          substitutes={"crp": {"<1": 0.5}}, transforms={"crp": "log"})
    Table of 3 rows: 2 labelled, 1 targets, 1 views, 33% gaps
      ill: label, 2 classes (0, 1)
      crp: numbers, log; <1 is 0.5; -999 is a gap
      name: unused
    """

    label: Hashable
    ids: pd.Index
    views: Mapping[Any, tuple[Any, ...]]
    classes: tuple[Any, ...]
    prices: Mapping[Any, Any]
    setup_prices: Mapping[Any, float]
    annotators: Mapping[str, Annotator]
    columns: dict[Any, Column]  # features, the label, and each annotator's answers
    covariates: pd.DataFrame
    _order: tuple[Any, ...]
    is_target: np.ndarray
    default_targets: bool
    closed_targets: tuple[int, ...] = ()  # positions; they still stand for a `population`
    outcome: Any = "classes"
    classes_listed: bool = True  # by the user; otherwise their order is only the alphabet's
    groups: tuple[Any, ...] = ()  # the covariates that are declared as categories
    panels: ClassVar[Mapping[Any, tuple[Any, ...]]] = {}  # the defaults serve older pickles
    fees: ClassVar[Mapping[Any, tuple[Any, ...]]] = {}
    notations: ClassVar[Mapping[Any, Notation]] = {}
    auxiliary: ClassVar[tuple[Any, ...]] = ()
    unsure: ClassVar[frozenset[Cell]] = frozenset()  # answers that were given, and stay gaps
    censoring: ClassVar[Censoring | None] = None

    def __init__(
        self,
        df: pd.DataFrame,
        *,
        label: Hashable,
        views: Mapping[Any, Sequence[Any]] | None = None,
        prices: Mapping[Any, Any] | None = None,
        classes: Sequence[Any] | None = None,
        targets: Iterable[Any] | None = None,
        setup_prices: Mapping[Any, float] | None = None,
        annotators: Mapping[str, Annotator] | None = None,
        outcome: Any = "classes",
        transforms: Mapping[Any, str] | None = None,
        panels: Mapping[Any, Sequence[Any]] | None = None,
        fees: Mapping[Any, Sequence[Any]] | None = None,
        categorical: Iterable[Any] | None = None,
        missing: Sequence[Any] | Mapping[Any, Sequence[Any]] | None = None,
        substitutes: Mapping[Any, Any] | None = None,
        decimal: str | Mapping[Any, str] | None = None,
        auxiliary: Iterable[Any] | None = None,
        censored: Hashable | None = None,
    ) -> None:
        check_frame(df := as_frame(df, "The table"))
        check_type("classes", classes, Iterable, "a list of the classes")
        require(label, df.columns, "The label", "a column")
        auxiliary, annotators = read_names(df, "auxiliary", auxiliary), read_annotators(annotators)
        notations = read_notations(df.columns, missing, decimal, substitutes)
        vars(self).update(
            label=label, outcome=outcome, notations=notations, columns={}, annotators={}
        )
        vars(self)["censoring"] = Censoring.read(df, label, outcome, censored)
        views, codes = (
            read_views(df, label, views, auxiliary, annotators, self.label_columns[1:]),
            read_names(df, "categorical", categorical),
        )
        whole, df = df, self._with_one_label_column(df)
        if self.censoring:
            labels = censored_column(label, df[label], outcome)
            df[label] = labels.values
        columns = read_columns(
            df, label, views, classes, outcome, transforms, codes, notations, annotators
        )
        if self.censoring:
            columns[label] = labels
        warn_of_near_names(annotators, df.columns)
        answers = df[[name for name in annotators if name in df]]
        df = df.drop(columns=answers.columns)
        covariates = _covariates(df[[c for c in df.columns if c not in columns]], notations)
        groups = [c for c in covariates if c in codes or covariates[c].dtype == "category"]
        for name in groups:
            cells = covariates[name]
            covariates[name] = _as_groups(whole_codes(name, cells) if name in codes else cells)
        vars(self).update(
            views=views,
            classes_listed=classes is not None or is_ordered(df[label]),
            covariates=covariates,
            groups=tuple(groups),
            auxiliary=auxiliary,
        )
        df = whole.drop(columns=answers.columns)
        self._complete(df, columns, prices, targets, setup_prices, annotators, panels, fees)
        said = {
            (row, name): value
            for name, cells in answers.items()
            for row, value in self.read_cells(name, cells.dropna()).items()
        }
        vars(self).update(vars(self.with_cells(said)))

    def _complete(
        self,
        df: pd.DataFrame,
        columns: dict[Any, Column],
        prices: Mapping[Any, Any] | None = None,
        targets: Iterable[Any] | None = None,
        setup_prices: Mapping[Any, float] | None = None,
        annotators: Mapping[str, Annotator] | None = None,
        panels: Mapping[Any, Sequence[Any]] | None = None,
        fees: Mapping[Any, Sequence[Any]] | None = None,
    ) -> None:
        """All that follows once the cells are read: the targets, and what is for sale."""
        for argument, value in (("prices", prices), ("setup_prices", setup_prices)):
            check_type(argument, value, Mapping | pd.Series, "a mapping by name")
        check_type("targets", targets, Iterable, "a list of row ids")
        labels, views = columns[self.label], self.views
        check_errors(annotators := read_annotators(annotators), labels.levels or ())
        if annotators and self.censoring:
            raise ValueError("A table with censored labels cannot have annotators.")
        for name in annotators:
            columns[name] = Column(name, np.full(len(df), np.nan), labels.levels)
        taken = {*df.columns, *views, *columns}
        panels = read_groups("panels", panels, views, taken)
        vars(self).update(
            panels=panels,
            fees=read_groups("fees", fees, {**views, **panels}, {*taken, *panels}),
            ids=df.index.copy(),
            classes=labels.levels or (),
            prices={},
            setup_prices={},
            annotators=annotators,
            columns=columns,
            _order=tuple(dict.fromkeys([*df.columns, *self.label_columns])),
            is_target=np.isnan(labels.values),
            default_targets=targets is None,
        )
        self._check_width(columns)
        if targets is not None:
            vars(self)["is_target"] = np.isin(np.arange(len(df)), self.locate(targets))
        asked = {name: annotator.price for name, annotator in self.annotators.items()}
        vars(self).update(
            vars(
                self.with_prices({**dict({} if prices is None else prices), **asked}, setup_prices)
            )
        )

    @property
    def frame(self) -> pd.DataFrame:
        """A copy of the table as it stands, in your units."""
        cells = {name: column.array for name, column in self.covariates.items()}
        cells |= {name: column.to_array() for name, column in self.columns.items()}
        if self.censoring:
            cells[self.censoring.column] = self.censoring.statuses(self.columns[self.label])
        return pd.DataFrame({name: cells[name] for name in self._order}, index=self.ids)

    @property
    def answers(self) -> pd.DataFrame:
        """What each annotator has said about each row."""
        said = pd.DataFrame({a: self.columns[a].to_array() for a in self.annotators}, self.ids)
        for name, rows in by_column(dict.fromkeys(self.unsure)).items():
            said[name] = said[name].astype(object)
            said.iloc[self.locate(rows.index), said.columns.get_loc(name)] = UNSURE
        return said

    @property
    def learned(self) -> tuple[Any, ...]:
        """The annotators whose errors are not stated."""
        return tuple(name for name, own in self.annotators.items() if own.is_learned)

    @property
    def opinions(self) -> np.ndarray:
        """Their answers (row, annotator), as numbers or as positions among the classes."""
        return np.column_stack([self.columns[name].values for name in self.learned])

    @property
    def stated(self) -> tuple[Any, ...]:
        """The sources of labels whose errors are known: other annotators, and the label column."""
        return (*(name for name, own in self.annotators.items() if not own.is_learned), self.label)

    @property
    def label_columns(self) -> tuple[Any, ...]:
        """The label, and the column that says where it is censored."""
        return (self.label, self.censoring.column) if self.censoring else (self.label,)

    @property
    def features(self) -> tuple[Any, ...]:
        """The modelled columns, view by view."""
        return tuple(column for view in self.views.values() for column in view)

    @property
    def transforms(self) -> dict[Any, str]:
        """The features that have a transform, and which."""
        return {name: c.transform for name, c in self.columns.items() if c.transform}

    @property
    def targets(self) -> pd.Index:
        """Ids of the rows whose predictions matter. One whose label was bought stays listed."""
        return self.ids[self.is_target]

    def __repr__(self) -> str:
        return "\n  ".join([self.headline(), *self._readings()])

    def headline(self) -> str:
        """The table's size, in a line."""
        labelled = int((~self.gaps([self.label])).sum())
        gaps = f", {self.gaps(self.features).mean():.0%} gaps" if self.views else ""
        return (
            f"Table of {len(self.ids):,} rows: {labelled:,} labelled, {len(self.targets):,} "
            f"targets, {len(self.views)} views{gaps}"
        )

    def _readings(self) -> list[str]:
        features = [self.columns[name] for name in self.features]
        prices = [price for price in self.prices.values() if isinstance(price, str)]
        others = {name: "prices" if name in prices else "unused" for name in self.covariates}
        others |= dict.fromkeys(self.stated[:-1], "annotator, error stated")
        others |= dict.fromkeys(self.learned, "annotator, error learned")
        if self.censoring:
            count = np.count_nonzero(sides_of(self.columns[self.label]))
            others[self.censoring.column] = (
                f"part of the label, which is censored in {count:,} rows"
            )
        return describe_columns(
            self.columns[self.label], features, others, self.notations, self.auxiliary
        )

    def _repr_html_(self) -> str:
        parts = {self.label: (self.label,), **self.views, **self.panels, **self.fees}
        summary = pd.DataFrame(
            [
                (name, len(columns), self.gaps(columns).any(axis=1).sum(), self._price_text(name))
                for name, columns in parts.items()
            ],
            columns=["item", "columns", "rows with gaps", "price"],
        )
        readings = "".join(f"<li>{escape(line)}</li>" for line in self._readings())
        return f"<p>{self.headline()}</p>{summary.to_html(index=False)}<ul>{readings}</ul>"

    # The rest is for the package's own use. A change returns a new table.

    def to_dict(self) -> dict[str, Any]:
        """Everything from which `from_dict` builds this table again."""
        later = {name: c.later_levels for name, c in self.columns.items() if c.later_levels}
        return {
            "frame": self.frame,
            "label": self.label,
            "views": [[name, list(columns)] for name, columns in self.views.items()],
            "prices": dict(self.prices),
            "classes": list(self.classes),
            "classes_listed": self.classes_listed,
            "outcome": self.outcome,
            "transforms": self.transforms,
            "categorical": [*(n for n, c in self.columns.items() if c.verbatim), *self.groups],
            **({"auxiliary": list(self.auxiliary)} if self.auxiliary else {}),
            **({"censoring": asdict(self.censoring)} if self.censoring else {}),
            **({"later_levels": later} if later else {}),
            "notations": {name: asdict(notation) for name, notation in self.notations.items()},
            "closed_targets": list(self.closed_targets),
            "targets": self.targets.tolist(),
            "default_targets": self.default_targets,
            "setup_prices": dict(self.setup_prices),
            "panels": dict(self.panels),
            "fees": dict(self.fees),
            "annotators": dict(self.annotators),
            "answers": _cells_of(self.answers),
        }

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "Table":
        """The inverse of `to_dict`. Keys that an earlier release lacked take their defaults.

        Its cells are read already, so no rule for arriving cells applies to them.
        """
        rest = dict(stored)
        df, label, prices, answers = (rest.pop(k) for k in ("frame", "label", "prices", "answers"))
        views, outcome = (
            read_views(df, label, dict(rest.pop("views")), (), rest["annotators"]),
            rest.pop("outcome", "classes"),
        )
        transforms, codes = rest.pop("transforms", {}), rest.pop("categorical", ())
        columns = {
            name: stored_column(name, df[name], transforms.get(name), name in codes)
            for view in views.values()
            for name in view
        }
        for name, count in rest.pop("later_levels", {}).items():
            columns[name] = replace(columns[name], later_levels=count)
        columns[label] = read_labels(label, df[label], rest.pop("classes"), outcome, True)
        table, default_targets = object.__new__(cls), rest.pop("default_targets")
        censoring = Censoring(**rest.pop("censoring")) if "censoring" in rest else None
        if censoring:
            labels = censoring.joined(label, df[label], df[censoring.column])
            columns[label] = censored_column(label, labels, outcome)
        vars(table).update(label=label, censoring=censoring)
        vars(table).update(
            views=views,
            outcome=outcome,
            classes_listed=rest.pop("classes_listed", True),
            notations={},
            covariates=df[[c for c in df if c not in (*columns, *table.label_columns)]].copy(),
            groups=tuple(name for name in codes if name not in columns),
            closed_targets=tuple(rest.pop("closed_targets", ())),
            auxiliary=tuple(rest.pop("auxiliary", ())),
        )
        notations = {name: Notation(**n) for name, n in rest.pop("notations", {}).items()}
        own = {item: price for item, price in prices.items() if item not in rest["annotators"]}
        cls._complete(table, df, columns, own, **rest)
        vars(table).update(default_targets=default_targets)
        return table.with_prices(prices).with_cells(answers).with_notations(notations)

    def with_notations(self, notations: Mapping[Any, Notation]) -> "Table":
        """The table that reads later cells so. Those that it holds are read already."""
        return self._evolve(notations=dict(notations))

    def notation(self, name: Hashable) -> Notation:
        is_as_label = name in self.annotators and name not in self.notations
        return self.notations.get(self.label if is_as_label else name, Notation())

    def read_cells(
        self, name: Hashable, cells: pd.Series, notation: Notation | None = None
    ) -> pd.Series:
        """Cells that arrive for a column, as it would hold them. Every entry point reads by this.

        `with_cells` and `with_rows` take the result, and a journal keeps it.
        """
        cells = self._as_meant(name, cells, notation)
        if (column := self.columns.get(name)) is None:
            return cells
        if name in self.annotators and (unsure := says_unsure(cells, self.classes)).any():
            others = spell_labels(column, cells.astype(object).mask(unsure), self.outcome)
            return others.astype(object).mask(unsure, UNSURE)
        if name == self.label or name in self.annotators:
            return spell_labels(column, cells, self.outcome)
        return spell_features(column, cells)

    def read_rows(self, df: pd.DataFrame) -> pd.DataFrame:
        """`read_cells` for each modelled column of a frame, with any status joined to its label."""
        read = df.copy()
        for name, cells in df.items():
            if name in self.columns:
                read[name] = self.read_cells(name, cells)
        return self._with_one_label_column(read)

    def read_told(self, cells: Mapping[Cell, Any]) -> dict[Cell, Any]:
        """The same for cells by row and column."""
        read: dict[Cell, Any] = {}
        for name, told in by_column(cells).items():
            require(
                name, [*self.columns, *self.label_columns[1:]], "Column", "the label or a feature"
            )
            read |= {(row, name): value for row, value in self.read_cells(name, told).items()}
        read = {cell: read[cell] for cell in cells}
        if not self.censoring:
            return read
        return self.censoring.joined_cells(
            self.label, read, lambda row: self.value(self.locate([row])[0], self.label)
        )

    def _with_one_label_column(self, df: pd.DataFrame) -> pd.DataFrame:
        if not (censoring := self.censoring):
            return df
        statuses, joined = (
            df.get(censoring.column),
            df.drop(columns=censoring.column, errors="ignore"),
        )
        if self.label in df:
            cells = self._as_meant(self.label, df[self.label])
            statuses = None if statuses is None else self._as_meant(censoring.column, statuses)
            strict = censoring.needs_statuses(cells, statuses)
            joined[self.label] = censoring.joined(self.label, cells, statuses, strict)
        return joined

    def _as_meant(
        self, name: Hashable, cells: pd.Series, notation: Notation | None = None
    ) -> pd.Series:
        """Cells for a column, without its missing codes, substitutes and decimal marks."""
        notation = notation or self.notation(name)
        if self.censoring and name == self.label:
            return notation.read_bounds(name, cells)
        if (column := self.columns.get(name)) is None:
            return notation.read_unused(name, cells)
        return notation.read(name, cells, column.levels or (), column.verbatim)

    def read_covariates(self, df: pd.DataFrame) -> pd.DataFrame:
        """The columns in no view, of other rows. One that `df` lacks is all gaps."""
        return _covariates(df.reindex(columns=self.covariates.columns), self.notations)

    def _check_width(self, columns: Mapping[Any, Column]) -> None:
        classes = 2 if support_of(self.outcome) == "ordinal" else len(self.classes)
        check_width(sum(columns[name].width for name in self.features), classes)

    def _evolve(self, **changes: Any) -> "Table":
        table = copy.copy(self)
        vars(table).update(changes)
        return table

    def locate(self, ids: Iterable[Any]) -> np.ndarray:
        """Positions of rows."""
        wanted = [ids] if isinstance(ids, str) else list(ids)
        if len(wanted) == 1:  # as in each `tell`, where building an index takes most of the time
            with suppress(KeyError, TypeError, pd.errors.InvalidIndexError):
                if isinstance(position := self.ids.get_loc(wanted[0]), int):
                    return np.array([position])
        positions = self.ids.get_indexer(wanted)
        if (positions < 0).any():
            raise ValueError(f"Row {plain(wanted[positions.argmin()])!r} is not in the table.")
        return positions

    def gaps(self, columns: Iterable[Any]) -> np.ndarray:
        """Which cells are unobserved, shaped (row, column)."""
        gaps = [np.isnan(self.columns[c].values) for c in columns]
        return np.column_stack(gaps) if gaps else np.empty((len(self.ids), 0), bool)

    def value(self, position: int, name: Hashable) -> Any:
        """A cell in the user's terms, or None."""
        is_unsure = self.unsure and (self.ids[position], name) in self.unsure
        return UNSURE if is_unsure else self.columns[name].value(position)

    def row_prices(self, item: Hashable) -> np.ndarray:
        """An item's price in each row; NaN where it is not for sale."""
        price = self.prices.get(item, np.nan)
        if isinstance(price, pd.Series):
            return price.reindex(self.ids).to_numpy(float)
        if isinstance(price, str):
            return column_prices(self.covariates, price)
        return np.full(len(self.ids), price)

    def _price_text(self, item: Hashable) -> str:
        prices = pd.Series(self.row_prices(item)).dropna()
        if prices.empty:
            return "not for sale"
        return " to ".join(f"{price:,g}" for price in sorted({prices.min(), prices.max()}))

    def confusion(self, source: Any) -> np.ndarray:
        """P(answer | true class) for one of the `stated` sources.

        With numeric labels, a 0-d array: the standard deviation of an answer.
        """
        if source == self.label:
            return np.eye(len(self.classes)) if self.classes else np.zeros(())
        return self.annotators[source].confusion(self.classes, source)

    @property
    def settled(self) -> np.ndarray:
        """Which rows have a label that is certain."""
        if self.classes:
            return (self.label_likelihood() > 0).sum(1) <= 1
        exact = [s for s in self.stated if self.confusion(s) == 0]
        return ~self.gaps(exact).all(1)

    def label_likelihood(self) -> np.ndarray:
        """The likelihood of what the `stated` sources said, given the class: (row, class)."""
        evidence = np.ones((len(self.ids), len(self.classes)))
        for source in self.stated:
            said = self.columns[source].values
            rows = ~np.isnan(said)
            earlier = 1 if source == self.label else evidence[rows]  # the true label settles it
            evidence[rows] = earlier * self.confusion(source).T[said[rows].astype(int)]
        return evidence

    def read_features(self, df: pd.DataFrame) -> dict[Any, Column]:
        """The features of other rows, read as this table's are."""
        columns = {}
        for name in self.features:
            if name not in df:
                raise ValueError(f"The new rows lack column {name!r}. It may be all gaps.")
            cells = self.read_cells(name, df[name])
            columns[name] = self.columns[name].without_rows().holding(cells)
        return columns

    def with_prices(
        self, prices: Mapping[Any, Any], setup_prices: Mapping[Any, float] | None = None
    ) -> "Table":
        merged = dict(self.prices)
        items = [*self.columns, *self.views, *self.panels, *self.fees]
        for item, price in prices.items():
            require(item, items, "The price of", "the label or a feature")
            merged[item] = read_price(item, price, self.covariates)
            if isinstance(merged[item], pd.Series):
                self.locate(merged[item].index)
        for item in (*self.panels, *self.fees):
            if item not in merged:
                raise ValueError(f"The panel or fee {item!r} needs its price in `prices`.")
        setups = dict(self.setup_prices)
        can_be_set_up = [*self.views, self.label, *self.annotators]
        for item, price in dict({} if setup_prices is None else setup_prices).items():
            require(item, can_be_set_up, "The set-up price of", "a view or the label")
            if item not in merged:
                raise ValueError(f"{item!r} has a set-up price, so give it a price per row.")
            setups[item] = read_amount(price, f"The set-up price of {item!r}")
        return self._evolve(prices=merged, setup_prices=setups)

    def with_errors(self, errors: Mapping[Any, Any]) -> "Table":
        """The table in which these annotators have another `error`."""
        changed = {name: replace(self.annotators[name], error=e) for name, e in errors.items()}
        check_errors(annotators := {**self.annotators, **changed}, self.classes)
        return self._evolve(annotators=annotators).with_cells({})

    def with_cells(self, cells: Mapping[Cell, Any]) -> "Table":
        """The table with these cells overwritten."""
        columns, locate = dict(self.columns), cache(self.locate)  # a view's columns share rows
        unsure = set(self.unsure.difference(cells))
        for name, written in by_column(cells).items():
            require(name, self.columns, "Column", "the label or a feature")
            is_read = self.censoring and name == self.label  # a bound is text, with a decimal point
            told = written if is_read else self._as_meant(name, written)
            if name in self.annotators:
                is_unsure = says_unsure(told, self.classes)
                unsure.update((row, name) for row in self.ids[locate(tuple(told.index[is_unsure]))])
                told = told.mask(is_unsure)
            is_label = name == self.label or name in self.annotators
            if is_label and self.censoring:
                censored_column(name, told, self.outcome)
            elif is_label and is_numeric(self.outcome):
                told = pd.Series(read_measurements(name, told, self.outcome), told.index)
            elif is_label:
                check_classes(name, told, self.classes)
            columns[name] = columns[name].with_cells(list(locate(tuple(told.index))), told)
        self._check_width(columns)
        table = self._evolve(columns=columns, unsure=frozenset(unsure))
        if (
            self.annotators
            and self.classes
            and (impossible := table.label_likelihood().sum(1) == 0).any()
        ):
            raise ValueError(
                f"The answers for row {plain(self.ids[impossible.argmax()])!r} cannot all be "
                "given, by the annotators' stated errors."
            )
        return table

    def without_targets(self, rows: Iterable[Any]) -> "Table":
        """The table in which these rows are not targets, and those that were are noted."""
        is_target = self.is_target.copy()
        is_target[self.locate(rows)] = False
        closed = np.flatnonzero(self.is_target & ~is_target).tolist()
        return self._evolve(is_target=is_target, closed_targets=(*self.closed_targets, *closed))

    def with_rows(self, df: pd.DataFrame, targets: Iterable[Any] | None = None) -> "Table":
        """The table with more rows. A column that `df` lacks is all gaps."""
        check_frame(df)
        for column in df.columns:
            require(column, (*self._order, *self.annotators), "Column", "in the table")
        ids = self.ids.append(df.index).set_names(self.ids.names)
        check_frame(pd.DataFrame(index=ids))
        covariates = pd.concat([self.covariates, self.read_covariates(df)])
        for name in self.groups:
            earlier, cells = self.covariates[name].cat, covariates[name]
            grown = _as_groups(cells, list(earlier.categories))
            covariates[name] = grown.as_ordered() if earlier.ordered else grown
        table = self._evolve(
            ids=ids,
            columns={name: column.lengthened(len(df)) for name, column in self.columns.items()},
            covariates=covariates,
        ).with_cells({(r, c): v for c in df if c in self.columns for r, v in df[c].items()})
        for item in self.prices:
            table.row_prices(item)  # refuses a bad price in a column of the new rows
        is_target = np.append(self.is_target, np.zeros(len(df), bool))
        if targets is not None:
            is_target[table.locate(targets)] = True
        elif self.default_targets:
            is_target[len(self.ids) :] = table.gaps([self.label])[len(self.ids) :, 0]
        vars(table)["is_target"] = is_target
        return table
