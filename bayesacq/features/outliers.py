"""Rows whose features look like junk, such as a faulty sensor's.

A linear model expects to learn most from the rows furthest out, so it would spend its money on
just these, and be misled by them.
"""

import numpy as np
from scipy.special import expit, logit

from bayesacq.features.gaussian_mixture.components import Components, Conditional
from bayesacq.features.gaussian_mixture.mixture import MixtureFit

PRIOR_CHANCE = 0.01
OUTLIER_SCALE = 2.5  # in encoded units
MAX_LEVELS = 10
MIN_SHARE_IN_LEVELS = 0.8  # of a few-valued column's cells; the rest may be junk
LEAP = 2.0  # times the step next to the commonest value


def inlier_probability(mixture: MixtureFit, x: np.ndarray) -> np.ndarray:
    """For each row, the chance that it comes from the features' Gaussian and not from wide noise.

    A rare category, flag or count lies far out in a Gaussian's eyes, and is not corrupt. So a
    suspect row is judged again without such cells, and the kinder verdict stands.
    """
    probability = _inlier_posterior(mixture, x)
    suspects = np.flatnonzero(probability < 1 - PRIOR_CHANCE)
    excused = _excused_cells(mixture, x[suspects])
    again, excused = suspects[excused.any(1)], excused[excused.any(1)]
    if len(again):
        without = _inlier_posterior(mixture, np.where(excused, np.nan, x[again]))
        probability[again] = np.maximum(probability[again], without)
    return probability


def _excused_cells(mixture: MixtureFit, x: np.ndarray) -> np.ndarray:
    """Cells of `x` in few-valued columns: their ordinary levels, and a few odd values.

    An odd value is a dose in a column of zeros, say. A row that is mostly odd is not excused.
    """
    ordinary, odd = np.zeros((2, *x.shape), bool)
    for column, levels in enumerate(mixture.derived(_levels_by_column) if len(x) else ()):
        if levels is not None:
            ordinary[:, column] = np.isin(x[:, column], levels)
            odd[:, column] = ~ordinary[:, column] & ~np.isnan(x[:, column])
    return ordinary | (odd & (odd.sum(1, keepdims=True) <= max(x.shape[1] // 2, 1)))


def _levels_by_column(mixture: MixtureFit) -> list[np.ndarray | None]:
    return [_levels(column) for column in mixture.x.T]


def _levels(column: np.ndarray) -> np.ndarray | None:
    """A few-valued column's ordinary values: not those past a leap, as 99 is after 1 to 5."""
    values, counts = np.unique(column[~np.isnan(column)], return_counts=True)
    if len(values) <= 2:
        return values
    commonest = np.sort(np.argsort(-counts, kind="stable")[:MAX_LEVELS])
    if len(values) > MAX_LEVELS:
        commonest = commonest[counts[commonest] > 1]
    if counts[commonest].sum() < MIN_SHARE_IN_LEVELS * counts.sum():
        return None
    levels, mode = values[commonest], counts[commonest].argmax()
    steps = np.diff(levels)
    usual_step = steps[max(mode - 1, 0) : mode + 1].min(initial=np.inf)
    run = np.append(0, np.cumsum(steps > LEAP * usual_step))
    return levels[run == run[mode]]


def _inlier_posterior(mixture: MixtureFit, x: np.ndarray) -> np.ndarray:
    """P(inlier | row) by Bayes' rule: one Gaussian against N(0, OUTLIER_SCALE²) in each cell.

    One covariance takes in a rare group that lies far out together. The mixture's own components
    would take in the junk as well.
    """
    spectrum, axes = mixture.principal_axes
    if mixture.is_wide:
        whole = mixture.components
    else:
        whole = Components(np.ones(1), np.zeros((1, len(axes))), (axes * spectrum @ axes.T)[None])
    as_outlier = -0.5 * (x / OUTLIER_SCALE) ** 2 - np.log(OUTLIER_SCALE * np.sqrt(2 * np.pi))
    log_odds = -logit(PRIOR_CHANCE) - np.nansum(as_outlier, 1)

    def add(rows: np.ndarray, conditional: Conditional) -> None:
        log_odds[rows] += conditional.log_density

    whole.map(add, x)
    return expit(log_odds)
