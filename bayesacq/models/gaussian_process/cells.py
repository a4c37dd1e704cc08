"""The labelled rows as the process's likelihood takes them: normals with independent cells."""

from typing import NamedTuple

import numpy as np
from scipy.special import roots_hermitenorm

from bayesacq.beliefs.encoded_table import EncodedTable
from bayesacq.features.bases.basis import cell_moments
from bayesacq.features.gaussian_mixture.components import Conditional
from bayesacq.features.gaussian_mixture.sampling import NODES, points_for, turned_points

NODE_VARIANCE = 0.1  # the share of the gap's that each node keeps, so that their sum is smooth


class Cells(NamedTuple):
    """The likelihood is summed over components, in each of which the points are pooled."""

    shares: np.ndarray  # (row, component)
    means: np.ndarray  # (row, component, point, feature)
    variances: np.ndarray  # the same


def training_cells(rows: EncodedTable) -> Cells:
    """The training rows: one normal each, or quadrature points if the labels chose the gaps.

    One normal gives the process's mean only if the cells are independent, and gives the prior's
    variance. Points give the process's own moments, and cost many times as much.
    """
    if not (rows.mixture.settings.joint and rows.chosen.any()):
        means, variances = predictor_moments(rows.x[rows.training], rows)
        return Cells(np.ones((len(means), 1)), means[:, None, None], variances[:, None, None])
    gaps = rows.training_gaps.first(rows.n_predictors)
    variances = (gaps.roots**2).sum(2)
    if (most := np.count_nonzero(variances, -1).max()) <= 1:
        return _by_quadrature(gaps, variances[gaps.pattern], NODES if most else 1)
    points = turned_points(gaps, points_for(gaps.responsibilities.shape[1]), rows.training)
    return Cells(gaps.responsibilities, points, np.zeros(points.shape))


def predictor_moments(x: np.ndarray, rows: EncodedTable) -> list[np.ndarray]:
    """The mean and the variance of each cell that the label's model reads."""
    return [moment[:, : rows.n_predictors] for moment in cell_moments(x, rows.mixture)]


def _by_quadrature(gaps: Conditional, variances: np.ndarray, count: int) -> Cells:
    """Each Gauss–Hermite node is a component, since a bend makes the output far from normal."""
    nodes, weights = roots_hermitenorm(count)
    offsets = nodes[:, None] * np.sqrt((1 - NODE_VARIANCE) * variances[:, :, None])
    means = (gaps.means[:, :, None] + offsets).reshape(len(offsets), -1, 1, offsets.shape[-1])
    shares = np.kron(gaps.responsibilities, weights / weights.sum())
    return Cells(shares, means, NODE_VARIANCE * variances.repeat(count, 1)[:, :, None])
