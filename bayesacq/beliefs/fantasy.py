"""Beliefs after imagined answers to some purchases."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from bayesacq.beliefs.belief import EVERY_DRAW, Belief
from bayesacq.compat.names import former_names
from bayesacq.data.candidates import Candidates

__getattr__ = former_names(__name__)

SIZES = (1, 16)  # replicates of a gap's imagined values, and values in each
MIN_EFFECTIVE_SHARE = 0.4  # of the draws; a fantasy with a smaller effective size is refitted
NEGLIGIBLE_CHANCE = 1e-8  # of an answer; below the least that a class can have


class AnswerRefits(NamedTuple):
    """The possible answers about one row's label, their chances, and the fit after each."""

    answers: np.ndarray  # as the table stores them
    chances: np.ndarray
    beliefs: list[Belief]


def fantasize(
    belief: Belief,
    rows: np.ndarray,
    gaps: np.ndarray,
    count: int,
    rng: np.random.Generator,
    roughly: bool = False,
) -> Iterator[Belief]:
    """Yield `count` beliefs, each after these gaps are filled with simulated values.

    Each simulation takes one posterior draw for the truth, so that the values of all rows agree
    with their labels through the same weights. The model is refitted only if it learns from these
    rows. `roughly` uses `Belief.moved` for that, in place of `Belief.refitted`.
    """
    informs = belief.informs_weights(rows).any()
    refit = belief.moved if roughly else belief.refitted
    for draw in rng.choice(belief.n_draws, count):
        experiment = belief.experiment(rows, gaps, None, [draw], SIZES, rng)
        after = experiment.apply(belief.rows, experiment.sample(0, rng))
        yield refit(after, rng) if informs else belief.with_rows(after)


def refits_by_answer(belief: Belief, label: Candidates, rng: np.random.Generator) -> AnswerRefits:
    """Refit the model once for each answer that one label purchase may get."""
    experiment = belief.trial(replace(label, gaps=label.gaps & False), EVERY_DRAW, (1, 1), rng)
    assert experiment.answers is not None
    chances = experiment.likelihood[0].mean(-1, dtype=float)
    possible = np.flatnonzero(chances > NEGLIGIBLE_CHANCE)
    fits = [belief.refitted(experiment.apply(belief.rows, at[None]), rng) for at in possible]
    return AnswerRefits(
        experiment.answers.values[0, possible], chances[possible] / chances[possible].sum(), fits
    )


def resampling_index(weights: np.ndarray) -> np.ndarray:
    """Systematic resampling: sorted indices, as many as there are weights."""
    spaced = (np.arange(len(weights)) + 0.5) / len(weights)
    return np.searchsorted(weights.cumsum()[:-1], spaced * weights.sum())


def effective_share(weights: np.ndarray) -> np.ndarray:
    """Kish's effective sample size over the last axis, as a share of the draws."""
    return weights.sum(-1) ** 2 / (weights**2).sum(-1) / weights.shape[-1]


def effective_draws(
    belief: Belief, candidates: Candidates, at: int, rng: np.random.Generator
) -> float:
    """The effective sample size after reweighting by candidate `at`, averaged over outcomes."""
    experiment = belief.trial(candidates.by_row(at), EVERY_DRAW, SIZES, rng)
    likelihood = experiment.likelihood[0].astype(float) + 1e-30
    return float(belief.n_draws * likelihood.mean(1) @ effective_share(likelihood))


@dataclass(frozen=True, eq=False)
class Fantasy:
    """A belief, with importance weights on its draws for the answers imagined since its fit."""

    base: Belief
    weights: np.ndarray

    @classmethod
    def of(cls, belief: Belief) -> "Fantasy":
        return cls(belief, np.full(belief.n_draws, 1 / belief.n_draws))

    @property
    def belief(self) -> Belief:
        """The draws, resampled to have equal weights."""
        return self.base.resampled(resampling_index(self.weights))

    def after(
        self, candidates: Candidates, at: int, quantile: float, rng: np.random.Generator
    ) -> "Fantasy":
        """Answer candidate `at` with the outcome at `quantile` of its predictive distribution.

        The weights are multiplied by that outcome's likelihood. The model is refitted if the
        effective sample size then falls below `MIN_EFFECTIVE_SHARE`. A deployment's values are
        drawn by `fantasize` instead.
        """
        rows, gaps = candidates.extent(at)
        if len(rows) > 1:
            return Fantasy.of(next(fantasize(self.belief, rows, gaps, 1, rng)))
        experiment = self.base.trial(candidates.by_row(at), EVERY_DRAW, SIZES, rng)
        likelihood = experiment.likelihood[0]
        outcome = np.searchsorted((likelihood @ self.weights).cumsum()[:-1], quantile)
        after = experiment.apply(self.base.rows, np.array([outcome]))
        weights = self.weights * likelihood[outcome]
        if effective_share(weights) < MIN_EFFECTIVE_SHARE:
            return Fantasy.of(self.base.refitted(after, rng))
        return Fantasy(self.base.with_rows(after), weights / weights.sum())

    def after_all(self, candidates: Candidates, rng: np.random.Generator) -> "Fantasy":
        """Answer all these candidates under one draw, and refit once if they teach the model.

        Importance weights would collapse over so many answers.
        """
        belief, draw, informs = self.base, rng.choice(len(self.weights), p=self.weights), False
        for offer, index in candidates.by_offer():
            extents = [candidates.extent(at) for at in index]
            rows, gaps = (np.concatenate(part) for part in zip(*extents))
            informs |= offer.kind == "label" or bool(belief.informs_weights(rows).any())
            bought = Candidates((offer,), np.zeros(len(rows), int), rows, gaps)
            experiment = belief.trial(bought, [draw], SIZES, rng)
            belief = belief.with_rows(experiment.apply(belief.rows, experiment.sample(0, rng)))
        return (
            Fantasy.of(belief.refitted(belief.rows, rng))
            if informs
            else Fantasy(belief, self.weights)
        )
