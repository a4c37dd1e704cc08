"""A normal prior on weights whose covariance is a power of the features' own."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt


def aligned_normal(
    name: str, ridge: Any, alignment: Any, spectrum: Any, axes: Any, dims: Any
) -> Any:
    """w ~ N(0, Σ^alignment / (ridge · tr Σ)), where Σ = axes · diag(spectrum) · axesᵀ.

    At alignment 0 this is the usual ridge, and the whole logit has precision `ridge`. Above 0,
    signal is expected along the directions in which features vary together: classes that lie far
    apart in many features make such a direction. `pm.MvNormal` would factorise for each draw.
    """
    sigma = pt.sqrt(spectrum**alignment / (ridge * spectrum.sum()))
    return pm.CustomDist(
        name,
        sigma,
        axes,
        logp=_logp,
        random=_random,
        support_point=_support_point,
        signature="(n),(n,n)->(n)",
        dims=dims,
    )


def _logp(value: Any, sigma: Any, axes: Any) -> Any:
    axes = axes.reshape(tuple(axes.shape)[-2:]) if axes.ndim > 2 else axes
    return (-0.5 * (value @ axes / sigma) ** 2 - pt.log(sigma) - 0.5 * np.log(2 * np.pi)).sum(-1)


def _random(sigma: np.ndarray, axes: np.ndarray, rng: np.random.Generator, size: Any) -> np.ndarray:
    shape = sigma.shape if size is None else (*size, sigma.shape[-1])
    return np.einsum("...ij,...j->...i", axes, sigma * rng.standard_normal(shape))


def _support_point(rv: Any, size: Any, sigma: Any, axes: Any) -> Any:
    return pt.zeros((*size, sigma.shape[-1]))
