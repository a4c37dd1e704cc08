"""Baselines that use no value of information: random and uncertainty sampling."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from bayesacq.beliefs.belief import Belief
from bayesacq.criteria.criterion import Criterion, Gains
from bayesacq.data.candidates import Candidates


@dataclass(frozen=True)
class Random(Criterion):
    """Buys at random among the labels, and the features of labelled rows and of targets.

    Examples
    --------
    >>> len(study.variant(criterion=ba.Random()).ask_batch(2))
    2
    """

    def score(self, fit: Belief, candidates: Candidates, rng: np.random.Generator) -> Gains:
        return Gains.exact((1 - rng.random(len(candidates))) * _can_matter(fit, candidates))


@dataclass(frozen=True)
class Uncertainty(Criterion):
    """Half the money for the most doubtful labels, half for features of the most doubtful rows.

    Examples
    --------
    >>> len(study.variant(criterion=ba.Uncertainty()).ask_batch(2))
    2
    """

    splits_money: ClassVar[bool] = True

    def score(self, fit: Belief, candidates: Candidates, rng: np.random.Generator) -> Gains:
        risk = self.decision_risk(fit)
        doubt = risk.loss.risk(risk.row_statistics(np.arange(len(fit.rows.x)))).clip(0)
        gain = _mean_over_rows(doubt, candidates)
        tie_break = 1e-9 * (1 - rng.random(len(candidates)))
        return Gains.exact((gain + tie_break) * _can_matter(fit, candidates))


def _can_matter(fit: Belief, candidates: Candidates) -> np.ndarray:
    """Whether each candidate is a label, or has features of a labelled row or a target."""
    used = fit.rows.labelled | fit.table.is_target
    return candidates.of_kind("label") | (_mean_over_rows(1.0 * used, candidates) > 0)


def _mean_over_rows(by_row: np.ndarray, candidates: Candidates) -> np.ndarray:
    """Each candidate's value of `by_row`; for a deployment, the mean over its rows."""
    values = by_row[candidates.row]
    for at in np.flatnonzero(candidates.row < 0):
        values[at] = by_row[candidates.extent(at)[0]].mean()
    return values
