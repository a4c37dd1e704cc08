"""A model's log density as a function of flat, unconstrained vectors, many at a time."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.initial_point import make_initial_point_expression
from pymc.pytensorf import rewrite_pregrad
from pytensor.graph import ancestors, vectorize_graph

from bayesacq.inference.compilation import INTERPRETED, Compiled
from bayesacq.parallel import blocks

MAX_SAMPLED_HYPERPARAMETERS = 8
POINTS_PER_CALL = 256


class Density:
    """Splits a model's variables into hyperparameters, which other priors depend on, and weights.

    Hyperparameters are `held` at one value for a whole batch of points when they are many, or
    when each value would need its own matrix factorisation.
    """

    def __init__(self, model: pm.Model, jacobian: bool = True) -> None:
        self.model = model
        self._jacobian = jacobian
        parents = {
            rv: set(ancestors(rv.owner.inputs)) & set(model.free_RVs) for rv in model.free_RVs
        }
        hyper = [rv for rv in model.free_RVs if any(rv in p for p in parents.values())]
        self._variables = hyper + [rv for rv in model.free_RVs if rv not in hyper]
        self.value_variables = [model.rvs_to_values[rv] for rv in self._variables]
        self._split = len(hyper)

        start = make_initial_point_expression(
            free_rvs=model.free_RVs,
            rvs_to_transforms=model.rvs_to_transforms,
            initval_strategies=model.rvs_to_initial_values,
            return_transformed=True,
        )
        values = dict(zip(model.free_RVs, Compiled([], start, INTERPRETED)()))
        self._shapes = [values[rv].shape for rv in self._variables]
        self._edges = np.cumsum([0, *(values[rv].size for rv in self._variables)])
        self.start = np.concatenate([values[rv].ravel() for rv in self._variables]).astype(float)
        self.hyper_count = int(self._edges[self._split])  # the first so many entries of a point
        self.held = self.hyper_count > MAX_SAMPLED_HYPERPARAMETERS or any(
            parents[rv] and isinstance(rv.owner.op, pm.MvNormal) for rv in parents
        )

    @property
    def weight_names(self) -> list[str]:
        """A name for each entry of a point after the hyperparameters."""
        names = []
        for rv, shape in list(zip(self._variables, self._shapes))[self._split :]:
            dims = self.model.named_vars_to_dims.get(rv.name) or [None] * len(shape)
            axes = [self.model.coords.get(dim) or range(n) for dim, n in zip(dims, shape)]
            for index in np.ndindex(shape):
                # A transform may drop an entry, as the simplex does; the rest keep their names.
                where = ", ".join(str(axis[at]) for axis, at in zip(axes, index))
                names.append(f"{rv.name}[{where}]" if where else rv.name)
        return names

    def __call__(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Log density (point) and gradient (point, entry). Held entries have no gradient."""
        logp, gradient = np.empty(len(points)), np.zeros(points.shape)
        free = slice(self.hyper_count if self.held else 0, None)
        for block in blocks(len(points), POINTS_PER_CALL):
            logp[block], *parts = self._logp_and_gradient(*self._arguments(points[block]))
            gradient[block, free] = np.hstack([part.reshape(len(part), -1) for part in parts])
        return np.where(np.isfinite(logp), logp, -np.inf), gradient

    def hyper_gradient(self, points: np.ndarray) -> np.ndarray:
        """The gradient in the hyperparameters, summed over points that share them."""
        if not self.held:
            return self(points)[1][:, : self.hyper_count].sum(0)
        return np.concatenate([g.ravel() for g in self._held_gradient(*self._arguments(points))])

    def constrain(self, points: np.ndarray) -> dict[str, np.ndarray]:
        """The model's variables at these points, by name, each with a leading axis of draws."""
        values = self._constrain(*self._unpack(points))
        return {variable.name: value for variable, value in zip(self.reported, values)}

    @cached_property
    def reported(self) -> list[Any]:
        """The free variables, and the deterministics that do not depend on the data."""
        free, data = self.model.free_RVs, set(self.model.data_vars)
        return [
            *free,
            *(d for d in self.model.deterministics if not data & set(ancestors([d], free))),
        ]

    def _unpack(self, points: np.ndarray) -> list[np.ndarray]:
        return [
            points[:, begin:end].reshape(len(points), *shape)
            for begin, end, shape in zip(self._edges, self._edges[1:], self._shapes)
        ]

    def _arguments(self, points: np.ndarray) -> list[np.ndarray]:
        shared = self._split if self.held else 0
        return [v[0, ...] if at < shared else v for at, v in enumerate(self._unpack(points))]

    def _vectorize(self, outputs: Sequence[Any], shared: int) -> tuple[list[Any], list[Any]]:
        values = self.value_variables
        batched = {v: pt.tensor(v.name, shape=(None, *v.type.shape)) for v in values[shared:]}
        return [batched.get(v, v) for v in values], vectorize_graph(outputs, batched)

    @cached_property
    def _logp(self) -> tuple[list[Any], Any]:
        logp = rewrite_pregrad(self.model.logp(jacobian=self._jacobian))
        inputs, [batched] = self._vectorize([logp], self._split if self.held else 0)
        return inputs, batched

    @cached_property
    def _logp_and_gradient(self) -> Compiled:
        inputs, logp = self._logp
        wanted = inputs[self._split :] if self.held else inputs
        return Compiled(inputs, [logp, *_gradient(logp, wanted)])

    @cached_property
    def _held_gradient(self) -> Compiled:
        inputs, logp = self._logp
        return Compiled(inputs, _gradient(logp, inputs[: self._split]))

    @cached_property
    def _constrain(self) -> Compiled:
        inputs, outputs = self._vectorize(self.model.replace_rvs_by_values(self.reported), 0)
        return Compiled(inputs, outputs, INTERPRETED)


def _gradient(logp: Any, inputs: list[Any]) -> list[Any]:
    # Points do not interact, so the gradient of their sum holds each point's own.
    return pytensor.grad(logp.sum(), inputs, disconnected_inputs="ignore")
