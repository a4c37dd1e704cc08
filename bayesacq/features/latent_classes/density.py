"""The joint density of a row's component and its observed cells."""

from typing import Any, NamedTuple

import numpy as np

from bayesacq.features.latent_classes.cells import Cells, ChainCells
from bayesacq.features.latent_classes.smooth import Factors, NormalDensity, Normals

MIN_LOG = -60  # below it, single precision turns subnormal and slow


class Parameters(NamedTuple):
    """The components' parameters, all with trailing axes (component, draw)."""

    weights: np.ndarray
    bins: np.ndarray  # (bin, …)
    coefficients: np.ndarray  # (1 + factor, smooth column, …)
    variance: np.ndarray  # (smooth column, …)

    def take(self, components: Any = slice(None), draws: Any = slice(None)) -> "Parameters":
        return Parameters(*(np.ascontiguousarray(v[..., components, :][..., draws]) for v in self))


class JointDensity:
    def __init__(self, parameters: Parameters) -> None:
        self.parameters = parameters
        self._log_weights = np.log(parameters.weights.clip(1e-30))
        self._log_bins = np.log(parameters.bins.clip(1e-30))
        self._normal = NormalDensity(Normals(parameters.coefficients, parameters.variance))

    def __call__(self, cells: Cells | ChainCells) -> tuple[np.ndarray, Factors]:
        """log p(component, cells | draw) as (row, component, draw), and the factors' posterior."""
        total, factors = self._normal(cells.powers)
        if cells.indicators.nnz:
            total += cells.sum_bins(self._log_bins)
        total += self._log_weights
        return total, factors


def relative(log_joint: np.ndarray) -> np.ndarray:
    """exp(log_joint − its maximum over components), in place."""
    log_joint -= log_joint.max(1, keepdims=True)
    return np.exp(np.maximum(log_joint, MIN_LOG, out=log_joint), out=log_joint)


def membership(class_of: np.ndarray) -> np.ndarray:
    """Whether each component belongs to each class: (class, component)."""
    return np.arange(class_of[-1] + 1)[:, None] == class_of


def class_probabilities(log_joint: np.ndarray, class_of: np.ndarray) -> np.ndarray:
    """P(class | cells, draw), shaped (row, class, draw). It overwrites `log_joint`."""
    p = membership(class_of).astype("f4") @ relative(log_joint)
    p /= p.sum(1, keepdims=True)
    return p
