"""What labels say of their own rows' gaps.

A *tilt* is Σ_n (E[x̃ x̃ᵀ; component | cells, label] − E[x̃ x̃ᵀ; component | cells]), with x̃ = (1, x),
under each draw of the label's model: (draw, component, 1 + feature, 1 + feature). It is the
gradient of the labels' log likelihood in the mixture's natural parameters.
"""

from collections.abc import Callable

import numpy as np
from scipy import sparse
from scipy.special import softmax

from bayesacq.beliefs.encoded_table import EncodedTable
from bayesacq.features.gaussian_mixture.components import Conditional, with_one
from bayesacq.features.gaussian_mixture.sampling import POINTS, weighted_points
from bayesacq.models.linear import LinearPredictor

type Likelihood = Callable[[np.ndarray, np.ndarray], np.ndarray]


def tilt_of_linear(rows: EncodedTable, linear: LinearPredictor) -> np.ndarray:
    """The tilt of a linear model, for an outcome that has a closed form.

    Let a component give the row N(m, C), and let the label's log likelihood have the slopes a and b
    in the mean and the variance of η = Wᵀx. Given the label, the row's mean is m + CWa, and its
    second moment about m is C + 2b CW(CW)ᵀ.
    """
    weights, outcome = linear.weights.astype(float), rows.outcome
    (width, outputs, draws), closed_form = weights.shape, outcome.closed_form()
    own = [linear.posterior_draws[name].reshape(draws, -1) for name in outcome.own_parameters]
    own_logs, flat = np.log(np.hstack([np.empty((draws, 0)), *own]).T), weights.reshape(width, -1)
    assert closed_form is not None

    def tilt(positions: np.ndarray, gaps: Conditional) -> np.ndarray:
        shape, spread = gaps.responsibilities.shape, gaps.roots @ flat
        variance = (spread**2).sum(2).reshape(-1, shape[1], outputs, draws).sum(2)[gaps.pattern]
        eta = (gaps.means @ flat).reshape(-1, 1, outputs, draws) + linear.intercept
        evidence = rows.label_likelihood[positions].repeat(shape[1], 0)
        slopes = closed_form(evidence, np.ones((len(eta), 1)), linear.link)(
            eta, variance.reshape(-1, 1, draws), own_logs
        )
        assert slopes.variance is not None
        shares = _posterior(gaps.responsibilities[..., None], slopes.logp.reshape(*shape, draws), 1)
        a = shares[:, :, None] * slopes.mean.reshape(*shape, outputs, draws)
        b = _by_pattern(gaps, shares * slopes.variance.reshape(*shape, draws))
        along = (spread.mT @ gaps.roots).reshape(-1, shape[1], outputs, draws, width)  # CW
        shift = np.einsum("nkos,nkosd->sknd", a, along[gaps.pattern])
        along = along.transpose(3, 1, 0, 2, 4).reshape(draws, shape[1], -1, width)
        scatter = (along * 2 * b.T.repeat(outputs, -1)[..., None]).mT @ along
        change = shares - gaps.responsibilities[..., None]
        if shape[1] > 1:
            covariances = (gaps.roots.mT @ gaps.roots).reshape(-1, shape[1], width**2)
            moved = _by_pattern(gaps, change).transpose(1, 2, 0) @ covariances.swapaxes(0, 1)
            scatter += moved.swapaxes(0, 1).reshape(scatter.shape)
        return _assembled(gaps, change.T, shift, scatter)

    return rows.sum_over_gaps(tilt, rows.training_with_gaps, width * outputs * draws)


def tilt_by_points(rows: EncodedTable, likelihood: Likelihood, draws: int) -> np.ndarray:
    """The tilt of any model, by weighting fixed points in the gaps with the label's likelihood.

    `likelihood(positions, x)` is p(what was said of the label | the complete row x), by draw.
    """

    def tilt(positions: np.ndarray, gaps: Conditional) -> np.ndarray:
        points, shares = weighted_points(gaps, POINTS)
        _, size, _, width = points.shape
        prior = gaps.responsibilities[..., None, None] * shares[:, None]
        chances = likelihood(positions.repeat(size * POINTS), points.reshape(-1, width))
        log_chances = np.log(chances.astype(float).clip(1e-300)).reshape(-1, size, POINTS, draws)
        change = _posterior(prior, log_chances, (1, 2)) - prior
        offsets = points - gaps.means[:, :, None]
        shift = (change.mT @ offsets).transpose(2, 1, 0, 3)
        first = np.unique(gaps.pattern, return_index=True)[1]
        offsets = offsets[first].swapaxes(0, 1).reshape(size, -1, width)
        pooled = _by_pattern(gaps, change).transpose(3, 1, 0, 2).reshape(draws, size, -1, 1)
        return _assembled(gaps, change.sum(2).T, shift, (offsets * pooled).mT @ offsets)

    width = POINTS * max(draws, rows.x.shape[1]) * 4
    return rows.sum_over_gaps(tilt, rows.training_with_gaps, width)


def _assembled(
    gaps: Conditional, change: np.ndarray, shift: np.ndarray, scatter: np.ndarray
) -> np.ndarray:
    """The tilt, from the changes in the moments of x − m of order zero, one and two.

    They are shaped (draw, component, row), (…, row, feature) and (…, feature, feature).
    """
    means = with_one(gaps.means.swapaxes(0, 1))
    left = 0.5 * change[..., None] * means
    left[..., 1:] += shift
    half = left.mT @ means
    tilt = half + half.mT
    tilt[..., 1:, 1:] += scatter
    return tilt


def _posterior(
    prior: np.ndarray, log_likelihood: np.ndarray, axis: int | tuple[int, ...]
) -> np.ndarray:
    with np.errstate(divide="ignore"):
        return softmax(np.log(prior) + log_likelihood, axis)


def _by_pattern(gaps: Conditional, by_row: np.ndarray) -> np.ndarray:
    """Sum (row, …) over the rows of each pattern of gaps."""
    count = len(by_row)
    summing = sparse.csr_array((np.ones(count), (gaps.pattern, np.arange(count))))
    return (summing @ by_row.reshape(count, -1)).reshape(-1, *by_row.shape[1:])
