"""The posterior of the annotators' errors, given a forecast of each row's label."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from bayesacq.beliefs.belief import BLOCK, Belief
from bayesacq.beliefs.encoded_table import EncodedTable
from bayesacq.crowds.answers import Effects, Likelihood
from bayesacq.crowds.hierarchy import CrowdHierarchy
from bayesacq.inference.stiff_hmc import StiffChains
from bayesacq.parallel import blocks, serial_blas
from bayesacq.progress import progress

CHAIN_LENGTH = 16
FORECAST_DRAWS = 256
# Chains lie in different modes above this ratio of the variance between them to that within them.
# Slow mixing alone gives up to about 3.
SPLIT = 10


@dataclass(frozen=True, eq=False)
class Errors:
    """Draws of the annotators' effects, chain by chain, and the evidence that they leave."""

    hierarchy: CrowdHierarchy
    chains: StiffChains
    effects: Effects  # with the `_implied_tilt` in place of the drawn one
    evidence: np.ndarray  # on each row's label, averaged over the draws

    @classmethod
    def of(
        cls,
        hierarchy: CrowdHierarchy,
        rows: EncodedTable,
        forecaster: Belief | None,
        start: StiffChains | None,
        rng: np.random.Generator,
    ) -> Self:
        """Sample the effects given the `forecaster`'s predictions, going on from any `start`."""
        assert rows.said is not None
        at = np.flatnonzero(rows.labelled & ~rows.outcome.slips(rows.label_likelihood))
        with serial_blas(), progress("Fitting"):
            forecast = _left_out_forecast(hierarchy, forecaster, rows, at) if forecaster else None
            likelihood = hierarchy.kind.likelihood(rows.said.of(at), forecast)
            density = partial(hierarchy.log_posterior, likelihood)
            chains = (
                start.moved_to(density, rng)
                if start
                else StiffChains.warmed_up(density, hierarchy.size, rng)
            ).sampled(density, CHAIN_LENGTH, rng)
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

    def with_evidence(self, rows: EncodedTable) -> EncodedTable:
        """The rows to which the label's model is fitted."""
        return replace(rows, label_likelihood=self.evidence)


def _left_out_forecast(
    hierarchy: CrowdHierarchy, fit: Belief, rows: EncodedTable, positions: np.ndarray
) -> np.ndarray | None:
    """Each row's leave-one-out forecast, by importance weights 1 / p(row's evidence | draw).

    Without them a flexible model would repeat an annotator's mistakes, and so vouch for them. The
    weights are truncated (Ionides, 2008).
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
    """The part of the tilt that each draw's errors explain: its regression on `tilt_gradient`.

    The rest is doubt that the label's model already has in its own draws.
    """
    gradient = likelihood.tilt_gradient(effects).astype(float)
    gradient, tilt = (part - part.mean(1, keepdims=True) for part in (gradient, effects.tilt))
    if np.abs(gradient).max() < 1e-3:  # rounding: nobody has answered
        return np.zeros_like(tilt)
    return (gradient.T @ np.linalg.lstsq(gradient.T, tilt.T, rcond=1e-4)[0]).T
