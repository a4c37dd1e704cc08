"""Gibbs sampling of the latent classes, with all chains in one array.

Class shares are Dirichlet(1), and so are the shares of a class's components. A sweep draws the
strengths and centres, then the components' parameters, then each row's component and factors.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bayesacq.features.latent_classes.binned import MIN_GAMMA, BinnedState
from bayesacq.features.latent_classes.cells import Cells, ChainCells
from bayesacq.features.latent_classes.density import JointDensity, Parameters, membership, relative
from bayesacq.features.latent_classes.families import Layout
from bayesacq.features.latent_classes.smooth import SmoothState, Sums, sum_rows
from bayesacq.features.latent_classes.strengths import Priors, TabulatedPrior
from bayesacq.parallel import blocks

BLOCK = 500_000  # numbers in one array of (row, component, chain)
SEED_WEIGHT = 3  # copies of its row, which outweigh a component's prior


class Statistics(NamedTuple):
    """The parameters' sufficient statistics, all with trailing axes (component, chain)."""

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
    """The hyperparameters: the strengths, and the classes' centres."""

    binned: BinnedState
    smooth: SmoothState


class _Group(NamedTuple):
    """Rows that may belong to the same components."""

    cells: Cells | ChainCells
    components: slice
    log_evidence: np.ndarray | float = 0.0  # (row, component, 1)
    counted: np.ndarray | bool = True  # (row, chain)


class Sampler:
    """Assigns rows to components, given `x` (row, feature) and `evidence` (row, class).

    All chains fit the rows at the positions `labelled`, and each its own row of `unlabelled`
    (chain, row), in which a negative position is an empty place.
    """

    def __init__(
        self,
        layout: Layout,
        x: np.ndarray,
        evidence: np.ndarray,
        labelled: np.ndarray,
        unlabelled: np.ndarray,
    ) -> None:
        self.layout, self.chains = layout, len(unlabelled)
        self.x, self.evidence = x[labelled], evidence[labelled]
        self._groups = [*self._labelled_groups(), *self._unlabelled_groups(x, unlabelled)]

    def seeded(self, state: State, rng: np.random.Generator) -> Parameters:
        """A start, with each component drawn toward one row of its class."""
        layout, class_of, label = self.layout, self.layout.class_of, self.evidence.argmax(1)
        seeded = np.flatnonzero(np.isin(class_of, label))
        seeds = [rng.choice(np.flatnonzero(label == class_of[at]), self.chains) for at in seeded]
        rows = np.array(seeds, int).reshape(-1, self.chains).repeat(SEED_WEIGHT, 0)
        components = np.broadcast_to(seeded.repeat(SEED_WEIGHT)[:, None], rows.shape)
        latents = Latents(components, np.zeros((layout.smooth.rank, *rows.shape), "f4"))
        return draw(layout, state, statistics(layout, self._read(self.x, rows.T), latents), None)

    def assign(self, parameters: Parameters, rng: np.random.Generator) -> Statistics:
        """Draws each row's component and factors, given the parameters."""
        rank = self.layout.smooth.rank
        total = Statistics(*_zeros(self.layout, self.chains))
        for cells, own, log_evidence, counted in self._groups:
            log_joint, posterior = JointDensity(parameters.take(own))(cells)
            log_joint += log_evidence
            count, size, _ = log_joint.shape
            chosen = choose(relative(log_joint), rng.random((count, self.chains), "f4"))
            at = np.arange(count)[:, None], chosen, np.arange(self.chains)
            normal = rng.standard_normal((rank, *chosen.shape), "f4")
            factors = np.array(posterior.sample(at, normal), "f4").reshape(normal.shape)
            latents = Latents(np.where(counted, chosen, -1), factors)
            for whole, addition in zip(total, statistics(self.layout, cells, latents, size)):
                whole[..., own, :] += addition
        return total

    def _labelled_groups(self) -> Iterator[_Group]:
        evidence, class_of = self.evidence, self.layout.class_of
        known = np.where((evidence > 0).sum(1) == 1, evidence.argmax(1), -1)
        with np.errstate(divide="ignore"):
            log_evidence = np.log(evidence).astype("f4")
        for one in np.unique(known):
            own = slice(*class_of.searchsorted([one, one + 1])) if one >= 0 else slice(None)
            rows = np.flatnonzero(known == one)
            for block in blocks(len(rows), BLOCK // (len(class_of[own]) * self.chains)):
                said = log_evidence[rows[block]][:, class_of[own], None]
                yield _Group(self.layout.read(self.x[rows[block]]), own, said)

    def _unlabelled_groups(self, x: np.ndarray, rows: np.ndarray) -> Iterator[_Group]:
        for block in blocks(rows.shape[1], BLOCK // (len(self.layout.class_of) * self.chains)):
            yield _Group(self._read(x, rows[:, block]), slice(None), counted=rows[:, block].T >= 0)

    def _read(self, x: np.ndarray, rows: np.ndarray) -> ChainCells:
        """The cells of `rows` (chain, row). Each distinct row is read once."""
        distinct, index = np.unique(rows, return_inverse=True)
        return self.layout.read(x[distinct]).by_chain(index.reshape(rows.shape))


def statistics(
    layout: Layout, cells: Cells | ChainCells, latents: Latents, components: int | None = None
) -> Statistics:
    size = components or len(layout.class_of)
    members = (latents.components[:, None] == np.arange(size)[:, None]).astype("f4")
    counts = cells.bin_counts(latents.components, size)
    return Statistics(members.sum(0), counts, *sum_rows(cells.powers, members, latents.factors))


def update(
    layout: Layout,
    state: State,
    given: Statistics,
    rng: np.random.Generator | None,
    priors: Priors[TabulatedPrior] | None = None,
) -> State:
    """A Gibbs step in the hyperparameters. Without `priors`, the strengths stay."""
    return State(
        layout.binned.update(state.binned, given.counts, rng, priors),
        layout.smooth.update(state.smooth, given.sums, rng, priors),
    )


def draw(
    layout: Layout, state: State, given: Statistics, rng: np.random.Generator | None
) -> Parameters:
    """Draw the components' parameters. Without `rng`, give typical ones."""
    in_class = membership(layout.class_of)
    between, within = 1.0 + in_class @ given.rows, 1.0 + given.rows
    if rng:
        between, within = rng.standard_gamma(between), rng.standard_gamma(within) + MIN_GAMMA
    weights = within * (between / between.sum(0) / (in_class @ within))[layout.class_of]
    return Parameters(
        weights.astype("f4"),
        layout.binned.draw(state.binned, given.counts, rng),
        *layout.smooth.draw(state.smooth, given.sums, rng),
    )


def choose(weights: np.ndarray, uniform: np.ndarray) -> np.ndarray:
    """An index along axis 1 of `weights`, by inverting its cumulative sum at `uniform`."""
    cumulative = weights.cumsum(1)
    return (cumulative[:, :-1] < (uniform * cumulative[:, -1])[:, None]).sum(1)


def first[T: tuple[np.ndarray, ...]](arrays: T, chains: int) -> T:
    return type(arrays)(*(array[..., :chains] for array in arrays))


def interleaved[T: tuple[np.ndarray, ...]](sweeps: list[T]) -> T:
    """All sweeps of the first chain, then all of the second, and so on."""
    stacked = (np.stack(arrays, -1) for arrays in zip(*sweeps))
    return type(sweeps[0])(*(a.reshape(*a.shape[:-2], a.shape[-2] * len(sweeps)) for a in stacked))


def _zeros(layout: Layout, chains: int) -> list[np.ndarray]:
    last = len(layout.class_of), chains
    terms, width = layout.smooth.pooled.shape
    shapes = (), layout.binned.margin.shape, (terms, terms, width), (terms, width), (width,)
    return [np.zeros((*shape, *last), int if at == 1 else float) for at, shape in enumerate(shapes)]
