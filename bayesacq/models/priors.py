"""The default priors. docs/methods.md says how they were chosen."""

from typing import Any

import pymc as pm

# With the ridge turned off, separable classes would still need weights to be finite.
VAGUE_PRECISION = 1e-3
VIEW_INTERCEPT_SCALE = 0.75


def ridge_prior(name: str, **kwargs: Any) -> Any:
    """Gamma(2, 4): logits with a deviation of about 1 to 3."""
    return pm.Gamma(name, alpha=2, beta=4, **kwargs)


def alignment_prior(name: str, **kwargs: Any) -> Any:
    """Normal(0.8, 1): signal tends to follow the features' main axes, but need not."""
    return pm.Normal(name, 0.8, 1, **kwargs)


def intercept_prior(name: str, **kwargs: Any) -> Any:
    """StudentT(3, 0, 0.65): a few labels hardly move it, yet a rare class can be believed."""
    return pm.StudentT(name, nu=3, mu=0, sigma=0.65, **kwargs)


def view_ridge_prior(name: str, **kwargs: Any) -> Any:
    """Gamma(1, 50): weak, because agreement shrinks the logits too."""
    return pm.Gamma(name, alpha=1, beta=50, **kwargs)


def agreement_prior(name: str, **kwargs: Any) -> Any:
    """Gamma(3, 3000): with 70 features a view, logits that differ by about a half."""
    return pm.Gamma(name, alpha=3, beta=3000, **kwargs)


def graph_prior(name: str, **kwargs: Any) -> Any:
    """Gamma(1, 1000): slight, unless the labels ask for more."""
    return pm.Gamma(name, alpha=1, beta=1000, **kwargs)
