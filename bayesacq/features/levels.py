"""Flags, categories and grades: columns that hold one of a few values.

A Gaussian gives such a column's mean given the rest of its row, and the mean of a flag or of a
category's indicators is its levels' chances. So a gap in one is categorical, with chances that are
linear in the rest of the row, bent where they would fall below zero. Where labels chose the cells,
their likelihood takes closer ones from `gaussian_mixture.summing`.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtri

from bayesacq.data.encoding import Encoder

MAX_GRADES = 10  # distinct values of a number, beyond which cutting to them only narrows it
CELLS_PER_GRADE = 5  # fewer, and the values may be few only because the cells are
BEND = 0.1  # of a level's share in the table: a chance of twice that is moved by 6%
LEAST = 0.005  # of that share, so that no level is impossible
OWN_SIDE = 0.2  # of the way to the next grade: a value that near a grade is that grade
GLANCE = 200  # cells, which mostly show that a column has more values than that


@dataclass(frozen=True, eq=False)
class Levels:
    """The values that one column can hold."""

    features: np.ndarray  # (feature of the column,): positions in an encoded row, consecutive
    points: np.ndarray  # (level, feature of the column)
    shares: np.ndarray  # (level,), among the observed cells

    def __len__(self) -> int:
        return len(self.points)

    @property
    def is_categorical(self) -> bool:
        """Whether the features' means fix the levels' chances, as for all but graded numbers."""
        return len(self) <= len(self.features) + 1

    @cached_property
    def to_chances(self) -> np.ndarray:
        """B (1 + feature, level), for which (1, mean) B are the chances that have this mean."""
        return np.linalg.pinv(np.column_stack([np.ones(len(self)), self.points]))

    def linear_chances(self, means: np.ndarray) -> np.ndarray:
        """The chances (…, level) that give these `means` (…, feature). Some may be below zero."""
        return self.to_chances[0] + means[..., self.features] @ self.to_chances[1:]

    def chances(self, means: np.ndarray) -> np.ndarray:
        """`linear_chances`, made positive by a softplus and normalised."""
        bend = BEND * self.shares
        bent = bend * np.logaddexp(0, self.linear_chances(means) / bend) + LEAST * self.shares
        return bent / bent.sum(-1, keepdims=True)

    def graded(self, values: np.ndarray) -> np.ndarray:
        """The grade that each value of a Gaussian stands for. NaN stays.

        The cuts give each grade its share. Halfway cuts would give the end grades too little.
        """
        grades = self.points[:, 0]
        mean = self.shares @ grades
        cuts = mean + np.sqrt(self.shares @ (grades - mean) ** 2) * ndtri(self.shares.cumsum()[:-1])
        margin = OWN_SIDE * np.diff(grades)
        at = np.searchsorted(cuts.clip(grades[:-1] + margin, grades[1:] - margin), values)
        return np.where(np.isnan(values), np.nan, grades[at])


def levels_of(x: np.ndarray, encoder: Encoder) -> tuple[Levels, ...]:
    """The `Levels` of each column of `x` that is a category, or a number with few values."""
    found = []
    for name in encoder.columns:
        features = encoder.positions(name)
        seen = x[np.ix_(~np.isnan(x[:, features[0]]), features)]
        # One number for each level, since whole rows are slow to sort.
        codes = seen @ (features + 1)
        if not encoder.levels(name) and len(np.unique(codes[:GLANCE])) > MAX_GRADES:
            continue
        _, first, counts = np.unique(codes, return_index=True, return_counts=True)
        is_flag = len(first) == 2 and encoder.is_whole(name)
        is_graded = len(first) <= min(MAX_GRADES, len(seen) // CELLS_PER_GRADE)
        if len(first) > 1 and (encoder.levels(name) or is_flag or is_graded):
            found.append(Levels(features, seen[first], counts / counts.sum()))
    return tuple(sorted(found, key=lambda levels: levels.features[0]))
