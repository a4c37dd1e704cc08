"""Centres of k-means. SciPy's, since scikit-learn takes longer to import than a fit does."""

import warnings

import numpy as np
from scipy.cluster.vq import kmeans2


def cluster_centres(rows: np.ndarray, count: int) -> np.ndarray:
    """`count` centres, or every distinct row if there are no more. Row order changes nothing."""
    rows = np.unique(rows.round(9), axis=0)
    if len(rows) <= count:
        return rows
    rng, squares, chosen = np.random.default_rng(0), np.full(len(rows), 1e9), []
    for _ in range(count):  # k-means++, of which SciPy's is quadratic in `count`
        chosen.append(rng.choice(len(rows), p=squares / squares.sum()))
        squares = np.minimum(squares, ((rows - rows[chosen[-1]]) ** 2).sum(1))
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # an empty cluster stays
        return kmeans2(rows, rows[chosen], minit="matrix")[0]
