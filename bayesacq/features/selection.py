"""Whether the labels had a say in which cells were measured.

If they had none, a gap may be integrated out roughly, since the errors cancel between the labels.
If they had, a model gains by any difference between the real and the imagined values, and so comes
to read "was measured" as a sign of the label.
"""

from collections.abc import Iterable

import numpy as np
from scipy.special import chdtrc

from bayesacq.features.gaussian_mixture.em import ROWS_PER_COMPONENT, ROWS_PER_FEATURE
from bayesacq.features.levels import Levels

FALSE_ALARMS = 0.01  # for a whole table; one costs only time
IMAGINARY_ROWS = 2  # in each stratum, so that a small one does not decide by chance
# Summing over levels multiplies a fit's work by their number: for one column, and for several.
MAX_LEVELS, MAX_COMBINATIONS = 32, 8
SHAPING_COMPONENTS = 3  # enough for a lognormal's skew, or for a spike beside a tail
MAX_PARTS = 60  # a mixture's components times the levels; a fit's memory grows with its square


def chosen_features(x: np.ndarray, strata: np.ndarray) -> np.ndarray:
    """For each feature, whether its gaps differ between the rows' strata, by a χ² test."""
    statistic, freedom = _association(np.isnan(x), strata)
    tests = len(np.unique(statistic))  # the features of a view count once
    return chdtrc(max(freedom, 1), statistic) < FALSE_ALARMS / tests


def balancing_weights(gaps: np.ndarray, strata: np.ndarray) -> np.ndarray:
    """Weights of at most 1, under which these gaps (row, feature) are as common in every stratum.

    For each distinct column, a row has min_s P(its gap or cell | s) / P(the same | its stratum).
    """
    stratum, weights = np.unique(strata, return_inverse=True)[1], np.ones(len(strata))
    for lacks in np.unique(gaps, axis=1).T:
        lacking = np.bincount(stratum, lacks) + IMAGINARY_ROWS * lacks.mean()
        share = lacking / (np.bincount(stratum) + IMAGINARY_ROWS)
        chances = np.where(lacks[:, None], share, 1 - share)
        weights *= chances.min(1) / chances[np.arange(len(lacks)), stratum]
    return weights


def inverse_chances(seen: np.ndarray, strata: np.ndarray) -> np.ndarray:
    """P(seen) / P(seen | the row's stratum), under which the rows that are seen stand for all."""
    stratum = np.unique(strata, return_inverse=True)[1]
    having = np.bincount(stratum, seen) + IMAGINARY_ROWS * seen.mean()
    return (seen.mean() * (np.bincount(stratum) + IMAGINARY_ROWS) / having)[stratum]


def components_needed(x: np.ndarray, features: np.ndarray) -> int:
    """How many components these features need: more than one if Jarque–Bera rejects a normal.

    Their observed cells limit the number. A wrong shape would pass for an effect, since the
    unmeasured rows are mostly of one stratum.
    """
    counts = (~np.isnan(x[:, features])).sum(0)
    enough = counts // max(ROWS_PER_COMPONENT, ROWS_PER_FEATURE * x.shape[1])
    values, counts, enough = x[:, features][:, enough > 1], counts[enough > 1], enough[enough > 1]
    z = (values - np.nanmean(values, 0)) / np.nanstd(values, 0).clip(1e-12)
    statistic = counts / 6 * (np.nanmean(z**3, 0) ** 2 + (np.nanmean(z**4, 0) - 3) ** 2 / 4)
    is_odd = chdtrc(2, statistic) * len(counts) < FALSE_ALARMS
    return min(int(enough[is_odd].max(initial=1)), SHAPING_COMPONENTS)


def levels_to_sum(
    columns: Iterable[Levels], x: np.ndarray, strata: np.ndarray, components: int
) -> list[Levels]:
    """The flags and categories to sum over: as many as are affordable, by their χ² with strata."""

    def tie(levels: Levels) -> float:
        seen = ~np.isnan(x[:, levels.features[0]])
        statistic, freedom = _association(x[np.ix_(seen, levels.features)], strata[seen])
        return float((statistic - freedom).sum())

    summed: list[Levels] = []
    count, most = 1, min(MAX_LEVELS, MAX_PARTS // components)
    for levels in sorted((own for own in columns if own.is_categorical), key=tie, reverse=True):
        if count * len(levels) <= (MAX_COMBINATIONS if summed else most):
            summed.append(levels)
            count *= len(levels)
    return summed


def _association(values: np.ndarray, strata: np.ndarray) -> tuple[np.ndarray, int]:
    """Each column's χ² statistic, n · between / total variance, and the degrees of freedom."""
    is_in = strata[:, None] == np.unique(strata)
    centred = values - values.sum(0) / max(len(values), 1)
    between = ((is_in.T @ centred) ** 2 / is_in.sum(0)[:, None]).sum(0)
    return len(values) * between / (centred**2).sum(0).clip(1e-12), is_in.shape[1] - 1
