"""What people do without a value of information, made as fair as it can be."""

from dataclasses import dataclass

import numpy as np

from bayesacq.criteria.criterion import Criterion, Gains
from bayesacq.data.candidates import Candidates
from bayesacq.models.fit import Fit


@dataclass(frozen=True)
class Random(Criterion):
    """Any purchase that can matter: a label, or features of a labelled row or a target."""

    def score(self, fit: Fit, candidates: Candidates, rng: np.random.Generator) -> Gains:
        return Gains.exact((1 - rng.random(len(candidates))) * _can_matter(fit, candidates))


@dataclass(frozen=True)
class Uncertainty(Criterion):
    """Half the money for the most doubtful labels, half for features of the most doubtful rows."""

    def score(self, fit: Fit, candidates: Candidates, rng: np.random.Generator) -> Gains:
        doubt = 1 - fit.average(fit.beliefs, np.arange(len(fit.rows.x))).max(1)
        gain = doubt[candidates.row]
        for at in np.flatnonzero(candidates.row < 0):
            gain[at] = doubt[candidates.extent(at)[0]].mean()
        tie_break = 1e-9 * (1 - rng.random(len(candidates)))
        return Gains.exact((gain + tie_break) * _can_matter(fit, candidates))


def _can_matter(fit: Fit, candidates: Candidates) -> np.ndarray:
    used = fit.rows.labelled | fit.table.is_target
    matters = used[candidates.row] | candidates.of_kind("label")
    for at in np.flatnonzero(candidates.row < 0):
        matters[at] = used[candidates.extent(at)[0]].any()
    return matters
