"""The likelihood of numeric labels and its gradient: `NumericOutcome.observe` in NumPy."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bayesacq.outcomes.outcome import Slopes


@dataclass(frozen=True, eq=False)
class NumericLikelihood:
    """log Σ_k responsibilities[n, k] p(label[n] | η[n, k]), as a `LabelLikelihood`.

    `slopes(labels, mean, variance, *own)` gives log p, then its derivatives in η's mean, in η's
    variance and in the log of each own parameter, all shaped (row, component, point).
    """

    slopes: Callable[..., tuple[np.ndarray, ...]]
    units: tuple[float, float]
    evidence: np.ndarray
    responsibilities: np.ndarray
    link: str

    def __call__(self, mean: np.ndarray, variance: np.ndarray | None, own: np.ndarray) -> Slopes:
        (centre, scale), (labels, noise) = self.units, self.evidence.T[..., None, None]
        mean, own = mean.astype(float), own.astype(float)  # labels may lie far from zero
        variance = None if variance is None else variance.astype(float)
        spread = noise if variance is None else scale**2 * variance + noise
        logp, *slopes = self.slopes(labels, centre + scale * mean[:, :, 0], spread, *np.exp(own))
        if logp.shape[1] > 1:
            with np.errstate(divide="ignore"):
                joint = logp + np.log(self.responsibilities[..., None])
            peak = joint.max(1, keepdims=True)
            shares = np.exp(joint - peak)
            total = shares.sum(1, keepdims=True)
            logp, slopes = peak + np.log(total), [shares / total * slope for slope in slopes]
        in_mean, in_variance, *in_own = slopes
        return Slopes(
            logp[:, 0],
            scale * in_mean[:, :, None],
            None if variance is None else scale**2 * in_variance,
            np.array([slope.sum((0, 1)) for slope in in_own]).reshape(-1, logp.shape[2]),
        )
