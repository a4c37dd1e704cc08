"""Runs the Gibbs sampler."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from bayesacq.features.latent_classes import gibbs
from bayesacq.features.latent_classes.density import Parameters
from bayesacq.features.latent_classes.families import Layout
from bayesacq.features.latent_classes.gibbs import Sampler, State, Statistics
from bayesacq.features.latent_classes.strengths import Priors, TabulatedPrior

SETTLING = 2  # the first sweeps take means, so that a component does not lose its seed by chance


@dataclass(frozen=True, eq=False)
class Chains:
    """The state of all chains after a sweep."""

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

    def sweeps(
        self, sampler: Sampler, count: int, rng: np.random.Generator, assign_every: int = 1
    ) -> Iterator["Chains"]:
        """The chains after each sweep. The sampler's rows may differ from the last.

        Between assignments of the rows, a sweep draws all else given their components.
        """
        chains, layout = self, self.layout
        for at in range(count):
            is_due = at % assign_every == 0
            given = sampler.assign(chains.parameters, rng) if is_due else chains.statistics
            state = gibbs.update(layout, chains.state, given, rng, self.priors)
            parameters = gibbs.draw(layout, state, given, rng)
            yield (chains := Chains(layout, self.priors, state, given, parameters))

    def swept(self, sampler: Sampler, count: int, rng: np.random.Generator) -> "Chains":
        return deque(self.sweeps(sampler, count, rng), 1)[0]

    def first(self, count: int) -> "Chains":
        """The first `count` chains."""
        binned, smooth = self.state
        return replace(
            self,
            state=State(gibbs.first(binned, count), gibbs.first(smooth, count)),
            statistics=gibbs.first(self.statistics, count),
            parameters=gibbs.first(self.parameters, count),
        )

    def means(self) -> tuple[State, Parameters]:
        """Each chain's conditional means, given its rows' components."""
        state = gibbs.update(self.layout, self.state, self.statistics, None)
        return state, gibbs.draw(self.layout, state, self.statistics, None)


def draws_of(sweeps: list[Chains]) -> tuple[State, Parameters]:
    """One draw from each sweep of each chain, one chain after the other."""
    state = State(
        gibbs.interleaved([chains.state.binned for chains in sweeps]),
        gibbs.interleaved([chains.state.smooth for chains in sweeps]),
    )
    return state, gibbs.interleaved([chains.parameters for chains in sweeps])
