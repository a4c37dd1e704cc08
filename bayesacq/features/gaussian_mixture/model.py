"""The mixture as a PyMC model, with gaps integrated out."""

from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayesacq.arguments import Prior
from bayesacq.features.gaussian_mixture.components import Components
from bayesacq.features.gaussian_mixture.em import (
    MEAN_SCALE,
    WEIGHT_CONCENTRATION,
    Structure,
    factor_analysis,
)


class MixtureVariables(NamedTuple):
    weights: Any
    means: Any
    covariances: Any
    initial: dict[str, np.ndarray]  # by the name of each free variable

    def log_density(self, x: Any, patterns: Any, pattern: Any) -> Any:
        """log p(observed cells, component), shaped (row, component).

        The identity stands in at gaps, so that the patterns of observed cells share a shape.
        """
        both = patterns[:, None, :, None] * patterns[:, None, None, :]
        padded = self.covariances * both + pt.eye(x.shape[1]) * (1 - both)
        roots = pt.linalg.cholesky(padded)  # (pattern, component, feature, feature)
        seen = patterns[pattern]
        residuals = (x[:, None] - self.means) * seen[:, None]
        whitening = pt.linalg.solve_triangular(roots, pt.eye(x.shape[1]), lower=True, b_ndim=2)
        z = (whitening[pattern] * residuals[:, :, None]).sum(-1)
        squares = (z**2).sum(-1) + np.log(2 * np.pi) * seen.sum(-1)[:, None]
        return pt.log(self.weights) - 0.5 * squares - _log_diagonal(roots)[pattern]


def pattern_data(seen: np.ndarray) -> dict[str, Any]:
    """The distinct patterns of observed cells, and each row's, as data of the current model."""
    patterns, pattern = np.unique(seen, axis=0, return_inverse=True)
    return {"patterns": pm.Data("patterns", 1.0 * patterns), "pattern": pm.Data("pattern", pattern)}


def declare_mixture(
    x: np.ndarray, structure: Structure, priors: Mapping[str, Prior], start: Components
) -> pm.Model:
    with pm.Model(model=None) as model:
        cells, patterns = pm.Data("x", np.nan_to_num(x)), pattern_data(~np.isnan(x))
        mixture = declare_variables(structure, priors, start, "feature")
        pm.Potential("rows", pt.logsumexp(mixture.log_density(cells, **patterns), -1).sum())
    for name, value in mixture.initial.items():
        model.set_initval(model[name], value)
    return model


def declare_variables(
    structure: Structure, priors: Mapping[str, Prior], start: Components, feature: str
) -> MixtureVariables:
    """Declare the mixture's parameters in the current model, on the dimension named `feature`.

    Each covariance is TTᵀ with T triangular, or loadings · loadingsᵀ plus a diagonal.
    """
    size, width = start.means.shape
    if structure.rank is None:
        rows, columns = np.nonzero(np.tril(structure.linked, -1))
        factor = np.linalg.cholesky(start.covariances)
        initial_scales = factor.diagonal(0, 1, 2)
    else:
        rows, columns = np.indices((width, structure.rank)).reshape(2, -1)
        parts = [factor_analysis(c, c, structure.rank, 5000) for c in start.covariances]
        factor, noise = (np.array(part) for part in zip(*parts))
        initial_scales = np.sqrt(noise)
    priors = {
        "weights": partial(pm.Dirichlet, a=np.full(size, WEIGHT_CONCENTRATION)),
        "means": partial(pm.Normal, mu=0, sigma=MEAN_SCALE),
        "scales": pm.HalfFlat,  # the shrinkage below is the covariance's prior
        "loadings": pm.Flat,
        **priors,
    }
    model = pm.modelcontext(None)
    model.add_coords({"component": range(size), feature: range(width), "loading": range(len(rows))})
    weights = priors["weights"]("weights", dims="component") if size > 1 else pt.ones(1)
    means = priors["means"]("means", dims=("component", feature))
    scales = priors["scales"]("scales", dims=("component", feature))
    spread = pt.zeros(factor.shape)
    if len(rows):
        loadings = priors["loadings"]("loadings", dims=("component", "loading"))
        spread = spread[:, rows, columns].set(loadings)
    diagonal = scales[:, :, None] * np.eye(width)
    if structure.rank is None:
        covariances = (spread + diagonal) @ (spread + diagonal).mT
    else:
        covariances = spread @ spread.mT + diagonal**2
    pm.Deterministic("covariances", covariances)

    # One imaginary row along each axis, which together make an inverse Wishart kernel.
    root = pt.linalg.cholesky(covariances)
    whitened = pt.linalg.solve_triangular(root, np.diag(structure.variances**0.5), lower=True)
    imagined = -_log_diagonal(root).sum() - 0.5 * (whitened**2).sum()
    pm.Potential("shrinkage", pm.Data("imagined_rows", structure.shrinkage) * imagined)

    initial = {
        "weights": start.weights,
        "means": start.means,
        "scales": initial_scales,
        "loadings": factor[:, rows, columns],
    }
    named = {model.name_for(name): value for name, value in initial.items()}
    free = {rv.name: named[rv.name] for rv in model.free_RVs if rv.name in named}
    return MixtureVariables(weights, means, covariances, free)


def _log_diagonal(roots: pt.TensorVariable) -> pt.TensorVariable:
    return pt.log((roots * pt.eye(roots.shape[-1])).sum(-1)).sum(-1)
