"""The predictive distribution of a number that may be known, or come back, as only a bound."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from bayesacq.data.censoring import LEFT
from bayesacq.outcomes.histogram import Histogram
from bayesacq.outcomes.numeric_predictive import FLOOR, NumericPredictive
from bayesacq.outcomes.outcome import Answers, Predictive


@dataclass(frozen=True, eq=False)
class CensoredPredictive(NumericPredictive):
    beyond: np.ndarray | None = None  # (row, 2): the bound and the side that it is conditioned on

    def __getitem__(self, rows: Any) -> Self:
        beyond = None if self.beyond is None else self.beyond[rows]
        return replace(super().__getitem__(rows), beyond=beyond)

    def likelihood(self, evidence: np.ndarray) -> np.ndarray:
        likelihood, cut = super().likelihood(_exact(evidence)), evidence[:, 2] != 0
        bounds, _, sides = evidence[cut].T[..., None, None]
        logp = self.outcome.tail(bounds, sides, *(part[cut] for part in self._arguments))[0]
        likelihood[cut] = np.exp(logp[:, 0]) + FLOOR
        return likelihood

    def given(self, evidence: np.ndarray) -> Self:
        exact = super().given(_exact(evidence))
        return replace(exact, beyond=evidence[:, ::2]) if evidence[:, 2].any() else exact

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        mean, variance = super().moments()
        if self.beyond is not None and (cut := self.beyond[:, 1] != 0).any():
            mean[cut], variance[cut] = Predictive.moments(self[cut])
        return mean, variance

    def answers(self, error: np.ndarray) -> Answers:
        """The nodes as exact answers, and the bounds as censored ones, in order of E[node]."""
        cells, (bounds, sides, chances) = self.cells(), self.outcome.bounds
        below = cells.shares_below(bounds)
        cut = chances[:, None] * np.where(sides[:, None] == LEFT, below, 1 - below)
        cut /= np.maximum(cut.sum(1, keepdims=True), 1)
        rows, nodes = cells.values.shape
        confusion = np.concatenate([np.eye(nodes) * (1 - cut.sum(1, keepdims=True)), cut], 1)
        values = np.zeros((rows, nodes + len(bounds), 2))
        values[:, :nodes, 0], values[:, nodes:] = cells.values, np.column_stack([bounds, sides])
        joint = cut * cells.chances.mean(-1)[:, None] + FLOOR
        places = np.hstack(
            [np.tile(np.arange(nodes), (rows, 1)), joint @ np.arange(nodes) / joint.sum(-1)]
        )
        order = places.argsort(1)[..., None]
        values, confusion = (np.take_along_axis(part, order, 1) for part in (values, confusion))
        return Answers(values, confusion.mT)

    def by_answer(self, error: np.ndarray, chances: np.ndarray) -> Histogram:
        return Predictive.by_answer(self, error, chances)

    def _edges(self) -> np.ndarray:
        edges = super()._edges()
        if self.beyond is None:
            return edges
        cut = self.beyond[:, 1] != 0
        bounds, sides = self.beyond[cut].T[..., None]
        tail = self.outcome.tail_edges(bounds, sides, *(part[cut] for part in self._arguments))
        edges = np.pad(edges, ((0, 0), (tail.shape[1], 0)), mode="edge")
        edges[cut, : tail.shape[1]] = tail
        edges[cut] = sides * np.maximum(sides * edges[cut], sides * tail[:, :1])
        return edges


def _exact(evidence: np.ndarray) -> np.ndarray:
    """The evidence (row, 2) of an uncensored outcome, in which censored labels are missing."""
    return np.where(evidence[:, 2:] == 0, evidence[:, :2], [np.nan, np.inf])
