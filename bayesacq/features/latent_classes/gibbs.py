"""Gibbs sampling of the latent classes, with all chains in one array.

Class shares are Dirichlet(1), and so are the shares of a class's components. A sweep draws the
strengths and centres, then the components' parameters, then each row's component and factors.
"""

from typing import NamedTuple

import numpy as np

from bayesacq.features.latent_classes.binned import MIN_GAMMA, BinnedState, count
from bayesacq.features.latent_classes.density import Cells, JointDensity, Parameters, relative
from bayesacq.features.latent_classes.families import Layout
from bayesacq.features.latent_classes.smooth import SmoothState, Sums, sum_rows
from bayesacq.features.latent_classes.strengths import Priors, TabulatedPrior
from bayesacq.parallel import blocks

BLOCK = 500_000  # numbers in one array of (row, component, chain)


class Statistics(NamedTuple):
    """Sufficient for the parameters; all with trailing axes (component, chain)."""

    rows: np.ndarray
    counts: np.ndarray
    gg: np.ndarray
    gx: np.ndarray
    xx: np.ndarray

    @property
    def sums(self) -> Sums:
        return Sums(self.gg, self.gx, self.xx)


class Latents(NamedTuple):
    components: np.ndarray  # (row, chain)
    factors: np.ndarray  # (factor, row, chain)


class State(NamedTuple):
    """The parameters above the components."""

    binned: BinnedState
    smooth: SmoothState

    def repeated(self, times: int) -> "State":
        return State(repeated(self.binned, times), repeated(self.smooth, times))


class _Group(NamedTuple):
    """Rows that may belong to the same components."""

    rows: np.ndarray
    cells: Cells
    components: slice
    log_evidence: np.ndarray  # (row, component, 1)


class Sampler:
    """For features (row, feature) and the likelihood of what was said of them (row, class)."""

    def __init__(self, layout: Layout, x: np.ndarray, evidence: np.ndarray, chains: int) -> None:
        self.layout, self.x, self.evidence, self.chains = layout, x, evidence, chains
        class_of = layout.class_of
        known = np.where((evidence > 0).sum(1) == 1, evidence.argmax(1), -1)
        with np.errstate(divide="ignore"):
            log_evidence = np.log(evidence).astype("f4")
        self._groups = []
        for one in np.unique(known):
            own = slice(*class_of.searchsorted([one, one + 1])) if one >= 0 else slice(None)
            rows = np.flatnonzero(known == one)
            for block in blocks(len(rows), BLOCK // (len(class_of[own]) * chains)):
                at = rows[block]
                said = log_evidence[at][:, class_of[own], None]
                self._groups.append(_Group(at, layout.read(x[at]), own, said))

    def seeded(self, state: State, rng: np.random.Generator) -> Parameters:
        """A start, with each component drawn toward one row of its class."""
        layout, class_of = self.layout, self.layout.class_of
        label = np.where(np.ptp(self.evidence, axis=1) > 0, self.evidence.argmax(1), -1)
        seeded = np.flatnonzero(np.isin(class_of, label))
        seeds = [rng.choice(np.flatnonzero(label == class_of[at]), self.chains) for at in seeded]
        parts = []
        for rows in np.array(seeds, int).reshape(-1, self.chains).T:
            components = seeded.repeat(3)[:, None]
            latents = Latents(components, np.zeros((layout.smooth.rank, len(components), 1), "f4"))
            parts.append(statistics(layout, layout.read(self.x[rows.repeat(3)]), latents))
        return draw(layout, state, joined(parts), None)

    def assign(self, parameters: Parameters, rng: np.random.Generator) -> Statistics:
        """Draws each row's component and factors, given the parameters."""
        rank = self.layout.smooth.rank
        total = Statistics(*_zeros(self.layout, self.chains))
        for rows, cells, own, log_evidence in self._groups:
            log_joint, posterior = JointDensity(parameters.take(own))(cells)
            log_joint += log_evidence
            chosen = choose(relative(log_joint), rng.random((len(rows), self.chains), "f4"))
            at = np.arange(len(rows))[:, None], chosen, np.arange(self.chains)
            normal = rng.standard_normal((rank, *chosen.shape), "f4")
            factors = np.array(posterior.sample(at, normal), "f4").reshape(normal.shape)
            part = statistics(self.layout, cells, Latents(chosen, factors), log_joint.shape[1])
            for whole, addition in zip(total, part):
                whole[..., own, :] += addition
        return total


def statistics(
    layout: Layout, cells: Cells, latents: Latents, components: int | None = None
) -> Statistics:
    size = components or len(layout.class_of)
    members = (latents.components[:, None] == np.arange(size)[:, None]).astype("f4")
    counts = count(cells.indicators, latents.components, size)
    return Statistics(members.sum(0), counts, *sum_rows(cells.powers, members, latents.factors))


def update(
    layout: Layout,
    state: State,
    given: Statistics,
    rng: np.random.Generator | None,
    priors: Priors[TabulatedPrior] | None = None,
) -> State:
    return State(
        layout.binned.update(state.binned, given.counts, rng, priors),
        layout.smooth.update(state.smooth, given.sums, rng, priors),
    )


def draw(
    layout: Layout, state: State, given: Statistics, rng: np.random.Generator | None
) -> Parameters:
    """The components' parameters; without `rng`, typical ones."""
    class_of = layout.class_of
    membership = np.arange(class_of[-1] + 1)[:, None] == class_of
    between, within = 1.0 + membership @ given.rows, 1.0 + given.rows
    if rng:
        between, within = rng.standard_gamma(between), rng.standard_gamma(within) + MIN_GAMMA
    weights = within * (between / between.sum(0) / (membership @ within))[class_of]
    return Parameters(
        weights.astype("f4"),
        layout.binned.draw(state.binned, given.counts, rng),
        *layout.smooth.draw(state.smooth, given.sums, rng),
    )


def choose(weights: np.ndarray, uniform: np.ndarray) -> np.ndarray:
    """An index along axis 1 of `weights`, by inverting its cumulative sum at `uniform`."""
    cumulative = weights.cumsum(1)
    return (cumulative[:, :-1] < (uniform * cumulative[:, -1])[:, None]).sum(1)


def repeated[T: tuple[np.ndarray, ...]](arrays: T, times: int) -> T:
    """Each chain several times over."""
    return type(arrays)(*(array.repeat(times, -1) for array in arrays))


def joined[T: tuple[np.ndarray, ...]](parts: list[T]) -> T:
    return type(parts[0])(*(np.concatenate(arrays, -1) for arrays in zip(*parts)))


def _zeros(layout: Layout, chains: int) -> list[np.ndarray]:
    last = len(layout.class_of), chains
    terms, width = layout.smooth.pooled.shape
    shapes = (), layout.binned.margin.shape, (terms, terms, width), (terms, width), (width,)
    return [np.zeros((*shape, *last), int if at == 1 else float) for at, shape in enumerate(shapes)]
