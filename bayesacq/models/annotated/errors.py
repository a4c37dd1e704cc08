"""The posterior of the annotators' errors, given a forecast of each row's label."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from bayesacq.beliefs.belief import BLOCK, Belief
from bayesacq.beliefs.encoded_table import EncodedTable
from bayesacq.crowds.answers import Effects, Likelihood
from bayesacq.crowds.hierarchy import Hierarchy
from bayesacq.inference.stiff_hmc import StiffChains
from bayesacq.parallel import blocks, serial_blas
from bayesacq.progress import progress

LENGTH = 16  # of each chain
FORECAST_DRAWS = 256
SPLIT = 10  # the variance between chains over that within them; slow mixing gives up to about 3


@dataclass(frozen=True, eq=False)
class Errors:
    """Draws, chain by chain, and the evidence that a model of the label is to be fitted to."""

    hierarchy: Hierarchy
    chains: StiffChains
    effects: Effects  # their tilt is the one that follows from each draw's errors
    evidence: np.ndarray

    @classmethod
    def of(
        cls,
        hierarchy: Hierarchy,
        rows: EncodedTable,
        forecaster: Belief | None,
        start: StiffChains | None,
        rng: np.random.Generator,
    ) -> Self:
        assert rows.said is not None
        at = np.flatnonzero(rows.labelled & ~rows.outcome.slips(rows.label_likelihood))
        with serial_blas(), progress("Fitting"):
            forecast = _left_out(hierarchy, forecaster, rows, at) if forecaster else None
            likelihood = hierarchy.kind.likelihood(rows.said.of(at), forecast)
            density = partial(hierarchy.log_posterior, likelihood)
            chains = (
                start.moved_to(density, rng)
                if start
                else StiffChains.warmed_up(density, hierarchy.size, rng)
            ).sampled(density, LENGTH, rng)
            effects = hierarchy.effects(np.concatenate(chains.points))
            evidence, answered = rows.label_likelihood.copy(), rows.said.is_answered[at]
            evidence[at[answered]] = likelihood.evidence(effects)[answered]
            effects = effects._replace(tilt=_implied_tilt(likelihood, effects))
        return cls(hierarchy, chains, effects, evidence)

    def __len__(self) -> int:
        return self.effects.error.shape[-1]

    @property
    def are_split(self) -> bool:
        """Whether the chains lie in modes of some annotator's error that they do not cross."""
        own = self.effects.error[:-1].reshape(-1, *self.chains.points.shape[:2])
        return bool((own.mean(2).var(1) > SPLIT * own.var(2).mean(1)).any())

    def paired_with(self, draws: int) -> np.ndarray:
        """One of these for each of a model's draws, in order, so that blocks stay independent."""
        return np.arange(draws) * len(self) // draws

    def heard_in(self, rows: EncodedTable) -> EncodedTable:
        return replace(rows, label_likelihood=self.evidence)


def _left_out(
    hierarchy: Hierarchy, fit: Belief, rows: EncodedTable, positions: np.ndarray
) -> np.ndarray | None:
    """Each row's forecast from the features, without what the fit was told of that row.

    Otherwise a flexible model would repeat an annotator's mistakes, and so vouch for them. The
    importance weights are truncated (Ionides, 2008).
    """
    draws, parts = slice(None, None, -(-fit.n_draws // FORECAST_DRAWS)), []
    for block in blocks(len(positions), BLOCK // (fit.width * FORECAST_DRAWS)):
        at = positions[block]
        predictive = fit.predict(replace(fit.cases(at), x=rows.x[at]), draws)
        weights = 1 / (predictive.likelihood(fit.rows.label_likelihood[at]).astype(float) + 1e-30)
        weights = np.minimum(weights, weights.sum(1, keepdims=True) / np.sqrt(weights.shape[1]))
        parts.append(hierarchy.kind.forecast(predictive, weights / weights.sum(1, keepdims=True)))
    return np.vstack(parts) if parts else None


def _implied_tilt(likelihood: Likelihood, effects: Effects) -> np.ndarray:
    """The part of the tilt that each draw's errors explain, by regression on their pull.

    The rest is doubt that the label's model has in its own draws.
    """
    pull, tilt = (
        part - part.mean(1, keepdims=True)
        for part in (likelihood.pull(effects).astype(float), effects.tilt)
    )
    if np.abs(pull).max() < 1e-3:  # rounding: nobody has answered
        return np.zeros_like(tilt)
    return (pull.T @ np.linalg.lstsq(pull.T, tilt.T, rcond=1e-4)[0]).T
