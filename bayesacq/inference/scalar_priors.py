"""The usual priors in NumPy, for densities that compile nothing."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pymc as pm
from pytensor.graph import Constant, ancestors
from scipy.special import gammaln

from bayesacq.arguments import Prior
from bayesacq.inference.compilation import INTERPRETED, Compiled


class ScalarPrior(ABC):
    """A prior on each entry of a variable, or on its logarithm if the variable is `positive`."""

    positive: ClassVar[bool] = False

    @abstractmethod
    def __call__(self, value: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The log density of each entry, and its slope."""

    @property
    @abstractmethod
    def start(self) -> np.ndarray:
        """Where PyMC would start."""


def recognise(
    prior: Prior, name: str, coords: Mapping[str, Any], **shape: Any
) -> ScalarPrior | None:
    """The prior in NumPy. None unless it is one variable of `_FAMILIES`, with fixed parameters."""
    with pm.Model(coords=coords, model=None) as model:
        variable = prior(name, **{key: v for key, v in shape.items() if v is not None})
    if model.free_RVs != [variable] or len(model.named_vars) > 1:
        return None
    op = variable.owner.op
    family = next((ours for theirs, ours in _FAMILIES.items() if isinstance(op, theirs)), None)
    if family is None or model.rvs_to_initial_values[variable] is not None:
        return None
    transform = pm.distributions.transforms.log if family.positive else None
    parameters = op.dist_params(variable.owner)
    constant = all(v.owner or isinstance(v, Constant) for v in ancestors(parameters))
    if not constant or model.rvs_to_transforms[variable] is not transform:
        return None
    return family(*(np.array(value, float) for value in Compiled([], parameters, INTERPRETED)()))


@dataclass(frozen=True, eq=False)
class _Normal(ScalarPrior):
    mu: np.ndarray
    sigma: np.ndarray

    def __call__(self, value: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        z = (value - self.mu) / self.sigma
        return -0.5 * z**2 - np.log(self.sigma * np.sqrt(2 * np.pi)), -z / self.sigma

    @property
    def start(self) -> np.ndarray:
        return self.mu


class _LogNormal(_Normal):
    positive = True

    @property
    def start(self) -> np.ndarray:
        return self.mu + self.sigma**2 / 2


@dataclass(frozen=True, eq=False)
class _StudentT(ScalarPrior):
    nu: np.ndarray
    mu: np.ndarray
    sigma: np.ndarray

    def __call__(self, value: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        nu, sigma, z = self.nu, self.sigma, (value - self.mu) / self.sigma
        constant = gammaln((nu + 1) / 2) - gammaln(nu / 2) - np.log(sigma * np.sqrt(nu * np.pi))
        return constant - (nu + 1) / 2 * np.log1p(z**2 / nu), -(nu + 1) * z / (sigma * (nu + z**2))

    @property
    def start(self) -> np.ndarray:
        return self.mu


@dataclass(frozen=True, eq=False)
class _Gamma(ScalarPrior):
    alpha: np.ndarray
    scale: np.ndarray

    positive = True

    def __call__(self, value: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        z = value - np.log(self.scale)
        return self.alpha * z - np.exp(z) - gammaln(self.alpha), self.alpha - np.exp(z)

    @property
    def start(self) -> np.ndarray:
        return np.log(self.alpha * self.scale)


@dataclass(frozen=True, eq=False)
class _InverseGamma(ScalarPrior):
    alpha: np.ndarray
    beta: np.ndarray

    positive = True

    def __call__(self, value: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        log_density, slope = _Gamma(self.alpha, 1 / self.beta)(-value)
        return log_density, -slope

    @property
    def start(self) -> np.ndarray:
        return np.log(self.beta / np.where(self.alpha > 1, self.alpha - 1, self.alpha + 1))


class _Exponential(_Gamma):
    def __init__(self, scale: np.ndarray) -> None:
        super().__init__(np.ones(()), scale)


@dataclass(frozen=True, eq=False)
class _Half(ScalarPrior):
    """The positive half of a prior that is symmetric about zero."""

    whole: Any

    positive = True

    def __call__(self, value: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        log_density, slope = self.whole(size := np.exp(value))
        return log_density + value + np.log(2), slope * size + 1

    @property
    def start(self) -> np.ndarray:
        return np.log(self.whole.sigma)


class _HalfNormal(_Half):
    def __init__(self, zero: np.ndarray, sigma: np.ndarray) -> None:
        super().__init__(_Normal(zero, sigma))


class _HalfStudentT(_Half):
    def __init__(self, nu: np.ndarray, sigma: np.ndarray) -> None:
        super().__init__(_StudentT(nu, np.zeros(()), sigma))


class _HalfCauchy(_HalfStudentT):
    def __init__(self, beta: np.ndarray) -> None:
        super().__init__(np.ones(()), beta)


_FAMILIES: dict[Any, Any] = {
    pm.Normal: _Normal,
    pm.LogNormal: _LogNormal,
    pm.StudentT: _StudentT,
    pm.Gamma: _Gamma,
    pm.InverseGamma: _InverseGamma,
    pm.Exponential: _Exponential,
    pm.HalfNormal: _HalfNormal,
    pm.HalfStudentT: _HalfStudentT,
    pm.HalfCauchy: _HalfCauchy,
}
