"""Each label beside what the study predicted before it arrived (Dawid, 1984).

A label that was bought for being doubtful is a fair test of that prediction, as it is not of a
leave-one-out prediction. Labels that the first table had count as arriving in a random order.
"""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from bayesacq.beliefs.belief import Belief, Cases
from bayesacq.data.table import Table
from bayesacq.inference.laplace import BRIEF
from bayesacq.losses.loss import Loss
from bayesacq.models.evidence import FEWEST_LABELS
from bayesacq.outcomes.outcome import Predictive
from bayesacq.study.study import Study

SHARES = (1 / 8, 1 / 4, 1 / 2, 3 / 4)  # of the labels, at which the study is fitted again
MAX_ROWS = 400  # that one fit is judged on
REPLICATES = 4000
TIE = 1e-6  # of the largest sum: a smaller difference is rounding


class ReplicatedSum(NamedTuple):
    """A predictive check's sum over rows: for their true labels, and for labels that are drawn."""

    observed: float
    replicates: np.ndarray

    @classmethod
    def total(cls, parts: Sequence["ReplicatedSum"], rng: np.random.Generator) -> "ReplicatedSum":
        """The sum of independent parts, by resampling each one's replicates."""
        replicates = np.sum([rng.choice(part.replicates, REPLICATES) for part in parts], 0)
        return cls(sum(part.observed for part in parts), replicates)

    @property
    def expected(self) -> float:
        return float(self.replicates.mean())

    def tail(self, side: int) -> float:
        """The chance of a sum at least as high (side 1) or as low (−1)."""
        beyond = side * (self.replicates - self.observed) >= -TIE * np.abs(self.replicates).max()
        return (beyond.sum() + 1) / (len(beyond) + 1)


@dataclass(frozen=True, eq=False)
class LabelBlock:
    """Rows whose labels arrived in succession, with a fit from before the first of them."""

    fit: Belief
    table: Table  # today's
    rows: np.ndarray
    is_unknown: np.ndarray  # (row, column): the cells that arrived after the row's label
    balance: np.ndarray  # (row,): as `EncodedTable.balance`

    @cached_property
    def labels(self) -> np.ndarray:
        """The rows' labels. A censored one is drawn from the prediction, beyond its bound.

        If the prediction is right, that draw has the distribution of the true label.
        """
        labels = self.table.columns[self.table.label].values[self.rows]
        if not (outcome := self.fit.rows.outcome).is_censored:
            return labels
        told = self.predicted.given(outcome.evidence(self.table)[self.rows])
        drawn = told.sample(np.random.default_rng([1, *self.rows]))
        return drawn[np.arange(len(drawn)), self.rows % drawn.shape[1]]

    def predictive(self, fit: Belief, hidden: np.ndarray | bool = False) -> Predictive:
        """The predictive of `fit` from the cells that each row had when its label arrived.

        The `hidden` columns are left out, and the annotators' answers that `fit` has are used.
        """
        encoder = fit.rows.encoder
        x = encoder.encode(self.table.columns)[self.rows]
        x[encoder.by_feature(self.is_unknown | hidden)] = np.nan
        predicted = fit.predict(Cases(x, fit.rows.covariates, self.rows))
        return predicted.given(fit.evidence(self.rows))

    @cached_property
    def predicted(self) -> Predictive:
        return self.predictive(self.fit)

    def losses(
        self, loss: Loss, weights: np.ndarray, by: Predictive | None = None
    ) -> ReplicatedSum:
        """The weighted loss of the decisions that are best under `by`, by default `predicted`.

        A replicate takes all its labels from one draw, so it has the doubt that the rows share.
        """
        mean = loss.statistics(by or self.predicted).mean(-1, dtype=float)
        mean, weights = mean / loss.chance(mean), weights[self.rows] * self.balance
        observed, *drawn = (
            weights @ loss.incurred(mean, labels, self.table)
            for labels in (self.labels, *self._drawn.T)
        )
        return ReplicatedSum(observed, np.array(drawn))

    @cached_property
    def _drawn(self) -> np.ndarray:
        return self.predicted.sample(np.random.default_rng(self.rows))


def label_blocks(study: Study, rng: np.random.Generator) -> Iterator[LabelBlock]:
    """Cut the labels, in the order of arrival, into a few blocks. The earliest only train."""
    table, rows, arrived = study.table, study.fit.rows, _arrival_versions(study)
    order = rng.permutation(rows.training[rows.recorded[rows.training]])
    order = order[np.argsort(arrived[order, -1], kind="stable")]
    is_unknown = arrived[:, :-1] > arrived[:, -1:]
    then = np.where(rows.encoder.by_feature(is_unknown), np.nan, rows.x)
    balance, at_hand = replace(rows, x=then).balance, int((arrived[order, -1] == 0).sum())
    slips = np.flatnonzero(rows.outcome.slips(rows.label_likelihood))  # fewer labels may hide one
    edges = {at_hand, len(order), *(int(share * len(order)) for share in SHARES)}
    for start, end in pairwise(sorted(edge for edge in edges if edge >= FEWEST_LABELS)):
        before = study.state.table_at(max(arrived[order[start], -1] - 1, 0))
        later = dict.fromkeys((row, table.label) for row in table.ids[[*order[start:], *slips]])
        if (fit := _brief_fit(study, before.with_cells(later))) is not None:
            at = order[start:end][:MAX_ROWS]
            yield LabelBlock(fit, table, at, is_unknown[at], balance[at])


def _brief_fit(study: Study, table: Table) -> Belief | None:
    """The study's models on an earlier table; None if that has too few labels for them."""
    with warnings.catch_warnings(action="ignore"):  # the user has had them from the study
        try:
            return Study(table, **vars(replace(study.parts, inference=BRIEF))).fit
        except ValueError:
            return None


def _arrival_versions(study: Study) -> np.ndarray:
    """The table version at which each cell arrived, or 0: (row, the features and the label)."""
    table = study.table
    place = {name: at for at, name in enumerate((*table.features, table.label))}
    latest = {cell: each.version for each in study.state.arrivals for cell in each.cells}
    cells = [cell for cell in latest if cell[1] in place]
    versions = np.zeros((len(table.ids), len(place)), int)
    at = table.locate(row for row, _ in cells), [place[name] for _, name in cells]
    versions[at] = [latest[cell] for cell in cells]
    return versions
