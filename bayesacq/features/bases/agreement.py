"""How far views agree on rows that were held out, and what that says of the classes.

Views that are independent given K classes are correlated along K − 1 directions and no others. For
two even classes and a correlation ρ, the log odds are then 2 √ρ / (1 − ρ) · Σ_v z_v.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from bayesacq.features.bases.canonical import Pairs

# From plain canonical correlations to nearly those of partial least squares.
RIDGES = (0.01, 0.05, 0.25, 1.0, 4.0, 16.0)
FOLDS = 5
MIN_ROWS = 20  # with two views; fewer show no correlation that is not chance
FEW_PAIRS = 100  # with fewer, a correlation of 0.2 is within two standard errors of zero
COPY_CHANCE = 0.2  # equal rows are copies if chance would give fewer such rows than this
FURTHER = 3  # directions beyond the classes', in which dependence would show
CHANCE_ERRORS = 2  # a correlation is shrunk to zero at so many standard errors
MAX_CORRELATION = 0.8  # classes are then all but separable, and more would only drown other priors
# The power in `trust`. A further correlation of 0.25 halves it, and one of 0.5 leaves a thirtieth.
# Under 8, the prior misled on tables whose views measure one thing twice.
DISTRUST = 12
MIN_TRUST = 0.25  # for `may_be_of_classes`
CLEAR_ERRORS = 4  # for `is_beyond_chance`; the best of many ridges passes three errors too often
NEGLIGIBLE = 0.02  # a direction is dropped below this share of the largest squared slope


@dataclass(frozen=True, eq=False)
class Agreement:
    """The leading canonical correlations, by cross-validation under the ridge that does best."""

    held_out: np.ndarray  # (direction,)
    error: float  # their standard error, between unrelated views
    ridge: float
    n_classes: int
    n_views: int

    @classmethod
    def of(cls, x: np.ndarray, view_of: np.ndarray, n_classes: int) -> Self:
        pairs, count = Pairs.of(x, view_of), n_classes - 1 + FURTHER
        n_views = pairs.has.shape[1]
        if len(rows := np.flatnonzero(pairs.partners)) < MIN_ROWS:
            return cls(np.zeros(1), np.inf, RIDGES[0], n_classes, n_views)
        source = _copy_groups(pairs := pairs[rows])
        fold = np.random.default_rng(0).permutation(len(rows))[source] % FOLDS
        products = [
            [held.products(fitted.canonical(ridge, count)[1]) for ridge in RIDGES]
            for fitted, held in ((pairs[fold != at], pairs[fold == at]) for at in range(FOLDS))
        ]
        between, within = np.sum(products, 0).swapaxes(0, 1)
        correlations = between / within.clip(1e-12)
        best = int(correlations[:, : n_classes - 1].sum(1).argmax())
        error = (pairs.count / np.bincount(source)[source].mean()) ** -0.5
        return cls(correlations[best], error, RIDGES[best], n_classes, n_views)

    @property
    def has_few_pairs(self) -> bool:
        """Whether a useful agreement could still hide in chance."""
        return self.error > FEW_PAIRS**-0.5

    @property
    def is_measured(self) -> bool:
        return bool(np.isfinite(self.error))

    @cached_property
    def correlations(self) -> np.ndarray:
        """The held-out correlations, shrunk toward zero by James and Stein's rule."""
        held_out = self.held_out.clip(1e-9, 1)
        return held_out * (1 - (CHANCE_ERRORS * self.error / held_out) ** 2).clip(0)

    @property
    def further(self) -> np.ndarray:
        """The correlations that the classes cannot account for."""
        return np.sort(self.correlations)[::-1][self.n_classes - 1 :]

    @property
    def trust(self) -> float:
        """From 1, if the views may be independent given the class, to 0 if they are far from it."""
        half = self.n_views / 2  # many views add up a small correlation, by Spearman and Brown
        between_halves = half * self.further / (1 + (half - 1) * self.further)
        return float(np.prod(1 - between_halves**2) ** DISTRUST)

    @cached_property
    def slopes(self) -> np.ndarray:
        """2 √ρ / (1 − ρ) by direction: the log odds for each unit of the views' summed scores."""
        correlations = self.correlations.clip(max=MAX_CORRELATION)
        slopes = 2 * np.sqrt(correlations) / (1 - correlations)
        return slopes * (slopes**2 > NEGLIGIBLE * slopes.max() ** 2)

    @property
    def may_be_of_classes(self) -> bool:
        """Whether the views seem to agree, and in no more than the classes could explain."""
        return bool(self.correlations.any()) and self.trust > MIN_TRUST

    @property
    def is_beyond_chance(self) -> bool:
        return bool(self.held_out.max() > CLEAR_ERRORS * self.error)

    @property
    def is_clear(self) -> bool:
        return self.may_be_of_classes and self.is_beyond_chance


def _copy_groups(pairs: Pairs) -> np.ndarray:
    """A number for each row that its copies share, and that ignores the order of the rows.

    Copies must stay in one fold, or they would vouch for each other. Equal rows do not count as
    copies if unrelated views would also give them, as a few flags do.
    """

    def patterns(x: np.ndarray) -> np.ndarray:
        return np.unique(x.round(9), axis=0, return_inverse=True)[1]

    whole, count = patterns(pairs.x), len(pairs.x)
    by_view = (patterns(pairs.x[:, pairs.view_of == view]) for view in range(pairs.has.shape[1]))
    expected = count * np.prod([np.bincount(own)[own] / count for own in by_view], 0)
    place = np.argsort(np.argsort(whole, kind="stable"))
    return np.where(expected < COPY_CHANCE, np.sort(whole).searchsorted(whole), place)
