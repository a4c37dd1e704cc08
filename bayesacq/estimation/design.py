"""The estimate that rests on the waves' chances alone. It fits no model of the study's."""

from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bayesacq.data.columns import Column
from bayesacq.data.table import Table
from bayesacq.estimation.equation import Equation, Quantity, Records, seen_values
from bayesacq.estimation.intervals import Interval, Moments
from bayesacq.estimation.predictions import Completions, Prediction, Predictions
from bayesacq.estimation.recalibration import recalibrated, standardised


@dataclass(frozen=True, eq=False)
class Wave:
    """Rows that were drawn together."""

    rows: np.ndarray  # positions
    chances: np.ndarray
    weight: float  # in the mix of waves: its expected precision, set before it was drawn
    columns: frozenset[Hashable]  # that it buys
    version: int  # of the table
    had_chance: np.ndarray  # for each row that the table then had
    predictions: Predictions  # the same object for waves between which they were not renewed


class _WaveTerm(NamedTuple):
    """The drawn rows of one wave whose values came, as they count in the estimate."""

    wave: Wave
    shares: np.ndarray  # the wave's share of the weight of all waves that each row was there for
    rows: np.ndarray  # positions
    chances: np.ndarray  # of being drawn and coming


@dataclass(frozen=True, eq=False)
class Sample:
    """What the waves have shown of a quantity.

    With ψ a row's term in the quantity's equation, q its predicted term and π its chance, a wave
    estimates the sum over the table without bias, whatever q is, as

        Σ_known ψ + Σ_open q + Σ_drawn (ψ − q) / π.

    The estimate is the root of the mean of these sums over the waves, by their `weights`.
    """

    quantity: Quantity
    table: Table
    all_waves: Sequence[Wave]
    changed: Collection[Hashable]  # columns that got values, and so may tell which rows were drawn

    @cached_property
    def equation(self) -> Equation:
        return self.quantity.equation(self.table)

    @cached_property
    def lacking(self) -> list[Column]:
        return [self.table.columns[name] for name in self.quantity.lacking(self.table)]

    @cached_property
    def is_known(self) -> np.ndarray:
        """A mask of the rows that have every column of the quantity."""
        gaps = [np.isnan(column.values) for column in self.lacking]
        return ~np.any([np.zeros(len(self.table.ids), bool), *gaps], 0)

    @cached_property
    def waves(self) -> list[Wave]:
        """The waves that bought what the quantity lacks, and of which some value has come."""
        names = {column.name for column in self.lacking}
        useful = (wave for wave in self.all_waves if names and names <= wave.columns)
        return [wave for wave in useful if self.is_known[wave.rows].any()]

    @property
    def count(self) -> int:
        """The number of drawn rows whose values have come."""
        return sum(int(self.is_known[wave.rows].sum()) for wave in self.waves)

    @cached_property
    def weights(self) -> np.ndarray:
        """Each wave's expected precision, times the share of its rows that have come."""
        return np.array([wave.weight * self.is_known[wave.rows].mean() for wave in self.waves])

    @property
    def is_covered(self) -> bool:
        """Whether every row with a gap was in the table when some wave was drawn."""
        return bool(self.is_known[len(self.waves[-1].had_chance) if self.waves else 0 :].all())

    @cached_property
    def without_spread(self) -> list[Hashable]:
        """The columns that show one value at most, and do not say what another could be."""
        return [column.name for column in self.lacking if len(seen_values(column)) < 2]

    @property
    def passed_over(self) -> np.ndarray:
        """A mask of the undrawn rows with gaps that had no chance in most waves, by weight."""
        balance = np.zeros(len(self.is_known))
        for wave, weight in zip(self.waves, self.weights):
            balance[: len(wave.had_chance)] += np.where(wave.had_chance, weight, -weight)
        for wave in self.all_waves:
            balance[wave.rows] = np.inf
        return (balance < 0) & ~self.is_known

    @property
    def told_since(self) -> int:
        """The number of rows whose values came after the last wave, and were not drawn."""
        was_open = self.waves[-1].had_chance.copy() if self.waves else np.zeros(0, bool)
        for wave in self.all_waves:
            was_open[wave.rows[wave.rows < len(was_open)]] = False
        return int(self.is_known[: len(was_open)] @ was_open.astype(int))

    def interval(self, level: float, population: bool = False, aided: bool = True) -> Interval:
        """The estimate and its interval; missing if rows are uncovered or values all alike.

        Unless `aided`, q is zero, and drawn rows count by their inverse chances alone.
        """
        if not self.is_covered or self.without_spread:
            return Interval.missing(len(self.equation.parts))
        estimate, moments, between_tables = self.solved(aided)
        found = moments.interval(estimate, level, between_tables if population else 0)
        return found.within(*self.equation.bounds)

    def solved(self, aided: bool = True) -> tuple[np.ndarray, Moments, np.ndarray]:
        """The estimate, the moments of its error, and the quantity's variance between tables."""
        equation, known = self.equation, np.flatnonzero(self.is_known)
        drawn, actual, predicted = self._row_weights()
        completions = self._completions(predicted, aided)
        told = Records(known, {column.name: column.values[known] for column in self.lacking})
        terms = equation.terms(Records.joined(told, *(c.records for c in completions.values())))
        weights = np.concatenate(
            [
                actual[known],
                *(
                    (aided * predicted[key][:, None] * c.chances).ravel()
                    for key, c in completions.items()
                ),
            ]
        )
        estimate, influence = equation.solve(terms, weights), equation.influence(terms, weights)
        ends = np.cumsum([len(known), *(c.chances.size for c in completions.values())])
        of_told, *of_predicted = np.split(influence, ends[:-1])
        possible = dict(zip(completions, of_predicted))
        sums = np.zeros((len(Moments._fields), len(estimate)))
        for wave, shares, rows, chances in drawn:
            own = completions[id(wave.predictions)]
            nodes, odds = own.by_row(possible[id(wave.predictions)])[rows], own.chances[rows]
            expected = aided * np.einsum("rn,rnp->rp", odds, nodes)
            scale = (shares / chances)[:, None]
            errors = scale * (of_told[np.searchsorted(known, rows)] - expected)
            sums += Moments.of(errors, chances, scale[:, None] * (nodes - expected[:, None]), odds)
        # A part with gaps, on which no drawn row bears, is the model's word alone.
        is_unseen = (Moments(*sums).stated_second == 0) & self._depends_on_gaps(
            completions, possible
        )
        sums[:, is_unseen] = np.nan
        between_tables = (weights @ influence**2).clip(0)
        return np.where(is_unseen, np.nan, estimate), Moments(*sums), between_tables

    def _row_weights(self) -> tuple[list[_WaveTerm], np.ndarray, dict[int, np.ndarray]]:
        """The waves' drawn rows, and each row's weight on its ψ and on its q.

        The weights on q are by the `id` of a set of predictions, which waves may share. What did
        not come, or had no chance, is taken to err as the rest of its wave.
        """
        total, drawn = np.zeros(len(self.is_known)), []
        for wave, weight in zip(self.waves, self.weights):
            total[: len(wave.had_chance)] += weight
        actual, predicted = 1.0 * (total == 0), dict[int, np.ndarray]()
        for wave, weight in zip(self.waves, self.weights):
            count, came = len(wave.had_chance), self.is_known[wave.rows]
            shares, was_open = weight / total[:count], wave.had_chance | ~self.is_known[:count]
            rows = wave.rows[came]
            chances = wave.chances[came] * came.mean() * wave.had_chance.sum() / was_open.sum()
            own = predicted.setdefault(id(wave.predictions), np.zeros(count))
            actual[:count] += shares * ~was_open
            own += shares * was_open
            actual[rows] += shares[rows] / chances
            own[rows] -= shares[rows] / chances
            drawn.append(_WaveTerm(wave, shares[rows], rows, chances))
        return drawn, actual, predicted

    def _completions(self, predicted: dict[int, np.ndarray], aided: bool) -> dict[int, Completions]:
        """All rows as each set of predictions completes them, recalibrated if `aided`."""
        found = {}
        for key, stored in {id(w.predictions): w.predictions for w in self.waves}.items():
            count, own = len(predicted[key]), {}
            for column in self.lacking:
                blank = Prediction((), np.empty((count, 0)), np.ones(count, bool))
                prediction = stored.get(column.name, blank).suited_to(column)
                own[column.name] = (
                    recalibrated(prediction, column, self._regressors) if aided else prediction
                )
            found[key] = Completions.of(own, self.lacking, np.arange(count))
        return found

    @cached_property
    def _regressors(self) -> np.ndarray:
        """The columns that may recalibrate predictions, as no purchase has changed them."""
        table, barred = self.table, {*self.changed, *(column.name for column in self.lacking)}
        names = sorted({*table.features, table.label} - barred, key=str)
        return standardised((table.columns[name] for name in names), len(table.ids))

    def _depends_on_gaps(
        self, completions: dict[int, Completions], influence: dict[int, np.ndarray]
    ) -> np.ndarray | bool:
        """For each part of the quantity, whether any row with a gap has an influence on it."""
        if not self.waves:
            return False
        key = id(self.waves[-1].predictions)
        nodes = completions[key].by_row(influence[key])
        return (nodes[~self.is_known[: len(nodes)]] != 0).any((0, 1))
