"""Runs the Gibbs sampler, and predicts rows as if they had been left out of it."""

from dataclasses import dataclass

import numpy as np

from bayesacq.features.latent_classes import gibbs
from bayesacq.features.latent_classes.density import JointDensity, Parameters, class_probabilities
from bayesacq.features.latent_classes.families import Layout
from bayesacq.features.latent_classes.gibbs import Latents, Sampler, State, Statistics
from bayesacq.features.latent_classes.strengths import Priors, TabulatedPrior

CHAINS = 8
WARMUP = 30
SETTLING = 2  # the first sweeps take means, so that a component does not lose its seed by chance
FOLDS = 10


@dataclass(frozen=True, eq=False)
class Chains:
    """Where the chains stand, after a sweep over the rows `x`."""

    layout: Layout
    priors: Priors[TabulatedPrior]
    x: np.ndarray
    state: State
    latents: Latents
    statistics: Statistics
    parameters: Parameters

    @classmethod
    def warmed_up(
        cls,
        layout: Layout,
        priors: Priors[TabulatedPrior],
        x: np.ndarray,
        evidence: np.ndarray,
        rng: np.random.Generator,
    ) -> "Chains":
        sampler = Sampler(layout, x, evidence, CHAINS)
        state = State(layout.binned.start(priors, CHAINS), layout.smooth.start(priors, CHAINS))
        parameters = sampler.seeded(state, rng)
        for _ in range(SETTLING):
            latents, given = sampler.assign(parameters, rng)
            state = gibbs.update(layout, state, given, rng)
            parameters = gibbs.draw(layout, state, given, None)
        return cls(layout, priors, x, state, latents, given, parameters).swept(sampler, WARMUP, rng)

    def swept(self, sampler: Sampler, sweeps: int, rng: np.random.Generator) -> "Chains":
        """The sampler's rows may differ from the last."""
        chains, layout = self, self.layout
        for _ in range(sweeps):
            latents, given = sampler.assign(chains.parameters, rng)
            state = gibbs.update(layout, chains.state, given, rng, self.priors)
            parameters = gibbs.draw(layout, state, given, rng)
            chains = Chains(layout, self.priors, sampler.x, state, latents, given, parameters)
        return chains

    def draws(self, each: int, rng: np.random.Generator) -> tuple[State, Parameters]:
        """So many from each chain, one chain after the other, given the rows' components."""
        given = gibbs.repeated(self.statistics, each)
        state = gibbs.update(self.layout, self.state.repeated(each), given, rng)
        return state, gibbs.draw(self.layout, state, given, rng)

    def held_out(self, rows: np.ndarray, x: np.ndarray) -> np.ndarray:
        """p(class | x) as (row, class), had each of these `rows` not been fitted.

        Each fold's statistics are taken out, and the other rows keep their components.
        """
        layout, p = self.layout, np.empty((len(rows), self.layout.class_of[-1] + 1))
        distinct, index = np.unique(rows, return_inverse=True)
        for fold in range(min(FOLDS, len(distinct))):
            out, at = distinct[fold::FOLDS], index % FOLDS == fold
            latents = Latents(self.latents.components[out], self.latents.factors[:, out])
            part = gibbs.statistics(layout, layout.read(self.x[out]), latents)
            rest = Statistics(*(whole - some for whole, some in zip(self.statistics, part)))
            state = gibbs.update(layout, self.state, rest, None)
            log_joint, _ = JointDensity(gibbs.draw(layout, state, rest, None))(layout.read(x[at]))
            p[at] = class_probabilities(log_joint, layout.class_of).mean(-1)
        return p
