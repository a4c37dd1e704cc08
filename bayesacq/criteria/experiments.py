"""A purchase as an experiment: its possible outcomes, and their likelihood under each draw."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from scipy.special import ndtri

from bayesacq.beliefs.encoded_table import EncodedTable
from bayesacq.features.gaussian_mixture.components import Conditional
from bayesacq.models.fit import Fit

QUASI_RANDOM_AXES = 16


@dataclass(frozen=True, eq=False)
class Experiment:
    """For each of some rows: `x` values that the bought gaps may take, then an answer."""

    positions: np.ndarray
    x: np.ndarray  # (row, value, feature)
    joint: np.ndarray  # (row, value, class, draw); sums to one over values and classes
    confusion: np.ndarray  # (class, answer); a single answer when no label is bought

    @property
    def likelihood(self) -> np.ndarray:
        """(row, outcome, draw); sums to one over outcomes, which are values by answers."""
        rows, _, classes, draws = self.joint.shape
        if self.confusion.shape[1] == 1:
            return self.joint.sum(2)
        if np.array_equal(self.confusion, np.eye(classes)):
            return self.joint.reshape(rows, -1, draws)
        return (self.confusion.T.astype("f4") @ self.joint).reshape(rows, -1, draws)

    def apply(self, rows: EncodedTable, outcomes: np.ndarray) -> EncodedTable:
        """The table once each row has had one of its outcomes."""
        value, answer = np.divmod(outcomes, self.confusion.shape[1])
        evidence = rows.label_likelihood[self.positions] * self.confusion.T[answer]
        return rows.given(self.positions, self.x[np.arange(len(value)), value], evidence)

    def sample(self, draw: int, rng: np.random.Generator) -> np.ndarray:
        """An outcome for each row, if this draw is the truth."""
        cumulative = self.likelihood[..., draw].cumsum(1)
        return (rng.random((len(cumulative), 1)) > cumulative[:, :-1]).sum(1)


def design(
    fit: Fit,
    positions: np.ndarray,
    gaps: np.ndarray,
    confusion: np.ndarray | None,
    draws: Any,
    values: tuple[int, int],
    rng: np.random.Generator,
) -> Experiment:
    """The experiment of buying `gaps` (row, column) and, with `confusion`, an answer.

    `values` is the number of independent replicates, and of evenly spread values in each.
    """
    rows = fit.rows
    x = rows.x[positions]
    bought = gaps[:, fit.fitter.encoder.column_of] & np.isnan(x)
    x = _complete(rows, x, bought, values, rng) if bought.any() else x[:, None]
    flat = x.reshape(-1, x.shape[-1])
    joint = fit.probabilities(positions.repeat(x.shape[1]), draws, flat)
    joint = joint.reshape(*x.shape[:2], rows.n_classes, -1)

    reweighted = rows.labelled[positions].any()
    if reweighted:
        joint *= rows.label_likelihood[positions, None, :, None].astype("f4")
    if bought.any() and fit.predictor.coupling is not None:
        coupling = fit.predictor.coupling(flat, draws).reshape(*x.shape[:2], 1, -1)
        joint *= np.exp((coupling - coupling.max(1, keepdims=True)).clip(-30))
        reweighted = True
    if reweighted or x.shape[1] > 1:
        joint /= joint.sum((1, 2), keepdims=True) if reweighted else x.shape[1]
    return Experiment(
        positions, x, joint, np.ones((rows.n_classes, 1)) if confusion is None else confusion
    )


def teaches(fit: Fit, positions: np.ndarray) -> np.ndarray:
    """Whether features of these rows say anything about the weights."""
    return fit.rows.labelled[positions] | (fit.predictor.coupling is not None)


def _complete(
    rows: EncodedTable,
    x: np.ndarray,
    bought: np.ndarray,
    values: tuple[int, int],
    rng: np.random.Generator,
) -> np.ndarray:
    """Values for the bought gaps, from the mixture, by randomly shifted Sobol points."""
    replicates, points = values
    axes = bought.sum(1).max()
    even = min(axes, QUASI_RANDOM_AXES)
    uniform = (_sobol(points, even + 1) + rng.random((len(x), replicates, 1, even + 1))) % 1
    uniform = uniform.reshape(len(x), -1, even + 1).clip(1e-9)
    rest = rng.standard_normal((*uniform.shape[:2], axes - even))
    normal = np.concatenate([ndtri(uniform[..., :-1]), rest], axis=-1)
    completed = np.empty((*uniform.shape[:2], x.shape[1]))

    def fill(block: np.ndarray, conditional: Conditional) -> None:
        sampled = conditional.sample(uniform[block, :, -1], normal[block])
        completed[block] = np.where(bought[block, None], sampled, x[block, None])

    rows.mixture.components.map(fill, x, first=bought)
    return completed


@cache
def _sobol(points: int, axes: int) -> np.ndarray:
    from scipy.stats import qmc  # slow to import

    return qmc.Sobol(axes, scramble=False).random(points)
