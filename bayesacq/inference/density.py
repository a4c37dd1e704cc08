"""A model's log density as a function of flat, unconstrained vectors, many at a time."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.initial_point import make_initial_point_expression
from pymc.logprob.utils import local_check_parameter_to_ninf_switch
from pymc.pytensorf import rewrite_pregrad
from pytensor.graph import ancestors, rewrite_graph, vectorize_graph
from pytensor.graph.rewriting.basic import in2out, node_rewriter
from pytensor.tensor.basic import Alloc

from bayesacq.inference.compilation import INTERPRETED, Compiled
from bayesacq.inference.hierarchy import Hierarchy, find_hierarchy
from bayesacq.inference.isolation import outside_open_models
from bayesacq.inference.non_centring import family_of, non_centred
from bayesacq.parallel import blocks

MAX_SAMPLED_HYPERPARAMETERS = 8  # outside a hierarchy, where each costs a Hessian
MAX_FACTORISED = 32  # rows of a learned covariance that is factorised for each point
POINTS_PER_CALL = 256
DIFFERENCE = 1e-4  # the step of finite differences of gradients
NUDGE = 0.05  # in posterior deviations, for second differences


class Density:
    """Splits a model's variables into hyperparameters and weights.

    Hyperparameters are the scales of a `hierarchy`, what other priors depend on, and a likelihood's
    own parameters, such as its noise, which are marked. They are `held` at one value for a whole
    batch of points where sampling them would be slow, or where the model marks them so.
    """

    # Whether a warm start's hyperparameters are optimised again. False where that is slow.
    relearns = True
    takes_single = False  # whether points may be in single precision
    # If not 0, the first hyperparameter is log(s ** scale_power), and s scales all weights' prior.
    scale_power = 0
    weight_units: Any = 1.0  # the model's weights are a point's, times these

    def __init__(self, model: pm.Model, jacobian: bool = True) -> None:
        self.model = model
        self._jacobian = self._weight_jacobian = jacobian

    @cached_property
    def value_variables(self) -> list[Any]:
        return [self.model.rvs_to_values[rv] for rv in self._variables]

    @cached_property
    def start(self) -> np.ndarray:
        return np.concatenate([value.ravel() for value in self._initial_values]).astype(float)

    @property
    def starts(self) -> list[np.ndarray]:
        """The points from which to search: more than one, if the evidence has several peaks."""
        return [self.start]

    @cached_property
    def hyper_count(self) -> int:
        """The hyperparameters are the first so many entries of a point."""
        return int(self._edges[self._split])

    @cached_property
    def held(self) -> bool:
        if not self.hierarchy.scales:
            return self._is_marked_held or self.hyper_count > MAX_SAMPLED_HYPERPARAMETERS
        return any(
            family.is_multivariate
            and shape[-1] > MAX_FACTORISED
            and not self.hierarchy.scales.isdisjoint(ancestors([rv.owner.inputs[family.scale]]))
            for rv, shape in zip(self._variables, self._shapes)
            if (family := family_of(rv))
        )

    @property
    def sampled_count(self) -> int:
        """How many of the first hyperparameters may differ within a batch, and have a gradient."""
        return 0 if self.held else self.hyper_count

    @cached_property
    def hierarchy(self) -> Hierarchy:
        """The model's effects and scales. Scales that it marks as held count as plain parents."""
        found = self._in_graph
        return Hierarchy(parents=found.parents | found.scales) if self._is_marked_held else found

    @cached_property
    def non_centred(self) -> "Density":
        """The same posterior and layout, with standardised effects."""
        model = non_centred(self.model, self.hierarchy.effects | self.hierarchy.scales)
        return self if model is self.model else Density(model)

    @property
    def as_declared(self) -> "Density":
        """The same density, at points of the model's value variables."""
        return self

    def entries(self, variables: Collection[Any]) -> np.ndarray:
        """Whether each entry of a point belongs to one of these variables."""
        return np.repeat([rv in variables for rv in self._variables], np.diff(self._edges))

    def points_from(self, other: "Density", points: np.ndarray) -> np.ndarray:
        """The `other` density's points as this one's. The two differ only in their transforms."""
        return points if other is self else self.points_of(other.constrain(points))

    @cached_property
    def in_own_units(self) -> "Density":
        """The density without the Jacobian of the weights' transforms, as `pm.find_MAP` has it."""
        if all(self.model.rvs_to_transforms[rv] is None for rv in self._variables[self._split :]):
            return self
        other = Density(self.model)
        other._weight_jacobian = False
        return other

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

    def curvature(self, point: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The gradient and the negated Hessian in the weights, by central differences of gradients.

        One batched call gives all of it, and no second graph has to be compiled.
        """
        steps = DIFFERENCE * np.eye(len(point))[self.hyper_count :]
        gradient = self(np.vstack([point, point + steps, point - steps]))[1][:, self.hyper_count :]
        above, below = np.split(gradient[1:], 2)
        hessian = (below - above) / (2 * DIFFERENCE)
        return gradient[0], (hessian + hessian.T) / 2

    def evidence_gradient(self, point: np.ndarray, root: np.ndarray) -> np.ndarray:
        """The Laplace evidence's gradient in the hyperparameters, where H⁻¹ = rootᵀ root."""
        terms = [count * self.hyper_gradient(at) for count, at in self.evidence_rule(point, root)]
        return np.sum(terms, 0)

    def evidence_rule(self, point: np.ndarray, root: np.ndarray) -> list[tuple[float, np.ndarray]]:
        """Pairs (count, points), with `evidence_gradient` = Σ count · `hyper_gradient`(points).

        The first part is its mean under the Gaussian, by differences along each axis. The rest is
        its change over the posterior's skew, δ = H⁻¹ E[∇w log p]: the mean lies that far from the
        mode. Without it, the scale of a classifier's weights comes out several times too small.
        That matters only if it is held. Otherwise the chains integrate over it, and differences
        of a whole deviation smooth a prior's kink.
        """
        step = NUDGE if self.held else 1.0
        axes = np.pad(root, ((0, 0), (self.hyper_count, 0)))
        around = point + step * np.vstack([axes, -axes])
        rule = [(1 - len(root) / step**2, point[None]), (0.5 / step**2, around)]
        if not self.held:
            return rule
        skew = axes.T @ (axes @ sum(count * self(at)[1].sum(0) for count, at in rule))
        return rule + [(sign / (2 * step), (point + sign * step * skew)[None]) for sign in (1, -1)]

    def constrain(self, points: np.ndarray) -> dict[str, np.ndarray]:
        """The model's variables at these points, by name, each with a leading axis of draws."""
        values = map(np.asarray, self._constrain(*self._unpack(points)))
        return {  # a constant, such as a fixed precision, has no such axis yet
            variable.name: value
            if value.ndim > variable.ndim
            else value[None].repeat(len(points), 0)
            for variable, value in zip(self.reported, values)
        }

    def points_of(self, draws: dict[str, np.ndarray]) -> np.ndarray:
        """The inverse of `constrain`."""
        values = self._unconstrain(*(draws[rv.name] for rv in self._variables))
        return np.hstack([value.reshape(len(value), -1) for value in values])

    @cached_property
    def reported(self) -> list[Any]:
        """The free variables, and the deterministics that do not depend on the data."""
        free, data = self.model.free_RVs, set(self.model.data_vars)
        return [
            *free,
            *(d for d in self.model.deterministics if not data & set(ancestors([d], free))),
        ]

    @cached_property
    def _is_marked_held(self) -> bool:
        return any(hasattr(rv.tag, "is_held") for rv in self.model.free_RVs)

    @cached_property
    def _variables(self) -> list[Any]:
        """The hyperparameters first."""
        return sorted(self.model.free_RVs, key=lambda rv: rv not in self._hyperparameters)

    @cached_property
    def _hyperparameters(self) -> set[Any]:
        marked = {rv for rv in self.model.free_RVs if hasattr(rv.tag, "is_hyperparameter")}
        return marked | self._in_graph.parents | self._in_graph.scales

    @cached_property
    def _in_graph(self) -> Hierarchy:
        return find_hierarchy(self.model)

    @cached_property
    def _split(self) -> int:
        """The number of `_variables` that are hyperparameters."""
        return len(self._hyperparameters)

    @cached_property
    def _initial_values(self) -> list[np.ndarray]:
        model = self.model
        start = make_initial_point_expression(
            free_rvs=model.free_RVs,
            rvs_to_transforms=model.rvs_to_transforms,
            initval_strategies=model.rvs_to_initial_values,
            return_transformed=True,
        )
        values = dict(zip(model.free_RVs, Compiled([], start, INTERPRETED)()))
        return [values[rv] for rv in self._variables]

    @cached_property
    def _shapes(self) -> list[tuple[int, ...]]:
        return [value.shape for value in self._initial_values]

    @cached_property
    def _edges(self) -> np.ndarray:
        return np.cumsum([0, *(value.size for value in self._initial_values)])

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
        batched = {v: pt.tensor(shape=(None, *v.type.shape)) for v in values[shared:]}
        return [batched.get(v, v) for v in values], vectorize_graph(outputs, batched)

    @cached_property
    def _logp(self) -> tuple[list[Any], Any]:
        logp = self.model.logp(jacobian=self._weight_jacobian)
        if self._split and self._jacobian != self._weight_jacobian:
            hyper = self._variables[: self._split]
            logp += self.model.logp(hyper) - self.model.logp(hyper, jacobian=False)
        logp = rewrite_pregrad(logp)
        # Before batching, or one point's invalid parameter would rule out its whole batch.
        rewrites = in2out(local_check_parameter_to_ninf_switch, _expand_single_entry)
        logp = rewrite_graph(logp, (), rewrites, clone=False)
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

    @cached_property
    def _unconstrain(self) -> Compiled:
        values = [
            transform.forward(rv, *rv.owner.inputs) if transform else rv
            for rv in self._variables
            for transform in [self.model.rvs_to_transforms[rv]]
        ]
        batched = {rv: pt.tensor(shape=(None, *rv.type.shape)) for rv in self._variables}
        return Compiled(list(batched.values()), vectorize_graph(values, batched), INTERPRETED)


class ClosedFormDensity(Density, ABC):
    """A model's density written out in NumPy, so that nothing is compiled.

    The PyMC model is the truth, and a test holds each subclass to it. `declare` gives that model,
    with the same data, to an inference that asks for it. A subclass sets `start`, `hyper_count`
    and `held`, and lays out a point as `Density` would. Its weights have no transforms.
    """

    hierarchy = Hierarchy()

    def __init__(self, declare: Callable[[], pm.Model]) -> None:
        self._declare = declare

    @cached_property
    def model(self) -> pm.Model:
        with outside_open_models():
            return self._declare()

    @property
    def in_own_units(self) -> Density:
        return self

    @abstractmethod
    def __call__(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]: ...

    @abstractmethod
    def constrain(self, points: np.ndarray) -> dict[str, np.ndarray]: ...


@node_rewriter([Alloc])
def _expand_single_entry(fgraph: Any, node: Any) -> list[Any] | None:
    """A batched `Alloc` forgets that it broadcasts, which breaks a `ZeroSumNormal`'s density."""
    [filled] = node.outputs
    return [pt.atleast_Nd(node.inputs[0], n=filled.ndim)] if all(filled.broadcastable) else None


def _gradient(logp: Any, inputs: list[Any]) -> list[Any]:
    # Points do not interact, so the gradient of their sum holds each point's own.
    return pytensor.grad(logp.sum(), inputs, disconnected_inputs="ignore")
