"""The same model in non-centred coordinates, as PyMC transforms of its variables."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.transforms import CholeskyCovPacked, Transform
from pytensor.graph import Constant, ancestors

from bayesacq.inference.compilation import INTERPRETED

# A prior with a larger scale is standardised, since the search for a mode would take a scale of
# some thousands for no prior at all.
WIDE = 100


@dataclass(frozen=True)
class Family:
    """The positions of a distribution's location and scale among its op's inputs."""

    location: int | None
    scale: int
    is_multivariate: bool = False  # the scale is then a covariance


# By the name of the op. Its first two inputs are the generator and the size.
FAMILIES = {
    **dict.fromkeys(
        ("normal", "lognormal", "laplace", "cauchy", "logistic", "gumbel", "skewnormal"),
        Family(2, 3),
    ),
    "t": Family(3, 4),
    "ZeroSumNormal": Family(None, 2),
    "multivariate_normal": Family(2, 3, is_multivariate=True),
    "multivariate_studentt": Family(3, 4, is_multivariate=True),
}


def family_of(rv: Any) -> Family | None:
    return FAMILIES.get(getattr(rv.owner.op, "name", ""))


def non_centred(model: pm.Model, variables: Collection[Any]) -> pm.Model:
    """The model with these variables standardised, and any whose prior is `WIDE`.

    It shares the data of `model`.
    """
    transforms = {}
    for rv in model.free_RVs:
        own, family = model.rvs_to_transforms[rv], family_of(rv)
        if isinstance(own, CholeskyCovPacked):
            transforms[rv] = _DeviationsAndCorrelations(int(rv.owner.inputs[1].eval()))
        elif (
            family
            and _is_linear_under(own, rv)
            and _is_worth_standardising(rv, family, rv in variables)
        ):
            transforms[rv] = _Correlated(family) if family.is_multivariate else _Scaled(family, own)
    if not transforms:
        return model
    other = object.__new__(type(model))  # PyMC's own copy would copy the data too
    vars(other).update(vars(model), rvs_to_transforms=dict(model.rvs_to_transforms) | transforms)
    return other


def _is_linear_under(transform: Any, rv: Any) -> bool:
    """Whether the location and scale are those of the transformed value."""
    expected = {"lognormal": "log", "ZeroSumNormal": "zerosum"}.get(rv.owner.op.name)
    return getattr(transform, "name", None) == expected


def _is_worth_standardising(rv: Any, family: Family, is_wanted: bool) -> bool:
    """Whether its prior is `WIDE`, or it is wanted and not standard already.

    If no variable is, the model stays as it is, and no second graph is compiled.
    """
    parts = [rv.owner.inputs[at] for at in (family.location, family.scale) if at]
    if not all(v.owner or isinstance(v, Constant) for v in ancestors(parts)):
        return is_wanted
    *location, scale = (part.eval(mode=INTERPRETED) for part in parts)
    is_standard = not np.any(location) and (scale == 1).all()
    return bool((scale > WIDE).any() or (is_wanted and not is_standard))


class _Scaled(Transform):
    """location + scale · z, followed by the variable's own transform."""

    name = "non_centred"

    def __init__(self, family: Family, own: Any) -> None:
        self._family, self._own = family, own
        self.ndim_supp = own.ndim_supp if own else 0

    def forward(self, value: Any, *inputs: Any) -> Any:
        free = self._own.forward(value, *inputs) if self._own else value
        return (free - self._location(inputs)) / inputs[self._family.scale]

    def backward(self, value: Any, *inputs: Any) -> Any:
        free = self._scaled(value, inputs)
        return self._own.backward(free, *inputs) if self._own else free

    def log_jac_det(self, value: Any, *inputs: Any) -> Any:
        by_entry = pt.zeros_like(value) + pt.log(inputs[self._family.scale])
        if not self._own:
            return by_entry
        own = self._own.log_jac_det(self._scaled(value, inputs), *inputs)
        return own + by_entry.sum(tuple(range(own.ndim, value.ndim)))

    def _scaled(self, value: Any, inputs: tuple[Any, ...]) -> Any:
        return self._location(inputs) + inputs[self._family.scale] * value

    def _location(self, inputs: tuple[Any, ...]) -> Any:
        return inputs[self._family.location] if self._family.location else 0


class _Correlated(Transform):
    """location + L z, where LLᵀ is the covariance."""

    name = "non_centred"
    ndim_supp = 1

    def __init__(self, family: Family) -> None:
        self._location, self._covariance = family.scale - 1, family.scale

    def forward(self, value: Any, *inputs: Any) -> Any:
        offset = value - inputs[self._location]
        return (pt.linalg.inv(self._root(inputs)) * offset[..., None, :]).sum(-1)

    def backward(self, value: Any, *inputs: Any) -> Any:
        return inputs[self._location] + (self._root(inputs) * value[..., None, :]).sum(-1)

    def log_jac_det(self, value: Any, *inputs: Any) -> Any:
        return (pt.zeros_like(value) + pt.log(pt.diagonal(self._root(inputs), 0, -2, -1))).sum(-1)

    def _root(self, inputs: tuple[Any, ...]) -> Any:
        return pt.linalg.cholesky(inputs[self._covariance])


class _DeviationsAndCorrelations(Transform):
    """A packed Cholesky factor, as each row's log length and its direction.

    PyMC leaves the entries off the diagonal as they are, which is a funnel as the row shrinks.
    Here each is sinh(v) times the row's diagonal entry; with two rows, v is Fisher's z.
    """

    name = "deviations_and_correlations"
    ndim_supp = 1

    def __init__(self, size: int) -> None:
        rows, columns = np.tril_indices(size)
        self._diagonal = (rows == columns) * 1.0
        self._same_row = (rows[:, None] == rows) * 1.0

    def forward(self, value: Any, *inputs: Any) -> Any:
        ratios = value / self._row_sum(value * self._diagonal)
        log_lengths = 0.5 * pt.log(self._row_sum(value**2))
        return self._diagonal * log_lengths + (1 - self._diagonal) * pt.arcsinh(ratios)

    def backward(self, value: Any, *inputs: Any) -> Any:
        return self._ratios(value) * pt.exp(self._log_diagonal(value))

    def log_jac_det(self, value: Any, *inputs: Any) -> Any:
        return (self._log_diagonal(value) + pt.log(pt.cosh((1 - self._diagonal) * value))).sum(-1)

    def _ratios(self, value: Any) -> Any:
        return self._diagonal + pt.sinh((1 - self._diagonal) * value)

    def _log_diagonal(self, value: Any) -> Any:
        squares = self._row_sum(self._ratios(value) ** 2)
        return self._row_sum(value * self._diagonal) - 0.5 * pt.log(squares)

    def _row_sum(self, value: Any) -> Any:
        return (value[..., None] * self._same_row).sum(-2)
