"""Gains for more pairs of row and annotator than can be scored in full."""

from collections.abc import Callable

import numpy as np

from bayesacq.data.candidates import Candidates

SURVEYED = 0.4  # the share of the fully scored pairs that is drawn at random
SHRINKAGE = 2  # average pairs added to each row and annotator, which pull their factors to 1


def screen_pairs(
    pairs: Candidates,
    own: np.ndarray,
    score: Callable[[np.ndarray], np.ndarray],
    most: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """The gain and its variance (2, pair), with only `most` pairs scored in full.

    `score(positions)` gives both in full, and `own` is each pair's gain in its own row. A random
    survey of pairs is scored first. The rest of a gain is then predicted as a factor for the row
    times one for the annotator, and the leaders by that prediction are scored too. All other pairs
    keep the prediction, with a variance from its errors in the survey.
    """
    surveyed = rng.choice(len(pairs), int(SURVEYED * most), replace=False)
    found = score(surveyed)
    taught = (found[0] - own[surveyed]).clip(0)
    guess = np.full(len(pairs), taught.mean() + 1e-30)
    for group in (pairs.annotator, pairs.row):
        seen, expected = (
            np.bincount(group[surveyed], values, group.max() + 1) + SHRINKAGE * guess.mean()
            for values in (taught, guess[surveyed])
        )
        guess *= (seen / expected)[group]
    missed = np.mean((found[0] - own[surveyed] - guess[surveyed]) ** 2)
    result = np.array([own + guess, missed * guess / guess.mean()])
    result[0, surveyed] = -np.inf
    leaders = np.argpartition(-result[0], rest := most - len(surveyed))[:rest]
    result[:, surveyed], result[:, leaders] = found, score(leaders)
    return result
