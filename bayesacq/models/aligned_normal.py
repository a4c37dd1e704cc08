"""A normal prior on weights whose covariance is a power of the features' own."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.transforms import Transform


def aligned_normal(
    name: str, ridge: Any, alignment: Any, spectrum: Any, axes: Any, dims: Any, information: Any = 0
) -> Any:
    """w ~ N(0, Σ^alignment / (ridge · tr Σ)), where Σ = axes · diag(spectrum) · axesᵀ.

    At alignment 0 this is the usual ridge, and the whole logit has precision `ridge`. Above 0,
    signal is expected along the directions in which features vary together: classes that lie far
    apart in many features make such a direction. `pm.MvNormal` would factorise for each draw.

    `information` is roughly what all labels tell of one logit. It only helps NUTS on its way.
    """
    sigma = pt.sqrt(spectrum**alignment / (ridge * spectrum.sum()))
    weights = pm.CustomDist(
        name,
        sigma,
        axes,
        information * spectrum,
        logp=_logp,
        random=_random,
        support_point=_support_point,
        signature="(n),(n,n),(n)->(n)",
        dims=dims,
    )
    weights.tag.sampling_transform = _Standardised()
    return weights


class _Standardised(Transform):
    """The weights along each axis, in units of their rough posterior deviation.

    That is the non-centred form where labels say little, and the centred where they say much, so
    neither end is a funnel.
    """

    name = "standardised"
    ndim_supp = 1

    def forward(self, value: Any, *inputs: Any) -> Any:
        return value @ _matrix(inputs[-2]) / self._scale(inputs)

    def backward(self, value: Any, *inputs: Any) -> Any:
        return (value * self._scale(inputs)) @ _matrix(inputs[-2]).T

    def log_jac_det(self, value: Any, *inputs: Any) -> Any:
        return (pt.zeros_like(value) + pt.log(self._scale(inputs))).sum(-1)

    def _scale(self, inputs: tuple[Any, ...]) -> Any:
        sigma, _, information = inputs[-3:]
        return (sigma**-2 + information) ** -0.5


def _matrix(axes: Any) -> Any:
    """The axes as one matrix, without the leading dimensions that PyMC adds to broadcast."""
    return axes.reshape(tuple(axes.shape)[-2:]) if axes.ndim > 2 else axes


def _logp(value: Any, sigma: Any, axes: Any, information: Any) -> Any:
    return (
        -0.5 * (value @ _matrix(axes) / sigma) ** 2 - pt.log(sigma) - 0.5 * np.log(2 * np.pi)
    ).sum(-1)


def _random(
    sigma: np.ndarray,
    axes: np.ndarray,
    information: np.ndarray,
    rng: np.random.Generator,
    size: Any,
) -> np.ndarray:
    shape = sigma.shape if size is None else (*size, sigma.shape[-1])
    return np.einsum("...ij,...j->...i", axes, sigma * rng.standard_normal(shape))


def _support_point(rv: Any, size: Any, sigma: Any, axes: Any, information: Any) -> Any:
    return pt.zeros((*size, sigma.shape[-1]))
