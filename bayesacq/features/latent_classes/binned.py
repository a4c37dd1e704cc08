"""Columns with finitely many outcomes: categories, counts, and bins of a number.

In component k of class c, column j falls in its B bins with probabilities θ[k], where

    centre[c] ~ Dirichlet(class_strength[j] · B · margin),
    θ[k]      ~ Dirichlet(component_strength[j] · B · centre[c]).

A column that tells nothing apart learns high strengths, and drops out.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import digamma, gammaln

from bayesacq.features.latent_classes.strengths import Priors, TabulatedPrior, metropolis

MIN_GAMMA = 1e-9  # a gamma draw with a small shape underflows


@dataclass(frozen=True, eq=False)
class Bins:
    """One column's outcomes."""

    features: np.ndarray  # the column's positions in the encoded matrix
    cuts: np.ndarray  # (bin − 1,); unused by a category, whose largest feature names its level
    points: np.ndarray  # (bin, feature): a typical value of each bin

    def codes(self, x: np.ndarray) -> np.ndarray:
        """Each row's bin; arbitrary at a gap."""
        if len(self.features) > 1:
            return x[:, self.features].argmax(1)
        return self.cuts.searchsorted(x[:, self.features[0]])


class BinnedState(NamedTuple):
    class_strength: np.ndarray  # (column, chain)
    component_strength: np.ndarray  # (column, chain)
    centre: np.ndarray  # (bin, class, chain)


@dataclass(frozen=True, eq=False)
class BinnedColumns:
    """All such columns, with their bins laid end to end. Counts are (bin, component, chain)."""

    columns: tuple[Bins, ...]
    margin: np.ndarray  # (bin,): sums to one in each column
    class_of: np.ndarray  # (component,)

    @classmethod
    def learn(
        cls, columns: tuple[Bins, ...], x: np.ndarray, class_of: np.ndarray
    ) -> "BinnedColumns":
        bare = cls(columns, np.empty(0), class_of)
        return cls(columns, bare.normalised(bare.read(x).sum(0, dtype=float) + 1), class_of)

    @cached_property
    def sizes(self) -> np.ndarray:
        return np.array([len(column.points) for column in self.columns], int)

    @cached_property
    def starts(self) -> np.ndarray:
        return self.sizes.cumsum() - self.sizes

    @cached_property
    def features(self) -> np.ndarray:
        """Each column's first encoded feature."""
        return np.array([column.features[0] for column in self.columns], int)

    def read(self, x: np.ndarray) -> sparse.csr_array:
        """Indicators (row, bin), with none for a gap."""
        seen = ~np.isnan(x[:, self.features])
        bins = np.empty(seen.shape, "i4")
        for at in np.flatnonzero(seen.any(0)):
            bins[:, at] = self.starts[at] + self.columns[at].codes(x)
        ends = np.append(0, seen.sum(1).cumsum()).astype("i4")
        return sparse.csr_array(
            (np.ones(ends[-1], "f4"), bins[seen], ends), (len(x), self.sizes.sum())
        )

    def normalised(self, values: np.ndarray) -> np.ndarray:
        """(bin, …) scaled to sum to one in each column."""
        return values / self._totals(values).repeat(self.sizes, 0)

    def start(self, priors: Priors[TabulatedPrior], chains: int) -> BinnedState:
        ones = np.ones((len(self.columns), chains))
        return BinnedState(
            priors.class_strength.median * ones,
            priors.component_strength.median * ones,
            np.tile(self.margin[:, None, None], (1, self.class_of[-1] + 1, chains)),
        )

    def update(
        self,
        state: BinnedState,
        counts: np.ndarray,
        rng: np.random.Generator | None,
        priors: Priors[TabulatedPrior] | None = None,
    ) -> BinnedState:
        """A Gibbs step in the centres and, with `priors`, the strengths, with θ integrated out.

        Without `rng`, the centres are their conditional means.
        """
        class_strength, component_strength, centre = state
        centre, margin = centre[:, self.class_of], self.margin[:, None, None]
        if priors and rng:
            component_strength = self._step(
                component_strength, priors.component_strength, centre, counts, rng
            )
        tables = _tables(counts, self._pseudo_counts(component_strength, centre), rng)
        tables = np.add.reduceat(tables, np.unique(self.class_of, return_index=True)[1], 1)
        if priors and rng:
            class_strength = self._step(class_strength, priors.class_strength, margin, tables, rng)
        centre = self._dirichlet(self._pseudo_counts(class_strength, margin) + tables, rng)
        return BinnedState(class_strength, component_strength, centre)

    def draw(
        self, state: BinnedState, counts: np.ndarray, rng: np.random.Generator | None
    ) -> np.ndarray:
        """Draw θ (bin, component, chain). Without `rng`, give its mean."""
        prior = self._pseudo_counts(state.component_strength, state.centre[:, self.class_of])
        return self._dirichlet(prior + counts, rng).astype("f4")

    def _step(
        self,
        strength: np.ndarray,
        prior: TabulatedPrior,
        centre: np.ndarray,
        counts: np.ndarray,
        rng: np.random.Generator,
    ) -> np.ndarray:
        """A Metropolis step under the Dirichlet-multinomial likelihood of the counts."""
        filled, totals = counts > 0, self._totals(counts)

        def log_posterior(strength: np.ndarray) -> np.ndarray:
            pseudo = np.broadcast_to(self._pseudo_counts(strength, centre), counts.shape)[filled]
            within = np.zeros(counts.shape)
            within[filled] = gammaln(pseudo + counts[filled]) - gammaln(pseudo)
            whole = (strength * self.sizes[:, None])[:, None]
            between = (gammaln(whole) - gammaln(whole + totals)).sum(1)
            return prior(strength) + self._totals(within.sum(1)) + between

        return metropolis(strength, log_posterior, 1.0, rng)

    def _pseudo_counts(self, strength: np.ndarray, centre: np.ndarray) -> np.ndarray:
        return (strength * self.sizes[:, None]).repeat(self.sizes, 0)[:, None] * centre

    def _dirichlet(self, shape: np.ndarray, rng: np.random.Generator | None) -> np.ndarray:
        return self.normalised((rng.standard_gamma(shape) if rng else shape) + MIN_GAMMA)

    def _totals(self, values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(values, self.starts, 0)


def _tables(counts: np.ndarray, pseudo: np.ndarray, rng: np.random.Generator | None) -> np.ndarray:
    """How many of a component's counts speak of its class's centre, given its pseudo-counts a.

    These are the tables of a Chinese restaurant: the first count, and the i-th after it with
    chance a / (a + i). A binomial with the same mean stands for the sum of the latter.
    """
    tables, more = np.minimum(counts, 1.0), counts > 1
    later, a = counts[more] - 1, pseudo[more]
    mean = a * (digamma(a + 1 + later) - digamma(a + 1))
    tables[more] += rng.binomial(later, (mean / later).clip(0, 1)) if rng else mean
    return tables
