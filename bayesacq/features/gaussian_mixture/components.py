"""A fitted Gaussian mixture, and what it says about each row's gaps."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import ClassVar

import numpy as np
import pandas as pd

from bayesacq.features.levels import Levels
from bayesacq.parallel import kernel, map_blocks

BLOCK = 2_000_000  # numbers in the largest array of one block of rows
LOG_ROOT_TWO_PI = 0.5 * np.log(2 * np.pi)


@dataclass(frozen=True, eq=False)
class Conditional:
    """Row n's features given what is observed: Σ_k responsibilities[n, k] N(means[n, k], RᵀR).

    R = roots[pattern[n], k]. Observed cells stand in `means` and have no variance.
    """

    responsibilities: np.ndarray  # (row, component)
    means: np.ndarray  # (row, component, feature)
    roots: np.ndarray  # (pattern, component, most gaps in a row, feature)
    pattern: np.ndarray  # (row,)
    log_density: np.ndarray  # (row,), of the observed cells

    @classmethod
    def independent(cls, means: np.ndarray, variances: np.ndarray) -> "Conditional":
        """One Gaussian with independent cells. Rows without any variance share pattern 0."""
        row, cell = np.nonzero(variances)
        doubtful, axis = variances.any(1), (variances > 0).cumsum(1)[row, cell] - 1
        pattern = doubtful.cumsum() * doubtful
        roots = np.zeros((doubtful.sum() + 1, 1, axis.max(initial=0) + 1, means.shape[1]))
        roots[pattern[row], 0, axis, cell] = np.sqrt(variances[row, cell])
        return cls(np.ones((len(means), 1)), means[:, None], roots, pattern, np.zeros(len(means)))

    @property
    def data(self) -> dict[str, np.ndarray]:
        """The arrays that a linear model reads, by name."""
        names = "responsibilities", "means", "roots", "pattern"
        return {name: getattr(self, name) for name in names}

    @property
    def mean(self) -> np.ndarray:
        return np.einsum("nk,nkd->nd", self.responsibilities, self.means)

    @property
    def variance(self) -> np.ndarray:
        return self.moments()[1]

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        """Each cell's mean and variance, over the components: (row, feature)."""
        mean, variance = np.zeros((2, len(self.means), self.means.shape[2]))
        within = np.einsum("pkad,pkad->pkd", self.roots, self.roots)
        means = np.ascontiguousarray(self.means)
        _mix(self.responsibilities, means, within, self.pattern, mean, variance)
        return mean, variance

    def first(self, count: int) -> "Conditional":
        """The marginal distribution of the first `count` features."""
        return replace(self, means=self.means[..., :count], roots=self.roots[..., :count])

    def split(self, columns: Iterable[Levels]) -> "Conditional":
        """Split each component into one for each combination of these columns' levels.

        In each, a column's gap holds its level, and the row's other gaps are conditioned on that.
        """
        shares, means, roots = self.responsibilities, self.means, self.roots
        for levels in columns:
            own = roots[..., levels.features]
            # Zero where the column is observed, so that its copies are all alike.
            slopes = np.linalg.pinv(own, 1e-8) @ roots
            offsets = levels.points - means[:, :, None, levels.features]
            shares = (shares[..., None] * levels.chances(means)).reshape(len(means), -1)
            means = (means[:, :, None] + offsets @ slopes[self.pattern]).reshape(*shares.shape, -1)
            roots = (roots - own @ slopes).repeat(len(levels), 1)
            roots[np.abs(roots) < 1e-12] = 0
        return replace(self, responsibilities=shares, means=means, roots=roots)

    def scatter(self) -> np.ndarray:
        """Σ_n E[x̃ x̃ᵀ; component], with x̃ = (1, x): (component, 1 + feature, 1 + feature)."""
        by_pattern = np.zeros(self.roots.shape[:2])
        np.add.at(by_pattern, self.pattern, self.responsibilities)
        means = np.sqrt(self.responsibilities.T[..., None]) * with_one(self.means.swapaxes(0, 1))
        scatter = means.mT @ means
        for k, own in enumerate(scatter):
            spread = np.sqrt(by_pattern[:, k, None, None]) * self.roots[:, k]
            spread = spread.reshape(-1, spread.shape[-1])
            own[1:, 1:] += spread.T @ spread
        return scatter

    def choose(self, uniform: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Draw a component for each of `uniform` (row, outcome). Returns it and its mean."""
        component = (uniform[..., None] > self.responsibilities.cumsum(1)[:, None, :-1]).sum(-1)
        return component, self.means[np.arange(len(component))[:, None], component]

    def sample(self, uniform: np.ndarray, normal: np.ndarray) -> np.ndarray:
        """Completed rows (row, outcome, feature), from noise (row, outcome) and (…, axis)."""
        component, completed = self.choose(uniform)
        _add_noise(completed, normal, self.roots, self.pattern, component)
        return completed


@dataclass(frozen=True, eq=False)
class Components:
    """A Gaussian mixture over the encoded features."""

    weights: np.ndarray  # (component,)
    means: np.ndarray  # (component, feature)
    covariances: np.ndarray  # (component, feature, feature)

    # Whether roots are triangular: the i-th last gap marked `first` depends on the first i axes.
    is_triangular: ClassVar[bool] = True

    @cached_property
    def precisions(self) -> np.ndarray:
        return np.linalg.inv(self.covariances)

    @property
    def mean(self) -> np.ndarray:
        """The mean of the whole mixture."""
        return self.weights @ self.means

    @property
    def covariance(self) -> np.ndarray:
        """The covariance of the whole mixture."""
        centred = self.means - self.mean
        return np.tensordot(self.weights, self.covariances, 1) + centred.T * self.weights @ centred

    @property
    def pooled(self) -> "Components":
        """One Gaussian with the whole mixture's mean and covariance."""
        if len(self.weights) == 1:
            return self
        return Components(np.ones(1), self.mean[None], self.covariance[None])

    @property
    def most_axes(self) -> int:
        """The most rows that a `Conditional`'s root can have."""
        return self.means.shape[1]

    def axes_for(self, first: np.ndarray) -> int:
        """How many of a root's axes the gaps marked `first` depend on."""
        return int(first.sum(1).max())

    @cached_property
    def _log_constants(self) -> np.ndarray:
        return np.log(self.weights) - 0.5 * np.linalg.slogdet(self.covariances)[1]

    def condition(self, x: np.ndarray, first: np.ndarray | None = None) -> Conditional:
        """Condition on the cells of `x` that are not NaN.

        The g gaps marked in `first` depend on the first g axes of their root alone, so that
        quasi-random noise in g dimensions covers them evenly.
        """
        x, (count, width), size = np.asarray(x, float, order="C"), x.shape, len(self.weights)
        pattern = gap_patterns(x, first)
        order = np.argsort(pattern, kind="stable")
        edges = np.append(0, np.bincount(pattern).cumsum())
        gaps = np.isnan(x[example := order[edges[:-1]]])
        codes, counts = gaps if first is None else gaps * (1 + first[example]), gaps.sum(1)
        means, joint = np.empty((count, size, width)), np.empty((count, size))
        roots = np.zeros((len(codes), size, max(counts.max(initial=0), 1), width))
        _condition(
            x, order, edges, np.argsort(codes, 1, kind="stable"), counts,
            np.asarray(self.means, order="C"), self.precisions, means, roots, joint,
        )  # fmt: skip
        joint += self._log_constants
        peak = joint.max(1, keepdims=True)
        responsibilities = np.exp(joint - peak)
        total = responsibilities.sum(1, keepdims=True)
        log_density = (peak + np.log(total))[:, 0] - (width - counts[pattern]) * LOG_ROOT_TWO_PI
        return Conditional(responsibilities / total, means, roots, pattern, log_density)

    def moments(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each cell's mean and variance, given its row's observed cells."""
        mean, variance = np.empty((2, *x.shape))

        def fill(rows: np.ndarray, conditional: Conditional) -> None:
            mean[rows], variance[rows] = conditional.moments()

        self.map(fill, x)
        return mean, variance

    def map[T](
        self,
        function: Callable[[np.ndarray, Conditional], T],
        x: np.ndarray,
        width: int = 0,
        first: np.ndarray | None = None,
    ) -> list[T]:
        """Call `function(positions, conditional)` on blocks of rows of bounded memory.

        `width` is how many numbers `function` makes for each row, component and root axis.
        """
        each, pattern = len(self.weights) * max(width, x.shape[1]), gap_patterns(x, first)
        if each * (len(x) + self.most_axes * (pattern.max(initial=0) + 1)) <= BLOCK:
            return [function(np.arange(len(x)), self.condition(x, first))]
        axes = min(np.isnan(x).sum(1).max(), self.most_axes)
        order = np.argsort(pattern, kind="stable")
        is_new = np.diff(pattern[order], prepend=-1) > 0
        block = np.cumsum(each * (1 + is_new * axes)) // BLOCK

        def run(rows: np.ndarray) -> T:
            return function(rows, self.condition(x[rows], None if first is None else first[rows]))

        return map_blocks(run, np.split(order, np.flatnonzero(np.diff(block)) + 1))


def with_one(x: np.ndarray) -> np.ndarray:
    """(1, x), along the last axis."""
    return np.concatenate([np.ones_like(x[..., :1]), x], -1)


def gap_patterns(x: np.ndarray, first: np.ndarray | None = None) -> np.ndarray:
    """For each row, a number that it shares with the rows that have the same gaps and `first`."""
    x, salt = np.asarray(x, float, order="C"), _salt(x.shape[1])
    hashes = _hash_gaps(x, salt[0])
    if first is not None:
        hashes += _hash_gaps(np.where(first, x, 0), salt[1])
    return pd.factorize(hashes)[0]


@cache
def _salt(width: int) -> np.ndarray:
    return np.random.default_rng(0).integers(2**63, size=(2, width), dtype=np.uint64)


@kernel
def _hash_gaps(x: np.ndarray, salt: np.ndarray) -> np.ndarray:
    hashes = np.empty(len(x), np.uint64)
    for n in range(len(x)):
        total = np.uint64(0)
        for d in range(len(salt)):
            total += salt[d] if np.isnan(x[n, d]) else np.uint64(0)
        hashes[n] = total
    return hashes


@kernel
def _condition(
    x: np.ndarray,
    order: np.ndarray,
    edges: np.ndarray,
    columns: np.ndarray,
    counts: np.ndarray,
    centres: np.ndarray,
    precisions: np.ndarray,
    means: np.ndarray,
    roots: np.ndarray,
    joint: np.ndarray,
) -> None:
    """Fill `means`, `roots` and `joint`, the log density less each component's constant.

    With precision Λ, gaps m, r = x − μ (zero at gaps), Λ_mm = LLᵀ and u = L⁻¹(Λr)_m, the gaps have
    covariance Λ_mm⁻¹ and mean μ_m − L⁻ᵀu. The observed cells have the squared distance rᵀΛr − uᵀu,
    and |Σ_oo| = |Σ| |Λ_mm|.

    Pattern p has the rows `order[edges[p] : edges[p + 1]]`, and its gaps are the last `counts[p]`
    of `columns[p]`.
    """
    width = x.shape[1]
    factor, residuals = np.empty((roots.shape[2], roots.shape[2])), np.empty(x.shape)
    for k in range(len(centres)):
        precision, centre = precisions[k], centres[k]
        for at, n in enumerate(order):
            for d in range(width):
                residuals[at, d] = 0.0 if np.isnan(x[n, d]) else x[n, d] - centre[d]
        pulls = residuals @ precision
        for p, count in enumerate(counts):
            gaps, root, log_root = columns[p, width - count :], roots[p, k], 0.0
            for i in range(count):  # row i of L, then of L⁻¹, which is stored last row first
                row = count - 1 - i
                root[row, gaps[i]] = 1.0
                for j in range(i + 1):
                    rest = precision[gaps[i], gaps[j]]
                    for m in range(j):
                        rest -= factor[i, m] * factor[j, m]
                    factor[i, j] = np.sqrt(rest) if i == j else rest / factor[j, j]
                for j in range(i):
                    for m in range(j + 1):
                        root[row, gaps[m]] -= factor[i, j] * root[count - 1 - j, gaps[m]]
                for m in range(i + 1):
                    root[row, gaps[m]] /= factor[i, i]
                log_root += np.log(factor[i, i])
            start, used = edges[p], root[: max(count, 1)]
            shifts = pulls[start : edges[p + 1]] @ used.T @ used
            for at in range(start, edges[p + 1]):
                n, distance = order[at], 0.0
                for d in range(width):
                    distance += (residuals[at, d] - shifts[at - start, d]) * pulls[at, d]
                    filled = centre[d] - shifts[at - start, d]
                    means[n, k, d] = filled if np.isnan(x[n, d]) else x[n, d]
                joint[n, k] = -0.5 * distance - log_root


@kernel
def _mix(
    shares: np.ndarray,
    means: np.ndarray,
    within: np.ndarray,
    pattern: np.ndarray,
    mean: np.ndarray,
    variance: np.ndarray,
) -> None:
    """Add each cell's mean and variance over the components to `mean` and `variance`."""
    for n in range(len(means)):
        for k in range(means.shape[1]):
            for d in range(means.shape[2]):
                mean[n, d] += shares[n, k] * means[n, k, d]
        for k in range(means.shape[1]):
            for d in range(means.shape[2]):
                between = (means[n, k, d] - mean[n, d]) ** 2
                variance[n, d] += shares[n, k] * (within[pattern[n], k, d] + between)


@kernel
def _add_noise(
    completed: np.ndarray,
    normal: np.ndarray,
    roots: np.ndarray,
    pattern: np.ndarray,
    component: np.ndarray,
) -> None:
    for n in range(completed.shape[0]):
        for m in range(completed.shape[1]):
            root = roots[pattern[n], component[n, m]]
            for i in range(min(normal.shape[2], len(root))):
                for d in range(completed.shape[2]):
                    completed[n, m, d] += normal[n, m, i] * root[i, d]
