"""The likelihood of numeric labels and its gradient. `NumericOutcome.observe` is the truth."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bayesacq.outcomes.numeric import pooled_moments
from bayesacq.outcomes.outcome import Slopes


@dataclass(frozen=True, eq=False)
class NumericLikelihood:
    """`slopes(labels, mean, variance, *own)` gives the log likelihood, and its slopes in η's mean
    and variance and in the logarithm of each own parameter, all shaped (row, point).
    """

    slopes: Callable[..., tuple[np.ndarray, ...]]
    units: tuple[float, float]
    evidence: np.ndarray
    responsibilities: np.ndarray
    link: str

    def __call__(self, mean: np.ndarray, variance: np.ndarray | None, own: np.ndarray) -> Slopes:
        (centre, scale), (labels, noise) = self.units, self.evidence.T[..., None]
        means, weights = mean[:, :, 0], self.responsibilities[..., None]
        pooled, spread = pooled_moments(means, variance, self.responsibilities)
        logp, in_mean, in_variance, *in_own = self.slopes(
            labels, centre + scale * pooled, scale**2 * spread + noise, *np.exp(own)
        )
        in_variance = scale**2 * weights * in_variance[:, None]
        in_means = scale * weights * in_mean[:, None] + 2 * in_variance * (means - pooled[:, None])
        return Slopes(
            logp,
            in_means[:, :, None],
            None if variance is None else in_variance,
            np.array([slope.sum(0) for slope in in_own]).reshape(-1, logp.shape[1]),
        )
