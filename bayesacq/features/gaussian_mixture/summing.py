"""The chances of the flags and categories over which the labels' likelihood is summed.

A Gaussian makes a level's chance linear in the rest of the row, which is far off for a rare level
with a strong cause. Where labels chose the cells, that error would pass for an effect. So the log
odds are taken to be linear instead. A logistic regression has the same sufficient statistics as a
linear one, so the mixture's moments settle it, and it needs no parameters of its own.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy.special import log_softmax, softmax

from bayesacq.features.gaussian_mixture.components import Components, Conditional
from bayesacq.features.levels import Levels

# Of a level's log odds, for one deviation of its linear chance. It matters only where moments
# that are not yet at their optimum ask for a perfect separation.
SLOPE_SCALE = 5.0
CAUSE_SCALE = 1.0  # of what a feature adds to that; the linear chance carries most of its effect
BY_GAPS_SCALE = 5.0  # of what a row would add to each weight if its cells explained everything
MAX_WEIGHTS = 64  # for a column's levels together; a fit's work grows with its square
INTERCEPT_SCALE = 30.0  # flat; it only fixes the sum of the intercepts, which the softmax ignores
MAX_STEPS, TOLERANCE = 30, 1e-10  # of Newton's method; the latter in log likelihood
NEAR = 1e-3  # with less than this left to rise, a full step is safe


@dataclass(frozen=True, eq=False)
class Terms:
    """What a column's log odds are linear in: one, its linear chances, and its strongest causes.

    Each comes again times the share of the column's variance that the row's cells explain, since
    rows with other gaps need other weights.
    """

    levels: Levels
    causes: np.ndarray  # positions of features
    variance: float  # of the column's features together

    @classmethod
    def of(cls, levels: Levels, pooled: Components) -> Self:
        """Choose as many causes as are affordable, by their partial correlation with the column."""
        [covariance], [precision] = pooled.covariances, pooled.precisions
        ties = (precision[levels.features] ** 2).sum(0) / np.diag(precision)
        others = np.setdiff1d(np.arange(len(ties)), levels.features)
        causes = others[np.argsort(-ties[others])[: max(MAX_WEIGHTS // len(levels) // 2 - 2, 0)]]
        return cls(levels, causes, np.diag(covariance)[levels.features].sum())

    def __call__(self, gaps: Conditional) -> np.ndarray:
        """The terms' values, shaped (row, component, term, level)."""
        linear = self.levels.linear_chances(gaps.means)[..., None, :]
        causes = gaps.means[..., self.causes, None].repeat(len(self.levels), -1)
        terms = np.concatenate([np.ones_like(linear), linear, causes], -2)
        left = (gaps.roots[..., self.levels.features] ** 2).sum((2, 3), keepdims=True)
        return np.concatenate([terms, terms * (1 - left / self.variance)[gaps.pattern]], -2)


class Link(NamedTuple):
    """A logistic regression for one column."""

    terms: Terms
    weights: np.ndarray  # (term, level)

    def chances(self, gaps: Conditional) -> np.ndarray:
        """The levels' chances, shaped (row, component, level)."""
        return softmax((self.weights * self.terms(gaps)).sum(-2), -1)


@dataclass(frozen=True, eq=False)
class SummedColumns:
    """Each column's chances given the row's cells and the levels of the columns before it."""

    pooled: Components  # the mixture as one Gaussian
    links: tuple[Link, ...] = ()

    @classmethod
    def of(cls, components: Components, columns: Sequence[Levels], x: np.ndarray) -> Self:
        """Fit a link for each column in turn, on the rows `x` that the mixture was fitted to."""
        summed = cls(components.pooled)
        for levels in columns:
            summed = summed.followed_by(levels, as_if_lacking(x, levels.features[0]))
        return summed

    def followed_by(self, levels: Levels, x: np.ndarray) -> Self:
        """Add one more column, whose link is fitted on the rows `x`."""
        terms = Terms.of(levels, self.pooled)

        def with_shares(_: np.ndarray, gaps: Conditional) -> tuple[np.ndarray, np.ndarray]:
            gaps = self._chained(gaps)
            own = terms(gaps)
            return own.reshape(-1, *own.shape[2:]), gaps.responsibilities.ravel()

        blocks = self.pooled.map(with_shares, x, self.size * x.shape[1])
        link = Link(terms, matching_weights(*map(np.concatenate, zip(*blocks))))
        return replace(self, links=(*self.links, link))

    @property
    def size(self) -> int:
        """The number of combinations of levels."""
        return int(np.prod([len(link.terms.levels) for link in self.links]))

    def split(self, gaps: Conditional, x: np.ndarray) -> Conditional:
        """`Conditional.split` of the rows `x`, with the links' chances for the levels.

        The mixture only divides each level's chance among its components.
        """
        if not self.links:
            return gaps
        if gaps.responsibilities.shape[1] == 1:
            return self._chained(gaps)
        parts = gaps.split(link.terms.levels for link in self.links)
        shares = parts.responsibilities.reshape(len(x), -1, self.size)
        chances = self._chained(self.pooled.condition(x)).responsibilities
        shares = shares * (chances / shares.sum(1))[:, None]
        return replace(parts, responsibilities=shares.reshape(len(x), -1))

    def _chained(self, gaps: Conditional) -> Conditional:
        for link in self.links:
            shares = gaps.responsibilities[..., None] * link.chances(gaps)
            gaps = replace(
                gaps.split([link.terms.levels]), responsibilities=shares.reshape(len(shares), -1)
            )
        return gaps


def as_if_lacking(x: np.ndarray, feature: int) -> np.ndarray:
    """`x` with cells hidden, so that all rows have gaps like those that lack this feature.

    A link serves only such rows. A row that has the feature loses it, and loses each other one at
    the rate that makes its gaps as common as theirs.
    """
    gaps = np.isnan(x)
    if (lacks := gaps[:, feature]).all():
        return x
    with_it, without = (1 - gaps[rows].sum(0) / max(rows.sum(), 1) for rows in (~lacks, lacks))
    kept = np.where(np.arange(len(without)) == feature, 0, without / with_it.clip(1e-12))
    lots = np.random.default_rng(0).random((len(x), 1))
    return np.where(~lacks[:, None] & (lots >= kept), np.nan, x)


def matching_weights(terms: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The a for which p = softmax(Σ a t) has Σ p t = Σ m t, for each of the `Terms` t and level.

    That is a logistic regression of the linear chances m on the terms.
    """
    total, (_, size, count), linear = weights.sum(), terms.shape, terms[:, 1]
    centre, scale = np.tensordot(weights, terms, 1) / total, np.ones((size, count))
    centre[0], scale[1] = 0, np.sqrt(weights @ (linear - centre[1]) ** 2 / total + 1e-12)
    terms = (terms - centre) / scale
    scales = [INTERCEPT_SCALE, SLOPE_SCALE, *[CAUSE_SCALE] * (size // 2 - 2)]
    ridge = np.repeat([*scales, *[BY_GAPS_SCALE] * (size // 2)], count) ** -2

    def height(link: np.ndarray) -> float:
        logs = log_softmax((terms * link).sum(1), 1)
        return float(weights @ (linear * logs).sum(1) - ridge @ link.ravel() ** 2 / 2)

    link = np.vstack([np.log(centre[1].clip(1 / total)), np.zeros((size - 1, count))])
    for _ in range(MAX_STEPS):
        chances = softmax((terms * link).sum(1), 1)
        gradient = np.tensordot(weights, terms * (linear - chances)[:, None], 1).ravel()
        gradient -= ridge * link.ravel()
        flat, expected = (t.reshape(len(terms), -1) for t in (terms, terms * chances[:, None]))
        same_level = np.tile(np.eye(count), (size, size))
        curvature = expected.T * weights @ flat * same_level - expected.T * weights @ expected
        step = np.linalg.solve(curvature + np.diag(ridge), gradient).reshape(link.shape)
        if (rise := gradient @ step.ravel()) < TOLERANCE:
            break
        before = height(link)
        while rise > NEAR and height(link + step) < before:
            step, rise = step / 2, rise / 2
        link = link + step
    link /= scale
    link[0] -= (link * centre).sum(0)
    return link
