"""How much of one label's gain is left once others are bought, without scoring it again."""

import numpy as np

from bayesacq.criteria.label_runs import LabelSignals, observe
from bayesacq.criteria.target_risk import TargetRisk
from bayesacq.data.candidates import Candidates

DRAWS = 256


class Redundancy:
    """Discounts what each label teaches, by the part of its signal that earlier picks explain."""

    def __init__(self, risk: TargetRisk, candidates: Candidates, rng: np.random.Generator) -> None:
        draws = np.linspace(0, risk.fit.n_draws - 1, min(DRAWS, risk.fit.n_draws)).astype(int)
        self._own, self._labels, parts = np.zeros(len(candidates)), list[int](), []
        for at in candidates.by_source():
            labels = LabelSignals(risk, candidates[at], draws, rng)
            self._own[at], self._labels = labels.own.sum(1), [*self._labels, *at]
            parts.append(labels.signals)
        self._signals = np.concatenate(parts) if parts else np.empty((0, 1, 1))
        self._at_first = self._strength() + 1e-12

    def take(self, at: int) -> None:
        """Condition all signals on candidate `at`, if it is a label."""
        if at in self._labels:
            observe(self._signals, self._labels.index(at))

    def discounted(self, gain: np.ndarray) -> np.ndarray:
        """`gain`, with the part beyond each label's own row scaled by its signal that is left."""
        left = np.ones(len(gain))
        left[self._labels] = self._strength() / self._at_first
        return gain - (1 - left) * (gain - self._own).clip(0)

    def _strength(self) -> np.ndarray:
        """Each label's Σ s / (1 + s), over the signal-to-noise ratios s of its axes."""
        squares = (self._signals**2).sum(-1)
        return (squares / (1 + squares)).sum(1)
