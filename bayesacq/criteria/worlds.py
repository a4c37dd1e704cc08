"""Imagined futures in which some purchases have been answered."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from bayesacq.criteria.experiments import design, teaches
from bayesacq.data.candidates import Candidates
from bayesacq.models.fit import EVERY_DRAW, Fit

VALUES = (1, 16)
MIN_EFFECTIVE_SHARE = 0.4


def fantasize(
    fit: Fit, rows: np.ndarray, gaps: np.ndarray, count: int, rng: np.random.Generator
) -> Iterator[Fit]:
    """Fits to the table with these gaps filled, in `count` independent ways.

    Each takes one draw for the truth, so that the values of all rows agree with their labels
    through the same weights.
    """
    learns = teaches(fit, rows).any()
    for draw in rng.choice(len(fit.posterior), count):
        trial = design(fit, rows, gaps, None, [draw], VALUES, rng)
        after = trial.apply(fit.rows, trial.sample(0, rng))
        yield fit.refitted(after, rng) if learns else replace(fit, rows=after)


def answer_refits(
    fit: Fit, rows: np.ndarray, confusion: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, list[Fit]]:
    """The answers that one row's label may get, their chances, and the fit after each."""
    no_gaps = np.zeros((1, len(fit.table.features)), bool)
    trial = design(fit, rows, no_gaps, confusion, EVERY_DRAW, (1, 1), rng)
    chances = trial.likelihood[0].mean(-1, dtype=float)
    answers = np.flatnonzero(chances)
    fits = [fit.refitted(trial.apply(fit.rows, answer[None]), rng) for answer in answers]
    return answers, chances[answers] / chances.sum(), fits


def effective_share(weights: np.ndarray) -> np.ndarray:
    """Kish's effective sample size over the last axis, as a share of the draws."""
    return weights.sum(-1) ** 2 / (weights**2).sum(-1) / weights.shape[-1]


def effective_draws(fit: Fit, candidates: Candidates, at: int, rng: np.random.Generator) -> float:
    """How many draws keep their weight, on average over one candidate's outcomes."""
    confusion = candidates.offers[candidates.offer[at]].confusion
    trial = design(fit, *candidates.extent(at), confusion, EVERY_DRAW, VALUES, rng)
    likelihood = trial.likelihood[0].astype(float) + 1e-30
    return float(len(fit.posterior) * likelihood.mean(1) @ effective_share(likelihood))


@dataclass(frozen=True, eq=False)
class Fantasy:
    """A fit, with weights on its draws for the answers imagined since it was made."""

    base: Fit
    weights: np.ndarray

    @classmethod
    def of(cls, fit: Fit) -> "Fantasy":
        return cls(fit, np.full(len(fit.posterior), 1 / len(fit.posterior)))

    @property
    def fit(self) -> Fit:
        spaced = (np.arange(len(self.weights)) + 0.5) / len(self.weights)
        index = np.searchsorted(self.weights.cumsum()[:-1], spaced)
        return self.base.resampled(index)

    def after(
        self, candidates: Candidates, at: int, quantile: float, rng: np.random.Generator
    ) -> "Fantasy":
        """One more purchase answered, by the outcome at `quantile` of its distribution.

        It is refitted only when few draws keep any weight.
        """
        rows, gaps = candidates.extent(at)
        if len(rows) > 1:
            return Fantasy.of(next(fantasize(self.fit, rows, gaps, 1, rng)))
        confusion = candidates.offers[candidates.offer[at]].confusion
        trial = design(self.base, rows, gaps, confusion, EVERY_DRAW, VALUES, rng)
        likelihood = trial.likelihood[0]
        outcome = np.searchsorted((likelihood @ self.weights).cumsum()[:-1], quantile)
        after = trial.apply(self.base.rows, np.array([outcome]))
        weights = self.weights * likelihood[outcome]
        if effective_share(weights) < MIN_EFFECTIVE_SHARE:
            return Fantasy.of(self.base.refitted(after, rng))
        return Fantasy(replace(self.base, rows=after), weights / weights.sum())
