"""The joint mixture in PyMC, and its variables as the sampler's arrays.

The docstrings of `features/latent_classes` state the same model in equations.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayesacq.arguments import Prior
from bayesacq.features.latent_classes.density import Parameters, membership
from bayesacq.features.latent_classes.families import Layout
from bayesacq.features.latent_classes.gibbs import State
from bayesacq.features.latent_classes.strengths import Priors
from bayesacq.outcomes.classes import CHANCES

type Names = tuple[list[str], list[str]]  # of the binned columns, and of the smooth ones


def declare(
    layout: Layout,
    priors: Priors[Prior],
    x: np.ndarray,
    evidence: np.ndarray,
    names: Names,
    classes: list[Any],
) -> pm.Model:
    """The PyMC model, with each row's component, factors, gaps and any missing label summed out."""
    class_of, cells = layout.class_of, layout.read(x)
    coords = {
        "class": classes,
        "component": range(len(class_of)),
        "binned": names[0],
        "smooth": names[1],
        "factor": range(layout.smooth.rank),
    }
    with pm.Model(coords=coords, model=None) as model:
        shares = pm.Dirichlet("class_shares", np.ones(len(classes)), dims="class")
        within = [
            pm.Dirichlet(f"shares_in_{at}", np.ones(size)) if size > 1 else pt.ones(1)
            for at, size in enumerate(np.bincount(class_of))
        ]
        weights = shares[class_of] * pt.concatenate(within)
        log_joint = pt.log(pm.Deterministic("weights", weights, dims="component"))
        if names[0]:
            log_joint += cells.indicators.toarray() @ pt.log(_bin_chances(layout, priors))
        if names[1]:
            log_joint += _log_normal(cells.powers.astype(float), *_normals(layout, priors))
        of_cells = pt.logsumexp(log_joint, axis=1)
        p = pt.exp(log_joint - of_cells[:, None]) @ np.eye(len(classes))[class_of]
        p.name = CHANCES
        said = (p * pm.Data("evidence", evidence)).sum(1)
        pm.Potential("rows", (of_cells + pt.log(said)).sum())
    return model


def _bin_chances(layout: Layout, priors: Priors[Prior]) -> Any:
    """Declare the binned columns' priors, and return their chances (bin, component)."""
    binned, chances = layout.binned, []
    of_class = priors.class_strength("binned_class_strength", dims="binned")
    of_component = priors.component_strength("binned_component_strength", dims="binned")
    for at, (start, size) in enumerate(zip(binned.starts, binned.sizes)):
        if size == 1:
            chances.append(pt.ones((1, len(layout.class_of))))
            continue
        margin, shape = binned.margin[start : start + size], (layout.class_of[-1] + 1, size)
        centre = pm.Dirichlet(f"centre_{at}", of_class[at] * size * margin, shape=shape)
        own = pm.Dirichlet(f"chances_{at}", of_component[at] * size * centre[layout.class_of])
        chances.append(own.T)
    return pm.Deterministic("bin_chances", pt.concatenate(chances))


def _normals(layout: Layout, priors: Priors[Prior]) -> tuple[Any, Any, Any]:
    smooth, dims = layout.smooth, ("smooth", "component")
    of_class, kappa, nu, share = (
        prior(name, dims="smooth")[:, None] for name, prior in priors._asdict().items()
    )
    centre = pm.Normal(
        "class_means", smooth.pooled[0, :, None], of_class**-0.5, dims=("smooth", "class")
    )
    rate = nu * share * smooth.residual[:, None] / 2
    variance = pm.InverseGamma("variances", nu / 2, rate, dims=dims)
    means = pm.Normal("means", centre[:, layout.class_of], pt.sqrt(variance / kappa), dims=dims)
    if not smooth.rank:
        return means, variance, None
    loadings = pm.Normal(
        "loadings", smooth.pooled[1:, :, None], pt.sqrt(variance / nu), dims=("factor", *dims)
    )
    return means, variance, loadings


def _log_normal(powers: np.ndarray, means: Any, variance: Any, loadings: Any) -> Any:
    """log p(observed smooth cells | component), by Woodbury's identity: (row, component)."""
    seen = powers[:, 0, :, None]
    residual, precision = powers[:, 1, :, None] - means, seen / variance
    total = -0.5 * (precision * residual**2 + seen * pt.log(2 * np.pi * variance)).sum(1)
    if loadings is None:
        return total
    scaled = precision[:, None] * loadings  # (row, factor, column, component)
    inner = pt.eye(loadings.shape[0]) + pt.einsum("nadk,bdk->nkab", scaled, loadings)
    pull = pt.einsum("nadk,ndk->nka", scaled, residual)
    explained = (pull * pt.linalg.solve(inner, pull, b_ndim=1)).sum(-1)
    return total + 0.5 * (explained - pt.log(pt.linalg.det(inner)))


def as_draws(layout: Layout, state: State, parameters: Parameters) -> dict[str, np.ndarray]:
    """The sampler's arrays under the model's names, with the draws first."""
    arrays = {
        "class_shares": membership(layout.class_of) @ parameters.weights,
        "weights": parameters.weights,
        "binned_class_strength": state.binned.class_strength,
        "binned_component_strength": state.binned.component_strength,
        "bin_chances": parameters.bins,
        **dict(zip(Priors._fields, [state.smooth.class_strength, *state.smooth.within])),
        "class_means": state.smooth.centre,
        "variances": parameters.variance,
        "means": parameters.coefficients[0],
        "loadings": parameters.coefficients[1:],
    }
    return {name: np.moveaxis(values, -1, 0) for name, values in arrays.items() if values.size}


def as_parameters(layout: Layout, draws: Mapping[str, np.ndarray]) -> Parameters:
    def read(name: str, *leading: int) -> np.ndarray:
        if name not in draws:
            return np.empty((*leading, *draws["weights"].T.shape), "f4")
        return np.ascontiguousarray(np.moveaxis(draws[name], 0, -1), "f4")

    width = len(layout.smooth.features)
    coefficients = np.concatenate([read("means", 0)[None], read("loadings", 0, width)])
    return Parameters(read("weights"), read("bin_chances", 0), coefficients, read("variances", 0))
