"""Rows whose features look like junk, such as a faulty sensor's.

A linear model expects to learn most from the rows furthest out, so it would spend its money on
just these, and be misled by them.
"""

import numpy as np
from scipy.special import expit, logit

from bayesacq.features.gaussian_mixture.components import Components, Conditional
from bayesacq.features.gaussian_mixture.mixture import MixtureFit

PRIOR_CHANCE = 0.01
OUTLIER_SCALE = 2.5  # in encoded units


def inlier_probability(mixture: MixtureFit, x: np.ndarray) -> np.ndarray:
    """For each row: is it from the features' covariance, or from wide and independent noise?

    The one covariance takes in a rare group that lies far out together. The mixture's own
    components would take in the junk as well.
    """
    spectrum, axes = mixture.principal_axes
    whole = Components(np.ones(1), np.zeros((1, len(axes))), (axes * spectrum @ axes.T)[None])
    as_outlier = -0.5 * (x / OUTLIER_SCALE) ** 2 - np.log(OUTLIER_SCALE * np.sqrt(2 * np.pi))
    log_odds = -logit(PRIOR_CHANCE) - np.nansum(as_outlier, 1)

    def add(rows: np.ndarray, conditional: Conditional) -> None:
        log_odds[rows] += conditional.log_density

    whole.map(add, x)
    return expit(log_odds)
