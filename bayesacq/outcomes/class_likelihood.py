"""The likelihood of class labels and its gradient: `Classes.observe` in NumPy."""

import numpy as np
from scipy.special import ndtr

from bayesacq.outcomes.outcome import Slopes

FLOOR = 1e-7  # of any probability, so that no label is impossible
# The c of σ(m / √(1 + c v)). Against quadrature, MacKay's π/8 and Williams's 3/π² err by up to
# 0.02, and 0.35 by 0.01.
SOFTENING = {"logit": 0.35, "probit": 1.0}


class ClassLikelihood:
    """log Σ_c evidence[n, c] Σ_k responsibilities[n, k] p_c(mean[n, k], variance[n, k]), by row."""

    def __init__(self, evidence: np.ndarray, responsibilities: np.ndarray, link: str) -> None:
        self._link, self._responsibilities = link, responsibilities[..., None, None]
        certain = (evidence > 0).sum(1, keepdims=True) == 1
        evidence = np.where(certain, evidence > 0, evidence)
        # The chance of what was said is `_base` plus `_evidence` · p.
        self._base = FLOOR * evidence.sum(1, keepdims=True)
        self._evidence = (1 - evidence.shape[1] * FLOOR) * evidence[:, None, :, None]

    def __call__(self, mean: np.ndarray, variance: np.ndarray | None, own: np.ndarray) -> Slopes:
        logits, outputs = mean, mean.shape[2]
        if variance is not None:
            scale = SOFTENING[self._link] * (2 / (outputs - 1) if outputs > 1 else 1)
            softening = 1 / np.sqrt(1 + scale * variance[:, :, None])
            logits *= softening
        chance, slope = self._softmax(logits) if outputs > 1 else self._two_classes(logits)
        responsibilities = self._responsibilities.astype(mean.dtype, copy=False)
        chance = self._base + (responsibilities * chance).sum((1, 2))
        weight = responsibilities / chance.astype(mean.dtype, copy=False)[:, None, None]
        if variance is None:
            return Slopes(np.log(chance), np.multiply(slope, weight, out=slope), None)
        slope *= weight * softening
        in_variance = -0.5 * scale * softening[:, :, 0] * np.einsum("nklp,nklp->nkp", slope, logits)
        return Slopes(np.log(chance), slope, in_variance)

    def _softmax(self, logits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        evidence = self._evidence.astype(logits.dtype, copy=False)
        p = logits - logits.max(2, keepdims=True)
        np.exp(p, out=p)
        p /= p.sum(2, keepdims=True)
        chance = np.swapaxes(evidence, 2, 3) @ p
        p *= evidence - chance
        return chance, p

    def _two_classes(self, logits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        evidence = self._evidence.astype(logits.dtype, copy=False)
        no, yes = evidence[:, :, :1], evidence[:, :, 1:]
        if self._link == "probit":
            slope = np.exp(-0.5 * logits**2) / (2 * np.pi) ** 0.5
            return no * ndtr(-logits) + yes * ndtr(logits), (yes - no) * slope
        odds = np.exp(-logits.clip(-60, 60))
        p = 1 / (1 + odds)
        odds *= p  # now 1 − p, without the rounding
        return no * odds + yes * p, (yes - no) * p * odds
