"""Gains for more pairs of row and annotator than can be scored in full."""

from collections.abc import Callable

import numpy as np

from bayesacq.data.candidates import Candidates

SURVEYED = 0.4  # of the effort: it shows which annotators, and which rows, have much to teach
SHRINKAGE = 2  # average pairs that are added to each row's and each annotator's


def screen_pairs(
    pairs: Candidates,
    own: np.ndarray,
    score: Callable[[np.ndarray], np.ndarray],
    most: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """Gain and variance. `score` gives both in full, and `own` the part in each pair's own row.

    What a pair teaches is guessed as its row's factor times its annotator's, from a random survey.
    The pairs that then lead are scored in full too. The rest keep the guess, and its error.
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
