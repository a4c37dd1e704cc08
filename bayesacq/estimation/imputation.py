"""A model for each column that a quantity lacks, and draws of the table with its gaps filled."""

import warnings
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesacq.beliefs.belief import BLOCK, Belief
from bayesacq.beliefs.encoded_table import EncodedTable
from bayesacq.data.table import Table
from bayesacq.estimation.equation import Records, seen_values
from bayesacq.estimation.predictions import MOMENTS, codes_of, discrete_levels
from bayesacq.features.gaussian_mixture.mixture import Mixture
from bayesacq.inference.laplace import Laplace
from bayesacq.losses.reading import read_loss
from bayesacq.models.marginal_logistic import MarginalLogistic
from bayesacq.parallel import blocks, serial_blas

DRAWS = 256  # which put the ends of a 90% interval within 4% of its width
LEAST_NUMBERS = 5  # fewer say too little of a column's scale


class Imputer(NamedTuple):
    """Predicts one column: the label by the study's fit, a feature by a linear model of it."""

    table: Table
    name: Hashable
    fit: Belief | None  # None while the column has too few values

    @classmethod
    def of(
        cls, table: Table, name: Hashable, own_fit: Callable[[], Belief], rng: np.random.Generator
    ) -> "Imputer":
        column = table.columns[name]
        levels = table.classes if name == table.label else discrete_levels(column)
        is_enough = (~np.isnan(column.values)).sum() >= LEAST_NUMBERS
        if len(levels) < 2 if levels else not (is_enough and len(seen_values(column)) > 1):
            return cls(table, name, None)
        if name == table.label:
            return cls(table, name, own_fit())
        swapped, model = _with_label(table, name, levels), MarginalLogistic()
        rows = EncodedTable.of(swapped, Mixture(), model.linear_columns, model.relies_on_link)
        return cls(table, name, model.fitter(swapped, rows, Laplace()).fit(swapped, rng))

    def predict(self) -> pd.DataFrame:
        """For every row, from all but its own value: the chance of each level, or two moments."""
        if (fit := self.fit) is None:
            return pd.DataFrame(index=self.table.ids)
        cases = fit.cases(np.arange(len(self.table.ids)))
        if not (classes := fit.table.classes):
            statistics = fit.mean_statistics(squared := read_loss(1, fit.table), cases)
            moments = squared.decide(statistics), np.sqrt(squared.risk(statistics).clip(0))
            return pd.DataFrame(dict(zip(MOMENTS, moments)), self.table.ids, dtype=float)
        summary = fit.summary(cases) * np.where(
            fit.rows.known[:, None], 1, fit.rows.label_likelihood
        )
        chances = (summary / summary.sum(1, keepdims=True)).astype(float).round(6)
        return pd.DataFrame(chances, self.table.ids, pd.Index(classes, object))

    def sample(
        self, draws: slice, filled: dict[Hashable, np.ndarray], rng: np.random.Generator
    ) -> np.ndarray:
        """The column (draw, row), with its gaps drawn given the columns that are `filled`."""
        fit, column = self.fit, self.table.columns[self.name]
        assert fit is not None
        rows, index = np.flatnonzero(np.isnan(column.values)), _thinned(fit)[draws]
        cases = fit.cases(rows)
        if given := [name for name in filled if name in fit.table.features]:
            drawn = []
            for at in range(len(index)):
                own = {c: replace(self.table.columns[c], values=filled[c][at]) for c in given}
                x = fit.rows.encoder.encode(fit.table.columns | own)[rows]
                predictive = fit.predict(replace(cases, x=x), index[[at]])
                drawn.append(predictive.given(fit.evidence(rows, index[[at]])).sample(rng)[:, 0])
        else:
            drawn = list(fit.predictive(rows, index).sample(rng).T)
        values, classes = np.tile(column.values, (len(index), 1)), fit.table.classes
        values[:, rows] = codes_of(column, classes)[np.array(drawn, int)] if classes else drawn
        return values


def filled_tables(imputers: Sequence[Imputer], rng: np.random.Generator) -> Iterator[Records]:
    """`DRAWS` whole tables, a few at a time. Each column is drawn given those before it."""
    rows = np.arange(len(imputers[0].table.ids))
    width = max(own.fit.width for own in imputers if own.fit)
    for draws in blocks(DRAWS, max(BLOCK // (len(rows) * width), 1)):
        filled: dict[Hashable, np.ndarray] = {}
        with serial_blas():
            for imputer in imputers:
                filled[imputer.name] = imputer.sample(draws, filled, rng)
        values = {name: own.ravel() for name, own in filled.items()}
        yield Records(np.tile(rows, len(range(DRAWS)[draws])), values)


def _thinned(fit: Belief) -> np.ndarray:
    """`DRAWS` evenly spaced positions among the fit's draws."""
    return np.arange(DRAWS) * fit.n_draws // DRAWS


def _with_label(table: Table, name: Hashable, levels: Sequence[object] | None) -> Table:
    """The table whose label is this feature, less the columns that only come with it."""
    gaps = np.isnan(table.columns[name].values)
    others = [c for c in table.features if not np.isnan(table.columns[c].values[gaps]).all()]
    known = table.columns[name].values[~gaps]
    is_positive = table.transforms.get(name) == "log" and (known > 0).all()
    with warnings.catch_warnings(action="ignore"):  # of cells that were judged when they came
        return Table(
            table.frame[[name, *others, *table.label_columns]],
            label=name,
            classes=levels,
            outcome="classes" if levels else "positive" if is_positive else "continuous",
            transforms={c: own for c, own in table.transforms.items() if c in others},
            categorical=[c for c in others if table.columns[c].verbatim],
        )
