"""Linear classifiers with gaps integrated out, in closed form.

Given a component, a logit is Gaussian, with mean m and variance v from the gaps, and

    E[σ(logit)] ≈ σ(m / √(1 + c v)),   E[Φ(logit)] = Φ(m / √(1 + v)).

The graph and the arrays below compute the same thing; a test holds them together.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy.special import ndtr

from bayesacq.beliefs.encoded_table import EncodedTable
from bayesacq.features.gaussian_mixture.components import Conditional
from bayesacq.models.model import FLOOR

# Of the usual constants, 3/π² and π/8 err by up to 0.02 against quadrature; this one by 0.01.
SOFTENING = {"logit": 0.35, "probit": 1.0}


def logit_weights(weights: Any) -> Any:
    """Weights (…, class) as the softmax takes them.

    Centring changes no probability. The scale makes the log odds of any two classes as spread
    as one two-class logit under the same prior.
    """
    return (weights - weights.mean(axis=-1, keepdims=True)) * 0.5**0.5


def link_graph(mean: Any, variance: Any, link: str, classes: int, many: bool) -> Any:
    """Probabilities from logits' moments. With `many`, classes run along the last axis."""
    if many:  # the mean variance of the log odds of two classes
        variance = 2 * variance.sum(-1, keepdims=True) / (classes - 1)
    logit = mean / pt.sqrt(1 + SOFTENING[link] * variance)
    if many:
        return pt.special.softmax(logit, axis=-1)
    return pm.math.invprobit(logit) if link == "probit" else pt.sigmoid(logit)


@dataclass(frozen=True, eq=False)
class LinearPredictor:
    """Draws of a linear classifier: one logit for two classes, else one per class."""

    weights: np.ndarray  # (feature, logit, draw)
    intercept: np.ndarray  # (logit, draw)
    link: str = "logit"
    coupling: Callable[[np.ndarray, Any], np.ndarray] | None = None

    @classmethod
    def from_draws(
        cls, weights: np.ndarray, intercept: np.ndarray, link: str = "logit"
    ) -> "LinearPredictor":
        """From weights (draw, feature[, class]) and an intercept (draw[, class])."""
        if weights.ndim == 2:
            weights, intercept = weights[..., None], intercept[..., None]
        else:
            weights, intercept = logit_weights(weights), logit_weights(intercept)
        return cls(weights.transpose(1, 2, 0).astype("f4"), intercept.T.astype("f4"), link)

    def __call__(
        self, rows: EncodedTable, x: np.ndarray, positions: np.ndarray, draws: Any
    ) -> np.ndarray:
        intercept = self.intercept[:, draws]
        weights = self.weights[..., draws].reshape(x.shape[1], -1)
        if not np.isnan(x).any():
            return self._link((x.astype("f4") @ weights).reshape(-1, *intercept.shape) + intercept)
        result = np.empty((len(x), rows.n_classes, intercept.shape[1]), "f4")

        def project(vectors: np.ndarray) -> np.ndarray:
            flat = vectors.reshape(-1, x.shape[1]).astype("f4") @ weights
            return flat.reshape(*vectors.shape[:-1], *intercept.shape)

        def fill(block: np.ndarray, conditional: Conditional) -> None:
            spread = project(conditional.roots)
            variance = np.einsum("pkmls,pkmls->pks", spread, spread)
            if len(intercept) > 1:
                variance *= 2 / (len(intercept) - 1)
            softening = 1 / np.sqrt(1 + SOFTENING[self.link] * variance)
            logits = project(conditional.means)
            logits += intercept
            logits *= softening[conditional.pattern, :, None]
            result[block] = self._link(logits, conditional.responsibilities.astype("f4"))

        rows.mixture.components.map(fill, x, weights.shape[1])
        return result

    def _link(self, logits: np.ndarray, responsibilities: np.ndarray | None = None) -> np.ndarray:
        """Logits (row[, component], logit, draw), which are overwritten, to probabilities."""
        if logits.shape[-2] > 1:
            logits -= logits.max(-2, keepdims=True)
            p = np.exp(logits, out=logits)
            p /= p.sum(-2, keepdims=True)
        elif self.link == "probit":
            p = ndtr(logits)
        else:
            p = np.tanh(np.multiply(logits, 0.5, out=logits), out=logits)
            p += 1
            p *= 0.5
        if responsibilities is not None:
            p = (
                np.einsum("nk,nkls->nls", responsibilities, p)
                if responsibilities.shape[1] > 1
                else p[:, 0]
            )
        if p.shape[1] == 1:
            p = np.concatenate([1 - p, p], axis=1)
        return np.maximum(p, FLOOR, out=p)
