"""Runs the Gibbs sampler."""

from dataclasses import dataclass

import numpy as np

from bayesacq.features.latent_classes import gibbs
from bayesacq.features.latent_classes.density import Parameters
from bayesacq.features.latent_classes.families import Layout
from bayesacq.features.latent_classes.gibbs import Sampler, State, Statistics
from bayesacq.features.latent_classes.strengths import Priors, TabulatedPrior

SETTLING = 2  # the first sweeps take means, so that a component does not lose its seed by chance


@dataclass(frozen=True, eq=False)
class Chains:
    """Where the chains stand."""

    layout: Layout
    priors: Priors[TabulatedPrior]
    state: State
    statistics: Statistics
    parameters: Parameters

    @classmethod
    def warmed_up(
        cls, sampler: Sampler, priors: Priors[TabulatedPrior], sweeps: int, rng: np.random.Generator
    ) -> "Chains":
        layout, count = sampler.layout, sampler.chains
        state = State(layout.binned.start(priors, count), layout.smooth.start(priors, count))
        parameters = sampler.seeded(state, rng)
        for _ in range(SETTLING):
            given = sampler.assign(parameters, rng)
            state = gibbs.update(layout, state, given, rng)
            parameters = gibbs.draw(layout, state, given, None)
        return cls(layout, priors, state, given, parameters).swept(sampler, sweeps, rng)

    def swept(self, sampler: Sampler, sweeps: int, rng: np.random.Generator) -> "Chains":
        """The sampler's rows may differ from the last."""
        chains, layout = self, self.layout
        for _ in range(sweeps):
            given = sampler.assign(chains.parameters, rng)
            state = gibbs.update(layout, chains.state, given, rng, self.priors)
            parameters = gibbs.draw(layout, state, given, rng)
            chains = Chains(layout, self.priors, state, given, parameters)
        return chains

    def draws(self, each: int, rng: np.random.Generator) -> tuple[State, Parameters]:
        """So many from each chain, one chain after the other, given the rows' components."""
        given = gibbs.repeated(self.statistics, each)
        state = gibbs.update(self.layout, self.state.repeated(each), given, rng)
        return state, gibbs.draw(self.layout, state, given, rng)

    def means(self) -> tuple[State, Parameters]:
        """One for each chain, given the rows' components."""
        state = gibbs.update(self.layout, self.state, self.statistics, None)
        return state, gibbs.draw(self.layout, state, self.statistics, None)
