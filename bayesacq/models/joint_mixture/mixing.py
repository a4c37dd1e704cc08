"""Diagnostics of the Gibbs chains: their R-hat, and their Monte Carlo noise.

Chains number their components apart, so they are judged by the probabilities that they predict.
"""

import numpy as np


def pooled_r_hat(p: np.ndarray) -> float:
    """Split R-hat of probabilities (row, class, chain, sweep), with variances summed over rows.

    The largest of many rows' R-hats would be that of a row whose class is never in doubt.
    """
    length = p.shape[-1] // 2
    halves = p[..., : 2 * length].reshape(-1, 2 * p.shape[-2], length).astype(float)
    within, between = halves.var(-1, ddof=1).mean(1).sum(), halves.mean(-1).var(1, ddof=1).sum()
    return float(np.sqrt(1 - 1 / length + between / (within + 1e-30)))


def noise_share(p: np.ndarray) -> float:
    """The share of the squared covariances between rows that is Monte Carlo noise.

    `p` is (row, class, draw), and its halves come from different chains. What one row teaches
    about another grows with their squared covariance, which a criterion estimates on one half.
    A half's square holds the noise too, and the product of the two halves does not.
    """
    rows, classes, _ = p.shape
    apart = ~np.eye(rows, dtype=bool).repeat(classes, 0).repeat(classes, 1)
    halves = np.array_split(p.reshape(rows * classes, -1), 2, -1)
    one, other = (np.cov(half)[apart] for half in halves)
    return float(((one - other) ** 2).sum() / (one @ one + other @ other + 1e-30))
