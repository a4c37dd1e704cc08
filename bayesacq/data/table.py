"""The user's table: features, labels, views and prices, checked once and never changed."""

import copy
from collections.abc import Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import cache
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from bayesacq.arguments import check_type, plain, require
from bayesacq.compat.names import former_members
from bayesacq.data.annotators import UNSURE, Annotator, check_errors
from bayesacq.data.censoring import Censoring
from bayesacq.data.columns import Column
from bayesacq.data.construction import contents_of_frame, stored_contents
from bayesacq.data.covariates import appended
from bayesacq.data.description import as_html, describe_columns, describe_uses
from bayesacq.data.frames import as_frame
from bayesacq.data.labels import support_of
from bayesacq.data.notation import Notation, read_notations
from bayesacq.data.prices import column_prices, read_groups, read_price, read_setup_prices
from bayesacq.data.reader import Cell, Reader, by_column
from bayesacq.data.structure import check_frame, check_width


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
    covariates: pd.DataFrame  # the columns in no view
    _order: tuple[Any, ...]  # of the columns of `frame`
    is_target: np.ndarray
    default_targets: bool  # none were listed, so an added row without a label is one
    # Older pickles lack the rest. A dataclass takes a mutable default only as a `ClassVar`.
    closed_targets: tuple[int, ...] = ()  # positions; they still stand for a `population`
    outcome: Any = "classes"
    classes_listed: bool = True  # by the user; otherwise their order is only the alphabet's
    groups: tuple[Any, ...] = ()  # the covariates that are declared as categories
    panels: ClassVar[Mapping[Any, tuple[Any, ...]]] = {}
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
        contents = contents_of_frame(
            df,
            label=label,
            views=views,
            classes=classes,
            annotators=annotators,
            outcome=outcome,
            transforms=transforms,
            categorical=categorical,
            notations=read_notations(df.columns, missing, decimal, substitutes),
            auxiliary=auxiliary,
            censored=censored,
        )
        self._assemble(contents, targets, panels, fees)
        check_type("prices", prices, Mapping | pd.Series, "a mapping by name")
        asked = {name: annotator.price for name, annotator in self.annotators.items()}
        priced = self.with_prices(dict({} if prices is None else prices) | asked, setup_prices)
        answers: dict[Cell, Any] = {
            (row, name): value
            for name in self.annotators
            if name in df
            for row, value in self.read_cells(name, df[name].dropna()).items()
        }
        vars(self).update(vars(priced.with_cells(answers)))

    def _assemble(self, contents: Mapping[str, Any], targets: Any, panels: Any, fees: Any) -> None:
        """Set every field of a new table, which has no prices and no annotators' answers yet."""
        vars(self).update(contents)
        check_type("targets", targets, Iterable, "a list of row ids")
        labels, taken = self.columns[self.label], {*self._order, *self.views, *self.columns}
        panels = read_groups("panels", panels, self.views, taken)
        is_target = np.isnan(labels.values)
        if targets is not None:
            is_target = np.isin(np.arange(len(self.ids)), self.locate(targets))
        vars(self).update(
            classes=labels.levels or (),
            is_target=is_target,
            default_targets=targets is None,
            panels=panels,
            fees=read_groups("fees", fees, {**self.views, **panels}, {*taken, *panels}),
            prices={},
            setup_prices={},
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

    def headline(self) -> str:
        """The table's size, in a line."""
        labelled = int((~self.gaps([self.label])).sum())
        gaps = f", {self.gaps(self.features).mean():.0%} gaps" if self.views else ""
        return (
            f"Table of {len(self.ids):,} rows: {labelled:,} labelled, {len(self.targets):,} "
            f"targets, {len(self.views)} views{gaps}"
        )

    def __repr__(self) -> str:
        return "\n  ".join([self.headline(), *self._describe_columns()])

    def _repr_html_(self) -> str:
        parts = {self.label: (self.label,), **self.views, **self.panels, **self.fees}
        items = {name: (self.gaps(own), self.row_prices(name)) for name, own in parts.items()}
        return as_html(self.headline(), items, self._describe_columns())

    def _describe_columns(self) -> list[str]:
        labels, features = self.columns[self.label], [self.columns[n] for n in self.features]
        uses = describe_uses(labels, self.covariates, self.prices, self.annotators, self.censoring)
        return describe_columns(labels, features, uses, self.notations, self.auxiliary)

    # The rest is for the package's own use. First: looking up rows, cells and prices.

    def locate(self, ids: Iterable[Any]) -> np.ndarray:
        """The positions of the rows with these ids. An unknown id is refused."""
        wanted = [ids] if isinstance(ids, str) else list(ids)
        if len(wanted) == 1:  # most purchases; `get_loc` is a hundred times as fast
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
        """A cell in the user's terms, or None for a gap."""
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

    # The sources of labels: the label column and the annotators.

    @property
    def label_columns(self) -> tuple[Any, ...]:
        """The names of the label, and of any column that says where it is censored."""
        return (self.label, self.censoring.column) if self.censoring else (self.label,)

    @property
    def learned(self) -> tuple[Any, ...]:
        """The names of the annotators whose errors are learned."""
        return tuple(name for name, own in self.annotators.items() if own.is_learned)

    @property
    def stated(self) -> tuple[Any, ...]:
        """The names of the annotators whose errors are stated, and last that of the label."""
        return (*(name for name, own in self.annotators.items() if not own.is_learned), self.label)

    @property
    def opinions(self) -> np.ndarray:
        """The `learned` annotators' answers (row, annotator): numbers, or positions of classes."""
        return np.column_stack([self.columns[name].values for name in self.learned])

    def confusion(self, source: Any) -> np.ndarray:
        """P(answer | true class) for one of the `stated` sources, shaped (true class, answer).

        With numeric labels, a 0-d array: the standard deviation of an answer.
        """
        if source == self.label:
            return np.eye(len(self.classes)) if self.classes else np.zeros(())
        return self.annotators[source].confusion(self.classes, source)

    def label_likelihood(self) -> np.ndarray:
        """P(what the `stated` sources said | true class), shaped (row, class)."""
        evidence = np.ones((len(self.ids), len(self.classes)))
        for source in self.stated:
            said = self.columns[source].values
            rows = ~np.isnan(said)
            earlier = 1 if source == self.label else evidence[rows]  # the true label settles it
            evidence[rows] = earlier * self.confusion(source).T[said[rows].astype(int)]
        return evidence

    @property
    def settled(self) -> np.ndarray:
        """Which rows have a label that is certain."""
        if self.classes:
            return (self.label_likelihood() > 0).sum(1) <= 1
        exact = [s for s in self.stated if self.confusion(s) == 0]
        return ~self.gaps(exact).all(1)

    # Reading cells that arrive. `with_cells` and `with_rows` take the results.

    @property
    def reader(self) -> Reader:
        return Reader(
            self.label,
            self.outcome,
            self.columns,
            self.covariates,
            self.annotators,
            self.notations,
            self.censoring,
        )

    def read_cells(
        self, name: Hashable, cells: pd.Series, notation: Notation | None = None
    ) -> pd.Series:
        """One column's arriving cells, as the table would hold them."""
        return self.reader.read_cells(name, cells, notation)

    def read_rows(self, df: pd.DataFrame) -> pd.DataFrame:
        """A frame of arriving rows, as the table would hold them."""
        return self.reader.read_rows(df)

    def read_told(self, cells: Mapping[Cell, Any]) -> dict[Cell, Any]:
        """Arriving cells by (row, column), as the table would hold them."""
        return self.reader.read_told(cells, lambda r: self.value(self.locate([r])[0], self.label))

    # Changes. Each returns a new table.

    def with_cells(self, cells: Mapping[Cell, Any]) -> "Table":
        """The table with these cells overwritten."""
        reader, locate = self.reader, cache(self.locate)  # a view's columns share their rows
        columns, unsure = dict(self.columns), set(self.unsure.difference(cells))
        for name, given in by_column(cells).items():
            told, unsure_rows = reader.for_storage(name, given)
            if unsure_rows:
                unsure.update((row, name) for row in self.ids[locate(unsure_rows)])
            columns[name] = columns[name].with_cells(list(locate(tuple(told.index))), told)
        return _checked(self._evolve(columns=columns, unsure=frozenset(unsure)))

    def with_rows(self, df: pd.DataFrame, targets: Iterable[Any] | None = None) -> "Table":
        """The table with more rows. A column that `df` lacks is all gaps."""
        check_frame(df)
        for column in df.columns:
            require(column, (*self._order, *self.annotators), "Column", "in the table")
        ids = self.ids.append(df.index).set_names(self.ids.names)
        check_frame(pd.DataFrame(index=ids))
        table = self._evolve(
            ids=ids,
            columns={name: column.lengthened(len(df)) for name, column in self.columns.items()},
            covariates=appended(self.covariates, self.reader.read_covariates(df), self.groups),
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

    def without_targets(self, rows: Iterable[Any]) -> "Table":
        """The table in which these rows are no targets. Any that were join `closed_targets`."""
        is_target = self.is_target.copy()
        is_target[self.locate(rows)] = False
        closed = np.flatnonzero(self.is_target & ~is_target).tolist()
        return self._evolve(is_target=is_target, closed_targets=(*self.closed_targets, *closed))

    def with_prices(
        self, prices: Mapping[Any, Any], setup_prices: Mapping[Any, float] | None = None
    ) -> "Table":
        """The table with these prices added or replaced."""
        merged = dict(self.prices)
        items = [*self.columns, *self.views, *self.panels, *self.fees]
        for item, price in prices.items():
            require(item, items, "The price of", "the label or a feature")
            merged[item] = read_price(item, price, self.covariates)
            if isinstance(merged[item], pd.Series):
                self.locate(merged[item].index)  # refuses an unknown row
        for item in (*self.panels, *self.fees):
            if item not in merged:
                raise ValueError(f"The panel or fee {item!r} needs its price in `prices`.")
        can_be_set_up = [*self.views, self.label, *self.annotators]
        setups = read_setup_prices(setup_prices, can_be_set_up, merged)
        return self._evolve(prices=merged, setup_prices={**self.setup_prices, **setups})

    def with_errors(self, errors: Mapping[Any, Any]) -> "Table":
        """The table in which these annotators have another `error`."""
        changed = {name: replace(self.annotators[name], error=e) for name, e in errors.items()}
        check_errors(annotators := {**self.annotators, **changed}, self.classes)
        return _checked(self._evolve(annotators=annotators))

    def with_notations(self, notations: Mapping[Any, Notation]) -> "Table":
        """The table that reads later cells by these notations. Its own cells stay as they are."""
        return self._evolve(notations=dict(notations))

    def _evolve(self, **changes: Any) -> "Table":
        table = copy.copy(self)
        vars(table).update(changes)
        return table

    # The form in which a journal stores a table.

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
            "answers": {
                (row, name): plain(answer)
                for name, own in self.answers.items()
                for row, answer in own.dropna().items()
            },
        }

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "Table":
        """The inverse of `to_dict`. Keys that an earlier release lacked take their defaults."""
        table, get = object.__new__(cls), stored.get
        cls._assemble(table, stored_contents(stored), get("targets"), get("panels"), get("fees"))
        vars(table).update(
            default_targets=stored["default_targets"],
            closed_targets=tuple(get("closed_targets", ())),
        )
        prices = dict(stored["prices"])
        for name, annotator in table.annotators.items():
            prices.setdefault(name, annotator.price)
        priced = table.with_prices(prices, get("setup_prices"))
        notations = {name: Notation(**own) for name, own in get("notations", {}).items()}
        return priced.with_cells(stored["answers"]).with_notations(notations)


def _checked(table: Table) -> Table:
    """The table, unless it is too wide to fit or a row's answers have zero likelihood."""
    classes = 2 if support_of(table.outcome) == "ordinal" else len(table.classes)
    check_width(sum(table.columns[name].width for name in table.features), classes)
    if table.annotators and table.classes:
        impossible = table.label_likelihood().sum(1) == 0
        if impossible.any():
            raise ValueError(
                f"The answers for row {plain(table.ids[impossible.argmax()])!r} cannot all be "
                "given, by the annotators' stated errors."
            )
    return table
