"""Intervals for a weighted sum over drawn rows, which stay right when a few rows carry it."""

from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

TINY = 1e-300


class Interval(NamedTuple):
    """Each field has an entry for each part of the quantity."""

    estimate: np.ndarray
    se: np.ndarray
    low: np.ndarray
    high: np.ndarray

    @classmethod
    def missing(cls, parts: int) -> "Interval":
        return cls(*np.full((4, parts), np.nan))

    @property
    def margin(self) -> np.ndarray:
        """The longer of its two arms."""
        return np.maximum(self.high - self.estimate, self.estimate - self.low)

    def within(self, low: float, high: float) -> "Interval":
        return Interval(self.estimate.clip(low, high), self.se, *np.clip(self[2:], low, high))


class Moments(NamedTuple):
    """Moments of the error of a weighted sum over drawn rows, each (part,).

    Those of independent waves add.
    """

    second: np.ndarray
    third: np.ndarray
    fourth: np.ndarray  # the squares of each row's part in the second
    # What the model expected of the same rows, which knows of events that none of them showed.
    stated_second: np.ndarray
    stated_third: np.ndarray

    @classmethod
    def of(
        cls, errors: np.ndarray, chances: np.ndarray, possible: np.ndarray, odds: np.ndarray
    ) -> "Moments":
        """The moments for one draw of fixed size, by Deville's estimate of the variance.

        `errors` (row, part) are the drawn rows' terms in the sum, and `chances` those of their
        being drawn. The terms might have been `possible` (row, node, part), at `odds` (row, node).
        """
        left = 1 - chances
        shares = left / max(left.sum(), TINY)
        if np.count_nonzero(left) > 1:
            errors, left = errors - shares @ errors, left / (1 - shares @ shares)
        second, skew = left[:, None] * errors**2, left * (1 - 2 * chances)
        stated = (np.einsum("rn,rnp->rp", odds, possible**power) for power in (2, 3))
        return cls(
            second.sum(0),
            skew @ errors**3,
            (second**2).sum(0),
            *(factor @ own for factor, own in zip((left, skew), stated)),
        )

    def with_more(self, factor: float) -> "Moments":
        """The moments of a sample that is `factor` times as precise."""
        powers = 1, 2, 3, 1, 2
        return Moments(*(own / factor**power for own, power in zip(self, powers)))

    def interval(
        self, estimate: np.ndarray, level: float, more: np.ndarray | float = 0
    ) -> Interval:
        """The values from which the estimate lies within t deviations, each value's own.

        The variance is taken to grow along the skew, as Wilson's does for a share. On each side
        that is by the larger of the skew that was seen and the one that the model stated.
        `more` is a further variance, which is known well.
        """
        variance = self.second + more
        # The effective sample size: so many normal terms would leave the variance as uncertain.
        count = 3 * variance**2 / np.maximum(self.fourth, TINY)
        t = stdtrit(np.clip(count - 1, 2, 1e6), (1 + level) / 2)
        slopes = np.array(
            [
                self.third / np.maximum(variance, TINY),
                self.stated_third / np.maximum(self.stated_second + more, TINY),
            ]
        )
        down, up = t**2 * slopes.min(0) / 2, t**2 * slopes.max(0) / 2
        low = estimate + down - np.sqrt(down**2 + t**2 * variance)
        return Interval(
            estimate, np.sqrt(variance), low, estimate + up + np.sqrt(up**2 + t**2 * variance)
        )


def check_level(level: float) -> None:
    if isinstance(level, bool) or not isinstance(level, float | np.floating) or not 0 < level < 1:
        raise ValueError(f"`level` must be between 0 and 1, such as 0.9, not {level!r}.")
