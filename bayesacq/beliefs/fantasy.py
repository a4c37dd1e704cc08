"""Beliefs after imagined answers to some purchases."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from bayesacq.beliefs.belief import EVERY_DRAW, Belief
from bayesacq.compat.names import former_names
from bayesacq.data.candidates import Candidates

__getattr__ = former_names(__name__)

SIZES = (1, 16)  # of the values that a gap may take
MIN_EFFECTIVE_SHARE = 0.4
NEGLIGIBLE_CHANCE = 1e-8  # of an answer; below the least that a class can have


class AnswerRefits(NamedTuple):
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
    """Fits to the table with these gaps filled, in `count` independent ways.

    Each takes one draw for the truth, so that the values of all rows agree with their labels
    through the same weights. `roughly` moves the draws instead of making new ones.
    """
    informs = belief.informs_weights(rows).any()
    refit = belief.moved if roughly else belief.refitted
    for draw in rng.choice(belief.n_draws, count):
        experiment = belief.experiment(rows, gaps, None, [draw], SIZES, rng)
        after = experiment.apply(belief.rows, experiment.sample(0, rng))
        yield refit(after, rng) if informs else belief.with_rows(after)


def refits_by_answer(belief: Belief, label: Candidates, rng: np.random.Generator) -> AnswerRefits:
    """The answers that one row's label may get, their chances, and the fit after each."""
    experiment = belief.trial(replace(label, gaps=label.gaps & False), EVERY_DRAW, (1, 1), rng)
    assert experiment.answers is not None
    chances = experiment.likelihood[0].mean(-1, dtype=float)
    possible = np.flatnonzero(chances > NEGLIGIBLE_CHANCE)
    fits = [belief.refitted(experiment.apply(belief.rows, at[None]), rng) for at in possible]
    return AnswerRefits(
        experiment.answers.values[0, possible], chances[possible] / chances[possible].sum(), fits
    )


def resampling_index(weights: np.ndarray) -> np.ndarray:
    """As many draws, in the same order, by systematic resampling."""
    spaced = (np.arange(len(weights)) + 0.5) / len(weights)
    return np.searchsorted(weights.cumsum()[:-1], spaced * weights.sum())


def effective_share(weights: np.ndarray) -> np.ndarray:
    """Kish's effective sample size over the last axis, as a share of the draws."""
    return weights.sum(-1) ** 2 / (weights**2).sum(-1) / weights.shape[-1]


def effective_draws(
    belief: Belief, candidates: Candidates, at: int, rng: np.random.Generator
) -> float:
    """How many draws keep their weight, on average over one candidate's outcomes."""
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
        """With equally weighted draws again."""
        return self.base.resampled(resampling_index(self.weights))

    def after(
        self, candidates: Candidates, at: int, quantile: float, rng: np.random.Generator
    ) -> "Fantasy":
        """One more purchase answered, by the outcome at `quantile` of its distribution.

        It is refitted only when few draws keep any weight.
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
        """Many purchases answered under one draw, and one refit, since weights would collapse."""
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
