"""Grades: classes in order, by cumulative logits.

    P(y > k) = σ((m − cut[k]) / √(1 + c v)),   for an output η ~ N(m, v).

The cuts are centred on zero, since a model has its intercept, and lie `steps` apart.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pytensor.tensor as pt
from scipy.special import expit

from bayesacq.arguments import Prior
from bayesacq.inference.distribution import Distribution, keep_priors
from bayesacq.outcomes.class_likelihood import FLOOR, SOFTENING
from bayesacq.outcomes.classes import Classes, logistic
from bayesacq.outcomes.outcome import LabelLikelihood, LinearOutput, OwnParameter, Slopes

steps_prior = Distribution("LogNormal", mu=0.3, sigma=0.7)


@dataclass(frozen=True, kw_only=True)
class Ordinal(Classes):
    """The outcome "ordinal", with its prior.

    Parameters
    ----------
    steps : callable
        The prior on each distance between neighbouring cuts, in logits.

    Examples
    --------
    >>> graded = df.assign(diagnosis=pd.cut(df["xray"], 3, labels=["low", "middle", "high"]))
    >>> outcome = ba.Ordinal(steps=lambda name, **kwargs: pm.Gamma(name, 2, 1, **kwargs))
    >>> ba.Table(graded, label="diagnosis", outcome=outcome).classes
    ('low', 'middle', 'high')
    """

    steps: Prior = steps_prior

    support: ClassVar[str] = "ordinal"

    def __post_init__(self) -> None:
        keep_priors(self, "steps")

    @property
    def n_outputs(self) -> int:
        return 1

    @property
    def own_parameters(self) -> Mapping[str, OwnParameter]:
        size = len(self.classes) - 2
        return {"steps": OwnParameter(self.steps, size)} if size else {}

    def observe(self, eta: LinearOutput, data: Mapping[str, np.ndarray]) -> None:
        steps = self.declare_own()
        cuts = _placing(len(self.classes)) @ steps[0] if steps else pt.zeros(1)
        softening = pt.sqrt(1 + SOFTENING["logit"] * eta.variance)[..., None]
        by_component = pt.sigmoid((eta.mean[..., None] - cuts) / softening)
        above: Any = (eta.responsibilities[..., None] * by_component).sum(1)
        one = pt.ones_like(above[:, :1])
        p = pt.concatenate([one, above], 1) - pt.concatenate([above, 0 * one], 1)
        self.observe_probabilities(p, data)

    def closed_form(self) -> Callable[[np.ndarray, np.ndarray, str], LabelLikelihood] | None:
        return GradeLikelihood if type(self).observe is Ordinal.observe else None

    def parameters(self, eta: LinearOutput, draws: Mapping[str, np.ndarray]) -> np.ndarray:
        steps = draws["steps"].T if draws else np.empty((0, 1))
        logits = eta.mean - (_placing(len(self.classes)) @ steps).astype(eta.mean.dtype)
        if eta.variance is not None:
            logits /= np.sqrt(1 + SOFTENING["logit"] * eta.variance)[eta.pattern, :, None]
        weights = eta.responsibilities.astype(logits.dtype)
        above = np.einsum("nk,nkcs->ncs", weights, logistic(logits))
        p = np.empty((len(above), len(self.classes), above.shape[2]), above.dtype)
        p[:, 0], p[:, 1:] = 1, above
        p[:, :-1] -= above
        return np.maximum(p, FLOOR, out=p)


class GradeLikelihood:
    """With evidence e, the chance of what was said is e[0] + Σ_k (e[k + 1] − e[k]) P(y > k)."""

    def __init__(self, evidence: np.ndarray, responsibilities: np.ndarray, link: str) -> None:
        certain = (evidence > 0).sum(1, keepdims=True) == 1
        evidence, classes = np.where(certain, evidence > 0, evidence), evidence.shape[1]
        kept = 1 - classes * FLOOR
        self._base = FLOOR * evidence.sum(1, keepdims=True) + kept * evidence[:, :1]
        self._rises = kept * responsibilities[..., None, None] * np.diff(evidence)[:, None, :, None]
        self._placing = _placing(classes)

    def __call__(self, mean: np.ndarray, variance: np.ndarray | None, own: np.ndarray) -> Slopes:
        steps, c = np.exp(own), SOFTENING["logit"]
        softening = 1.0 if variance is None else 1 / np.sqrt(1 + c * variance[:, :, None])
        logits = (mean - self._placing @ steps) * softening
        above = expit(logits)
        chance = (self._base + (self._rises * above).sum((1, 2))).clip(FLOOR)
        slope = self._rises * above * (1 - above) * softening / chance[:, None, None]
        in_variance = None if variance is None else -0.5 * c * (softening * slope * logits).sum(2)
        in_own = -steps * (self._placing.T @ slope.sum((0, 1)))
        return Slopes(np.log(chance), slope.sum(2, keepdims=True), in_variance, in_own)


def _placing(classes: int) -> np.ndarray:
    """The matrix (cut, step) that turns steps into cuts with a mean of zero."""
    running = np.tri(classes - 1, classes - 2, -1)
    return running - running.mean(0)
